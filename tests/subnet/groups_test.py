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
    support.require("saquery", "mckey", "ibroute")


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


class BesideOpenSM(unittest.TestCase):
    def groups(self, manager):
        with Subnet("ring:3", manager) as subnet, mckey(subnet, "b") as member:
            member.wait_for_output("joined dgid")
            return [
                sorted(saquery(subnet, *arguments).split("MCMember"))
                for arguments in (["-g"], ["MCMR"], ["--smkey", 1, "-m"], ["--smkey", 1, "MCMR"])
            ]

    def test_groups_and_members_are_shown_alike(self):
        self.maxDiff = None
        self.assertEqual(self.groups(Builtin()), self.groups(OpenSM()))


if __name__ == "__main__":
    support.main()
