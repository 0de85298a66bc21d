"""Rules on switches and cables harm what crosses them, and show in the stock tools."""

import re
import unittest

import support
from support.fabric import verbfab
from support.network import free_port
from support.perftest import run_perftest
from support.process import CommandFailed
from support.subnet import Builtin, Subnet
from support.workspace import scratch_dir

NEAR, BESIDE, FAR = "host-0", "host-1", "host-7"
TICKS_IN_A_MILLISECOND = 10**9 // 320
MESSAGES = 100


class CablesCase(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        support.require("ibv_rc_pingpong", "ibtracert", "ibqueryerrors", "ib_write_bw")
        cls.subnet = cls.enterClassContext(Subnet("fat-tree:4,2", Builtin(), "--seed", "1"))

    def setUp(self):
        self.addCleanup(self.subnet.query, "fault", "clear")
        self.subnet.run("ibqueryerrors", "-k")
        self.way = self.trace(NEAR, FAR)

    def trace(self, source, target):
        """For each cable, the port that sends and the one that receives."""
        lids = [int(self.subnet.read_port(node, "lid"), 0) for node in (source, target)]
        text = self.subnet.run("ibtracert", *lids).check().stdout
        hops = re.findall(r'^\[(\d+)\] -> .*\[(\d+)\] lid \S+ "([^" ]+)', text, re.MULTILINE)
        nodes = [source, *(node for _, _, node in hops)]
        pairs = zip(nodes, hops, strict=False)
        return [(f"{at}:{out}", f"{node}:{entry}") for at, (out, entry, node) in pairs]

    def add(self, rule):
        return self.subnet.query("fault", "add", rule)["id"]

    def fired(self):
        return [rule["fired"] for rule in self.subnet.query("fault", "list")["rules"]]

    def send(self, source=NEAR, target=FAR, *options):
        """Data goes one way, and only acknowledgements come back."""
        command = "ib_write_bw", "-s", 1024, "-n", MESSAGES, "-u", 12, "-t", 8, *options
        return run_perftest(self.subnet, *command, nodes=(target, source))[0]

    def errors(self):
        """By port, as the stock tool finds them."""
        found, node = {}, None
        for line in self.subnet.run("ibqueryerrors").stdout.splitlines():
            if match := re.match(r'Errors for .*"([^" ]+)', line):
                node = match[1]
            elif match := re.search(r"port (\d+): ", line):
                counts = re.findall(r"\[(\w+) == (\d+)", line)
                found[f"{node}:{match[1]}"] = {name: int(count) for name, count in counts}
        return found


def node_of(port):
    return port.split(":")[0]


class Packets(CablesCase):
    def test_each_action_fires_on_the_way_and_nowhere_else(self):
        spine = node_of(self.way[1][1])
        other = ({"spine-0", "spine-1"} - {spine}).pop()
        actions = "drop nth=5", "corrupt nth=50", "delay time=1ms", "duplicate", "reorder nth=9"
        for action in (*actions, "cap bandwidth=1Gbit"):
            for place in spine, self.way[1][1], self.way[3][0], other, "leaf-1:3":
                self.add(f"{action} node={place} opcode=write")
        self.send(NEAR, FAR, "-u", 14)
        self.assertEqual([count > 0 for count in self.fired()], [1, 1, 1, 0, 0] * 6)

    def test_from_and_to_pick_a_direction(self):
        out, entry = self.way[1]
        leaf, far_leaf = node_of(out), node_of(self.way[3][0])
        rules = {
            f"from={out}": MESSAGES,
            f"to={entry}": MESSAGES,
            f"node={leaf} port={out[-1]} from={NEAR}": MESSAGES,
            f"node={entry} from={leaf}": MESSAGES,
            f"from={leaf} to={far_leaf}": MESSAGES,
            f"to={out}": 0,
            f"from={entry}": 0,
            f"node={out} from={FAR}": 0,
            f"node={out} to={leaf}": 0,
            f"from={far_leaf} to={leaf}": 0,
        }
        for rule in rules:
            self.add(f"delay time=1us opcode=write {rule}")
        self.send(NEAR, FAR, "-u", 20)
        self.assertEqual(dict(zip(rules, self.fired(), strict=True)), rules)

    def test_a_switch_that_drops_everything_stops_only_what_crosses_it(self):
        self.add(f"drop node={node_of(self.way[1][1])}")
        self.send(NEAR, BESIDE)
        with self.assertRaises(CommandFailed):
            self.send()

    def test_acknowledgements_are_harmed_on_their_own_way(self):
        self.add(f"duplicate from={self.trace(FAR, NEAR)[1][0]} opcode=ack")
        self.send()
        self.assertGreater(self.fired()[0], 0)

    def test_only_connections_that_cross_leave_the_direct_path(self):
        """The direct path acknowledges each message once, however long it is."""
        self.add("delay node=leaf-2 time=1ns opcode=ack")
        for source, is_direct in (NEAR, True), ("host-4", False):
            counter = "counters/port_rcv_packets"
            before = int(self.subnet.read_port(source, counter))
            self.send(source, FAR, "-s", 2**20, "-n", 8, "-m", 256, "-u", 20)
            acknowledgements = int(self.subnet.read_port(source, counter)) - before
            self.assertEqual(acknowledgements == 8, is_direct, acknowledgements)

    def test_a_rule_follows_rerouting(self):
        uplink = self.way[1][0]
        other = f"leaf-0:{({'3', '4'} - {uplink[-1]}).pop()}"
        self.add(f"duplicate node={other} opcode=write")
        self.send()
        self.assertEqual(self.fired(), [0])
        self.add(f"dead node={uplink}")
        support.wait_until(lambda: self.trace(NEAR, FAR)[1][0] == other, "the new route")
        self.send()
        self.assertGreaterEqual(self.fired()[0], MESSAGES)

    def test_a_cap_paces_a_cable_and_makes_its_port_wait(self):
        self.add(f"cap node={self.way[2][1]} bandwidth=40Mbit")
        self.assertLess(self.send(NEAR, FAR, "-u", 20).mib_per_s, 10)
        self.assertIn("PortXmitWait", self.errors()[self.way[2][0]])
        ports = self.subnet.query("top", "--count", "1", "--interval", "10ms")["ports"]
        self.assertGreater(max(port["xmit_wait"] for port in ports), TICKS_IN_A_MILLISECOND)

    def test_what_a_cap_has_held_back_ends_with_its_program(self):
        def sent():
            return int(self.subnet.read_port(NEAR, "counters/port_xmit_packets"))

        self.add("cap bandwidth=1Mbit opcode=write")
        port = free_port()
        command = "ib_write_bw", "-u", 20, "-p", port
        with self.subnet.start(*command, node=FAR) as server:
            server.wait_for(lambda: support.is_listening(port), "the server listened")
            with self.subnet.start(*command, "127.0.0.1", node=NEAR) as client:
                client.wait_for(lambda: self.fired()[0] > 2, "the first packets")
        support.wait_until(lambda: not self.subnet.query("status")["programs"], "their end")
        before = sent()
        self.subnet.query("fault", "clear")
        self.assertLess(sent() - before, 10)

    def test_ibqueryerrors_finds_the_bad_cable_and_no_other(self):
        for rule, (out, entry) in (
            ("corrupt rate=5% node={out}", self.way[1]),
            ("drop rate=5% node={entry}", self.way[2]),
            ("corrupt ber=5e-6 node={out}", self.way[0]),
            ("corrupt rate=5% to={entry}", self.way[3]),
        ):
            with self.subTest(rule):
                self.add(rule.format(out=out, entry=entry) + " opcode=write")
                self.send()
                count = self.subnet.query("fault", "clear")["rules"][0]["fired"]
                self.assertIn(count, range(1, MESSAGES // 2))
                expected = {"SymbolErrorCounter": count, "PortRcvErrors": count}
                self.assertEqual(self.errors(), {entry: expected})
                self.subnet.run("ibqueryerrors", "-k")

    def test_mistakes_are_refused(self):
        for rule, cause in (
            ("drop node=leaf-0:9", 'has no port "9"'),
            ("drop node=leaf-0:0", "has no cable"),
            ("drop node=spin-0", "the nearest name is spine-0"),
            ("delay time=1ms to=lef-0:3", "the nearest name is leaf-0"),
            ("drop node=spine-[0-1]", 'no node "spine-[0-1]"'),
            ('drop node="leaf-0', "closing quote"),
            ("corrupt ber=1e-9 rate=1%", "keep one"),
            ("degrade node=leaf-0:1", '"width" or "speed"'),
            ("degrade node=leaf-0:1 width=3x", "1x, 2x"),
            ("degrade node=leaf-0:1 speed=fast", "SDR, DDR"),
            ("degrade node=leaf-0:1 width=12x", "would not lower"),
        ):
            result = verbfab("fault", "add", "--fabric", self.subnet.name, rule)
            self.assertEqual(result.returncode, 2, rule)
            self.assertIn(cause, result.stderr)


class Degraded(CablesCase):
    def wait_for_rate(self, rate):
        def shows():
            state = self.subnet.read_port(FAR, "state")
            return "ACTIVE" in state and rate in self.subnet.read_port(FAR, "rate")

        support.wait_until(shows, f"an active link at {rate}")

    def test_a_link_trains_to_the_least_that_its_rules_allow_and_back(self):
        full = self.subnet.read_port(FAR, "rate")
        narrow = self.add(f"degrade node={self.way[3][0]} width=2x")
        self.wait_for_rate("(2X")
        self.add(f"degrade node={FAR} speed=ddr")
        self.wait_for_rate("10 Gb/sec (2X DDR)")
        listing = self.subnet.run("iblinkinfo").check().stdout
        self.assertEqual(len(re.findall(r"2X +5.0 Gbps Active", listing)), 2)
        links = self.subnet.query("report")
        self.assertIn("slower_than", str(links))
        self.send()
        self.subnet.query("fault", "del", str(narrow))
        self.wait_for_rate("(4X DDR)")
        self.subnet.query("fault", "clear")
        self.wait_for_rate(full)

    def test_a_rule_given_at_the_start_is_in_force_for_the_first_program(self):
        rule = "degrade node=ring-0:1 width=1x speed=SDR"
        result = verbfab("run", "--private", "--topology", "ring:3", "--fault", rule, "ibstat")
        self.assertRegex(result.check().stdout, r"State: Active\n.*\n\s*Rate: 2.5\n")
        self.assertEqual(result.stderr, "")


class Names(unittest.TestCase):
    def test_a_description_is_quoted_in_a_file_of_rules(self):
        support.require("ibv_ud_pingpong")
        topology, rules = scratch_dir() / "quoted.topo", scratch_dir() / "rules"
        topology.write_text(
            'Switch 4 "s" # "rack #1  top"\n[1] "a"[1]\n[2] "b"[1]\n\n'
            'Hca 1 "a"\n[1] "s"[1]\n\nHca 1 "b"\n[1] "s"[2]\n'
        )
        rules.write_text(
            'delay time=1us node="rack #1  top":2 opcode=send # the second cable\n'
            "delay time=1us to='rack #1  top:1' opcode=send\n"
        )
        with support.Fabric("--topology", topology, "--faults", rules) as fabric:
            port = free_port()
            command = "ibv_ud_pingpong", "-e", "-p", port, "-n", 10
            fabric.run_pair(command, [*command, "127.0.0.1"], port)
            self.assertEqual([r["fired"] for r in fabric.query("fault", "list")["rules"]], [20, 10])


if __name__ == "__main__":
    support.main()
