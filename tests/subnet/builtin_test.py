"""The manager inside the service brings fabrics up, and keeps them up as their links change."""

import json
import re
import time
import unittest

import support
from support.rdma_cm import rping
from support.subnet import Builtin, Subnet

PAIR = 'Hca 1 "a"\n[1] "b"[1]\n\nHca 1 "b"\n[1] "a"[1]\n'
ROUTED = (
    'Hca 2 "a"\n[1] "s"[1]\n[2] "s"[2]\n\nRt 1 "r"\n[1] "s"[3]\n\n'
    'Switch 8 "s"\n[1] "a"[1]\n[2] "a"[2]\n[3] "r"[1]\n[4] "s"[5]\n[5] "s"[4]\n'
)


def saved(text):
    path = support.scratch_dir() / "fabric.net"
    path.write_text(text)
    return path


def managed(topology, *options):
    return Subnet(topology, Builtin(), *options)


def command(fabric, *words):
    return support.verbfab(*words, "--fabric", fabric.name).check()


def manager(fabric):
    return fabric.query("status")["manager"]


def lids(fabric):
    return {node["name"]: node["lid"] for node in fabric.query("nodes")["nodes"]}


def hops(subnet, source, target):
    """The (node GUID, port) by which a packet leaves each switch on its way."""
    known = lids(subnet)
    ends = (known[subnet.node_name(node)] for node in (source, target))
    trace = subnet.run("ibtracert", *ends, node=source).check().stdout
    switches = re.findall(r"-> switch port \{(0x\w+)\}", trace)
    return list(zip(switches, re.findall(r"^\[(\d+)\] ->", trace, re.MULTILINE)[1:], strict=True))


class ManagerTest(unittest.TestCase):
    def assert_active(self, fabric, links_down=0):
        def done():
            status = fabric.query("status")
            subnet, state = status["subnet"], status["manager"]
            busy = state["sweeping"] or state["trouble"]
            return not busy and subnet["links_active"] == subnet["links"] - links_down

        support.wait_until(done, "every link to be active")

    def cost(self, fabric, *change, links_down=0):
        """The datagrams that it takes to deal with a change of links."""
        before = manager(fabric)["datagrams"]
        command(fabric, "link", *change)
        self.assert_active(fabric, links_down)
        return manager(fabric)["datagrams"] - before


class BringUp(ManagerTest):
    def test_every_kind_of_fabric_is_active_before_its_first_program(self):
        shapes = ("ring:3", "ring:120", "torus:3,3", "fat-tree:4,3", "dragonfly:2,1")
        for topology in (*shapes, saved(PAIR), saved(ROUTED)):
            with self.subTest(str(topology)), managed(topology) as subnet:
                status = subnet.query("status")
                self.assertEqual(status["subnet"]["links_active"], status["subnet"]["links"])
                self.assertEqual(status["manager"]["state"], "master")
                self.assertEqual(status["manager"]["timeouts"], 0)

    def test_a_node_that_comes_later_is_active_before_its_program(self):
        with support.Fabric("--link-layer", "ib") as fabric:
            for node in "abc":
                state = fabric.run("cat", "/sys/class/infiniband/rxe0/ports/1/state", node=node)
                self.assertEqual(state.check().stdout, "4: ACTIVE\n")

    def test_a_program_waits_for_thousands_of_hosts(self):
        big = ("--topology", "fat-tree:36,3,18")
        status = support.run_private(support.product(), "status", "--json", options=big).check()
        subnet = json.loads(status.stdout)["subnet"]
        self.assertEqual(subnet["links_active"], subnet["links"])

    def test_nodes_beyond_the_longest_directed_route_are_reported(self):
        result = support.run_private("true", options=("--topology", "ring:140")).check()
        self.assertIn("at most 63 hops", result.stderr)

    def test_lmc_gives_each_host_lids_that_all_lead_to_it(self):
        with managed("fat-tree:4,2", "--lmc", 2) as subnet:
            base = lids(subnet)[subnet.node_name("a")]
            self.assertEqual((base % 4, subnet.read_port("a", "lid_mask_count")), (0, "2"))
            answers = {subnet.run("smpquery", "nd", base + n).check().stdout for n in range(4)}
            self.assertEqual(len(answers), 1)

    def test_the_lids_of_a_file_are_kept(self):
        with managed("ring:3", "--lmc", 3) as first:
            expected = lids(first)
            text = first.run("ibnetdiscover").check().stdout
        with managed(saved(text)) as second:
            self.assertCountEqual(lids(second).values(), expected.values())

    def test_an_idle_fabric_sends_nothing(self):
        with managed("ring:3") as subnet:
            self.assert_active(subnet)
            before = manager(subnet)
            time.sleep(0.3)
            self.assertEqual(manager(subnet), before)


