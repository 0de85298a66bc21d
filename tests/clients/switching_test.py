"""Data through the switches of an InfiniBand fabric: alternate paths, captures and faults."""

import contextlib
import unittest

import support
from support.subnet import OpenSM, Subnet

# Two hosts with two ports each.
DUAL_PORT = """
Hca 2 "near"
[1] "s"[1]
[2] "s"[2]

Hca 2 "far"
[1] "s"[3]
[2] "s"[4]

Hca 1 "manager"
[1] "s"[5]

Switch 8 "s"
[1] "near"[1]
[2] "near"[2]
[3] "far"[1]
[4] "far"[2]
[5] "manager"[1]
"""


class Migration(unittest.TestCase):
    options = ()

    def setUp(self):
        topology = support.scratch_dir() / "dual.net"
        topology.write_text(DUAL_PORT)
        stack = contextlib.ExitStack()
        self.addCleanup(stack.close)
        self.subnet = stack.enter_context(Subnet(topology, OpenSM(node="manager"), *self.options))
        self.ends = [
            stack.enter_context(self.subnet.start(support.program("migrate_path"), role, node=node))
            for role, node in (("receiver", "far"), ("sender", "near"))
        ]
        for end in self.ends:
            end.wait_for_output("\n")
        addresses = [end.output() for end in self.ends]
        for end, address in zip(self.ends, reversed(addresses), strict=True):
            end.stdin.write(address.encode())
            end.wait_for_output("on port 1")
        for end in self.ends:
            end.wait_for_output("armed on port 1")

    def test_a_rule_moves_an_armed_connection(self):
        self.subnet.query("fault", "add", "event type=PATH_MIG node=near")
        self.expect_migration()

    def expect_migration(self):
        for end in self.ends:
            end.wait_for_output("migrated on port 2")
            end.wait_for_output("event: path migrated")
        for end in reversed(self.ends):
            self.assertNotIn("failed", end.wait().check().stdout)

    def test_a_transfer_survives_its_link(self):
        support.verbfab("link", "down", "far:1", "--fabric", self.subnet.name).check()
        self.expect_migration()

    def test_the_peer_follows_a_request(self):
        self.ends[1].stdin.write(b"migrate\n")
        self.expect_migration()


class MigrationOnPackets(Migration):
    options = ("--path", "packet")


def pingpong(subnet, transport, *options):
    port = support.free_port()
    server = [f"ibv_{transport}_pingpong", "-e", "-n", 5, "-p", port, *options]
    subnet.run_pair(server, [*server, "127.0.0.1"], port, nodes=("host-1", "host-2"))


class Packets(unittest.TestCase):
    def test_a_capture_holds_native_packets(self):
        support.require("tshark", "ibv_rc_pingpong")
        file = support.scratch_dir() / "native.pcap"
        with Subnet("ring:3", OpenSM(), "--capture", file) as subnet:
            for transport in ("rc", "uc", "ud"):
                pingpong(subnet, transport, "-s", 1501)
                pingpong(subnet, transport, "-s", 1501, "-g", 0)

        fields = ["infiniband.bth.opcode", "infiniband.lrh.lnh", "infiniband.lrh.vl"]
        fields += ["infiniband.variant.crc", "_ws.malformed"]
        command = ["tshark", "-n", "-r", file, "--disable-protocol", "rpcordma", "-T", "fields"]
        listing = support.run(*command, *(f"-e{name}" for name in fields)).check().stdout
        rows = [line.split("\t") for line in listing.splitlines()]
        opcodes, next_headers, lanes, crcs, malformed = map(set, zip(*rows, strict=True))
        self.assertEqual(malformed, {""})
        self.assertNotIn("", crcs)
        self.assertLessEqual({0, 2, 17, 32, 34, 100}, set(map(int, opcodes)))
        self.assertEqual({int(code, 0) for code in next_headers}, {2, 3})
        self.assertEqual({int(lane, 0) for lane in lanes}, {0, 15})
        self.assertEqual(support.verbfab("decode", file).check().stderr, "")

    def test_a_rule_picks_its_node(self):
        support.require("ibv_rc_pingpong")
        with Subnet("ring:3") as subnet:
            rule = "drop from=host-1 nth=2"
            support.verbfab("fault", "add", rule, "--fabric", subnet.name).check()
            pingpong(subnet, "rc")
            self.assertRegex(str(subnet.query("fault", "list")), "'fired': [1-9]")

    def test_the_wire_is_refused(self):
        options = ["--topology", "ring:3", "--sm", "none", "--wire", "127.0.0.1"]
        self.assertIn("RoCE", support.run_private("true", options=options).stderr)


if __name__ == "__main__":
    support.main()
