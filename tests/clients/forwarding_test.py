"""Data obeys forwarding tables that the test writes with SMPs of its own."""

import re
import unittest

import support
from support.by_hand import HOST_PORT, LIDS, TRUNK, ByHand, routes

PORT_GROUPS, LID_MASK = 0xFF21, 0xFF22
MESSAGES, MESSAGE_BYTES = 10, 4096
# Counters of data count words of four bytes.
FLOW_WORDS = MESSAGES * MESSAGE_BYTES // 4
RETRIES_EXCEEDED = "Failed status 12"


class TwoSwitches(unittest.TestCase):
    options = ()

    @classmethod
    def setUpClass(cls):
        support.require("ib_write_bw", "perfquery")
        cls.fabric = cls.enterClassContext(ByHand(*cls.options))

    def write(self, *flags):
        """The result of RDMA writes from a to b."""
        port = support.free_port()
        command = ["ib_write_bw", "-F", "-p", port, "-n", MESSAGES, "-s", MESSAGE_BYTES, *flags]
        with self.fabric.start(*command, node="b") as server:
            server.wait_for(lambda: support.is_listening(port), "its port to open")
            return self.fabric.run(*command, "127.0.0.1", node="a")

    def assert_broken(self):
        self.assertIn(RETRIES_EXCEEDED, self.write("-u", 8).stderr)

    def counter(self, switch, port, name):
        text = self.fabric.run("perfquery", LIDS[switch], port, node="a").check().stdout
        return int(re.search(rf"^{name}:\.+(\d+)", text, re.MULTILINE)[1])

    def ports_that_carry(self, *flags):
        """Those of the left switch's trunk that send at least one flow of a run."""
        before = {port: self.counter("left", port, "PortXmitData") for port in TRUNK}
        self.write(*flags).check()
        sent = {port: self.counter("left", port, "PortXmitData") - before[port] for port in TRUNK}
        return [port for port in TRUNK if sent[port] >= FLOW_WORDS]


class Linear(TwoSwitches):
    def setUp(self):
        for switch in ("left", "right"):
            self.fabric.set_linear(switch, routes(switch))

    def test_a_wrong_entry_breaks_traffic_until_it_is_mended(self):
        errors = self.counter("left", HOST_PORT, "PortRcvSwitchRelayErrors")
        self.fabric.set_linear("left", routes("left") | {"b": HOST_PORT})
        self.assert_broken()
        self.assertGreater(self.counter("left", HOST_PORT, "PortRcvSwitchRelayErrors"), errors)
        self.fabric.set_linear("left", routes("left") | {"b": 4})
        self.assertEqual(self.ports_that_carry(), [4])

    def test_a_loop_ends_in_a_counted_drop(self):
        def discards():
            places = (("left", 2), ("right", 3))
            return sum(self.counter(*place, "PortXmitDiscards") for place in places)

        before = discards()
        self.fabric.set_linear("right", routes("right") | {"b": 3})
        self.assert_broken()
        self.assertGreater(discards(), before)

    def test_a_port_group_spreads_the_lids_of_the_mask(self):
        flows = ("-q", 32)
        self.addCleanup(self.fabric.smp, "left", LID_MASK, 0, bytes(64))
        self.fabric.smp("left", PORT_GROUPS, 0, bytes((0, 0, 7, 7, 7)))
        self.assertEqual(self.ports_that_carry(*flows), [2])
        self.fabric.smp("left", LID_MASK, 0, bytes((0x80 >> LIDS["b"],)))
        self.assertEqual(self.ports_that_carry(*flows), [2, 3, 4])
        self.fabric.smp("left", PORT_GROUPS, 0, bytes((0, 0, 7, 0, 7)))
        self.assertEqual(self.ports_that_carry(*flows), [2, 4])


class Random(TwoSwitches):
    options = ("--forwarding", "random")

    def setUp(self):
        self.fabric.set_random("right", routes("right"))

    def test_data_follows_the_table(self):
        for port in (3, 4):
            self.fabric.set_random("left", routes("left", port))
            self.assertEqual(self.ports_that_carry(), [port])

    def test_a_miss_goes_to_the_default_port(self):
        near = {"a": HOST_PORT, "left": 0}
        self.fabric.set_random("left", near)
        self.assert_broken()
        self.fabric.set_random("left", near, default=3)
        self.assertEqual(self.ports_that_carry(), [3])


@support.sample("test_a_wrong_entry_breaks_traffic_until_it_is_mended")
class LinearOnPackets(Linear):
    options = support.PACKET_PATH


@support.long
class RandomOnPackets(Random):
    options = (*Random.options, *support.PACKET_PATH)


if __name__ == "__main__":
    support.main()