class Changes(ManagerTest):
    def test_a_lost_link_costs_few_datagrams_and_no_lid(self):
        with managed("fat-tree:16,3") as subnet:
            first, before = manager(subnet)["datagrams"], lids(subnet)
            link = ":".join(hops(subnet, "b", "a")[0])
            self.assertLess(self.cost(subnet, "down", link, links_down=1), first / 50)
            self.assertNotEqual(":".join(hops(subnet, "b", "a")[0]), link)
            self.assertLess(self.cost(subnet, "up", link), first / 50)
            self.assertEqual(lids(subnet), before)

    def test_any_node_can_leave_and_come_back(self):
        for topology in ("ring:4", "fat-tree:4,2", saved(PAIR)):
            with managed(topology) as subnet:
                before = lids(subnet)
                for name in before:
                    with self.subTest(str(topology), node=name):
                        command(subnet, "link", "down", name)
                        command(subnet, "link", "up", name)
                        self.assert_active(subnet)
                self.assertEqual(lids(subnet), before)
                for lid in before.values():
                    subnet.run("smpquery", "nd", lid, node="a").check()

    def test_links_come_up_though_datagrams_are_lost(self):
        with managed("fat-tree:4,2", "--seed", 1) as subnet:
            switch, _ = hops(subnet, "b", "a")[1]
            command(subnet, "link", "down", switch)
            command(subnet, "fault", "add", "drop rate=3%")
            command(subnet, "link", "up", switch)
            self.assert_active(subnet)
            self.assertGreater(manager(subnet)["timeouts"], 0)

    def survive(self, *options):
        port = support.free_port()
        pingpong = ["ibv_rc_pingpong", "-e", "-c", "-n", 2**31 - 1, "-p", port]
        with managed("fat-tree:4,3", *options) as subnet:

            def sent():
                return int(subnet.read_port("b", "counters/port_xmit_packets"))

            def wait_for_traffic():
                start = sent()
                support.wait_until(lambda: sent() > start + 200, "the transfer to go on")

            with subnet.start(*pingpong, node="a") as server:
                server.wait_for(lambda: support.is_listening(port), "the server listened")
                with subnet.start(*pingpong, "127.0.0.1", node="b"):
                    wait_for_traffic()
                    for cut, hop in enumerate((1, 0), 1):
                        link = ":".join(hops(subnet, "b", "a")[hop])
                        self.cost(subnet, "down", link, links_down=cut)
                        wait_for_traffic()

    def test_a_transfer_survives_the_loss_of_links_on_its_route(self):
        self.survive()

    def test_packets_survive_the_loss_of_links_on_their_route(self):
        self.survive(*support.PACKET_PATH)


class OmniPath(ManagerTest):
    OPA = ("--link-layer", "opa")

    def assert_paths_work(self, subnet):
        """Resolving a route takes the administrator, and so the tables to and from it."""
        rping(subnet, "-p", support.free_port())

    def test_every_kind_of_fabric_comes_up_with_lids_from_the_first_on(self):
        for topology in ("ring:3", "torus:3,3", "fat-tree:4,3", saved(PAIR)):
            for first in (1, 0xBFFE, 0xFFFE, 0xEFFF00):
                with (
                    self.subTest(str(topology), first=first),
                    managed(topology, *self.OPA, "--first-lid", first) as subnet,
                ):
                    status, given = subnet.query("status"), sorted(lids(subnet).values())
                    self.assertEqual(status["subnet"]["links_active"], status["subnet"]["links"])
                    self.assertEqual(status["manager"]["timeouts"], 0)
                    self.assertFalse(status["manager"]["trouble"])
                    self.assertEqual(given, list(range(first, first + len(given))))

    def test_ports_get_both_management_keys(self):
        with managed("ring:3", *self.OPA) as subnet:
            keys = [subnet.read_port("a", f"pkeys/{index}") for index in range(2)]
            self.assertEqual(keys, ["0xffff", "0x7fff"])

    def test_a_trap_tells_of_a_lost_link_and_the_routes_avoid_it(self):
        for first in (1, 0x123400):
            with (
                self.subTest(first=first),
                managed("ring:4", *self.OPA, "--first-lid", first) as subnet,
            ):
                before = lids(subnet)
                switch = next(name for name in before if name not in subnet.hosts)
                for port in (2, 3):
                    traps = manager(subnet)["traps"]
                    self.cost(subnet, "down", f"{switch}:{port}", links_down=1)
                    self.assertGreater(manager(subnet)["traps"], traps)
                    self.assert_paths_work(subnet)
                    self.cost(subnet, "up", f"{switch}:{port}")
                self.assertEqual(lids(subnet), before)

    def test_keys_partitions_and_lmc_apply(self):
        partitions = saved("Default=0x7fff, ipoib : ALL=full;\nblue=0x10 : ALL=full;\n")
        options = ("--partitions", partitions, "--m-key", 7, "--lmc", 2, "--first-lid", 0x10001)
        with managed("ring:3", *self.OPA, *options) as subnet:
            self.assert_active(subnet)
            keys = {subnet.read_port("a", f"pkeys/{index}") for index in range(3)}
            self.assertEqual(keys, {"0xffff", "0x7fff", "0x8010"})
            self.assertEqual(subnet.read_port("a", "lid_mask_count"), "2")

    def test_what_does_not_fit_is_refused(self):
        for options, reason in (
            (["--sm-config", saved("")], "does not apply to Omni-Path"),
            (["--adaptive-routing", "--first-lid", 0xC000], "only for LIDs below"),
            (["--topology", "ring:3", "--first-lid", 0xEFFFFF], "a lower first LID"),
        ):
            result = support.run_private("true", options=(*self.OPA, *options))
            self.assertNotEqual(result.returncode, 0)
            self.assertIn(reason, result.stderr)


def setUpModule():
    support.require("ibtracert", "smpquery", "ibv_rc_pingpong")


if __name__ == "__main__":
    support.main()
