"""What clients set at our administrator: multicast members, services and subscriptions."""

import re
import unittest

import support
from support.subnet import Builtin, OnSubnet, OpenSM, Subnet

GROUP, GROUP_MGID = "239.1.2.3", "ff12:4001:ffff::f01:203"
PARTITIONS = """
Default=0x7fff, ipoib : ALL=full;
blue=0x10, ipoib, mtu=3, sl=1, Q_Key=0x77 : ALL=full;
red=0x20 : ALL=full;
"""


def setUpModule():
    support.require("saquery", "mckey", "ibroute", "ibportstate", "smpquery")


def saquery(subnet, *arguments):
    return subnet.run("saquery", *arguments, node="a").check().stdout


def mckey(subnet, node, *flags):
    return subnet.start("stdbuf", "-oL", "mckey", "-m", GROUP, *flags, node=node)


def members(subnet):
    return saquery(subnet, "--smkey", 1, "--mgid", GROUP_MGID, "MCMR").count("PortGid")


def watch(subnet):
    return subnet.start(support.program("sa_calls"), "watch", node="a")


class Records(OnSubnet):
    manager = Builtin()

    def check(self, *cases):
        result = self.fabric.run(support.program("sa_calls"), *cases, node="a").check()
        self.assertEqual(result.stdout.splitlines(), [f"ok {case}" for case in cases])

    def test_joins(self):
        self.check("join_states", "chosen_mgid", "unfit_joins")

    def test_services(self):
        self.check("services", "service_key", "lease")

    def test_a_report_is_repeated_until_it_is_answered(self):
        self.check("reports")

    def test_the_master_has_a_service_record(self):
        self.assertIn("0x1100d03c34822222", saquery(self.fabric, "-S"))


class Changes(unittest.TestCase):
    def test_a_port_that_goes_away_is_reported_and_leaves_its_groups(self):
        with Subnet("ring:3", Builtin()) as subnet, watch(subnet) as watcher:
            watcher.wait_for_output("subscribed")
            self.assertEqual(saquery(subnet, "-I").count("InformInfoRecord dump"), 1)
            gid = "fe80::" + subnet.read_port("b", "gids/0")[20:].lstrip("0")
            gid = re.sub(r":0{1,3}(?=\w)", ":", gid)
            with mckey(subnet, "b"):
                watcher.wait_for_output(f"trap 66 {GROUP_MGID}")
                self.assertEqual(members(subnet), 1)
                subnet.query("link", "down", subnet.node_name("b"))
                for report in ("trap 128", f"trap 67 {GROUP_MGID}", f"trap 65 {gid}"):
                    watcher.wait_for_output(report)
                self.assertEqual(members(subnet), 0)
            subnet.query("link", "up", subnet.node_name("b"))
            watcher.wait_for_output(f"trap 64 {gid}")


class Trees(unittest.TestCase):
    def test_datagrams_reach_a_distant_member_after_a_link_of_its_tree_is_lost(self):
        with Subnet("fat-tree:4,3", Builtin()) as subnet, mckey(subnet, "a") as receiver:
            receiver.wait_for_output("joined dgid")
            # It sends three seconds after it has joined.
            with mckey(subnet, "b", "-s", "-o") as sender:
                sender.wait_for_output("joined dgid")
                lid = subnet.run("smpquery", "-D", "portinfo", "0,1", 0, node="a").check().stdout
                leaf = re.search(r"^Lid:\.+(\d+)", lid, re.MULTILINE)[1]
                before = self.ports_of_group(subnet, leaf)
                uplink = self.uplink(subnet, before)
                subnet.run("ibportstate", "-D", "0,1", uplink, "disable", node="a").check()
                support.wait_until(
                    lambda: len(self.ports_of_group(subnet, leaf) - before) == 1, "a new branch"
                )
                sender.wait().check()
            self.assertIn("data transfers complete", receiver.wait().check().stdout)

    def ports_of_group(self, subnet, lid):
        shown = subnet.run("ibroute", "-M", lid, "0xc001", "0xc001", node="a").check().stdout
        header, row = re.search(r"^( +Ports:.*)\n.*\n(0xc001.*)", shown, re.MULTILINE).groups()
        return {int(header[mark.start()]) for mark in re.finditer(r"(?<= )x", row)}

    def uplink(self, subnet, ports):
        info = subnet.run("smpquery", "-D", "nodeinfo", "0,1", node="a").check().stdout
        (port,) = ports - {int(re.search(r"LocalPort:\.+(\d+)", info)[1])}
        return port


class BesideOpenSM(unittest.TestCase):
    maxDiff = None

    def groups(self, manager, *options):
        with Subnet("ring:3", manager, *options) as subnet, mckey(subnet, "b") as member:
            member.wait_for_output("joined dgid")
            return [
                sorted(saquery(subnet, *arguments).split("MCMember"))
                for arguments in (["-g"], ["MCMR"], ["--smkey", 1, "-m"], ["--smkey", 1, "MCMR"])
            ]

    def test_groups_and_members_are_shown_alike(self):
        self.assertEqual(self.groups(Builtin()), self.groups(OpenSM()))

    def test_the_partitions_have_the_same_broadcast_groups(self):
        file = support.scratch_dir() / "partitions.conf"
        file.write_text(PARTITIONS)
        ours = self.groups(Builtin(), "--partitions", file)
        self.assertEqual(ours, self.groups(OpenSM(partitions=PARTITIONS)))


if __name__ == "__main__":
    support.main()
