"""--capture: what tshark makes of the file, and what happens when it cannot be written."""

import os
import struct
import unittest
from pathlib import Path

import support
from support.rdma_cm import rping
from support.sandbox import SandboxTest

PREAMBLE_BYTES = 24


def count_packets(data: bytes) -> int:
    """Fails unless the capture ends with a whole packet."""
    count, at = 0, PREAMBLE_BYTES
    while at < len(data):
        at += 16 + struct.unpack_from("I", data, at + 8)[0]
        count += 1
    assert at == len(data), "the capture ends inside a packet"
    return count


def exchange(fabric, *command, gid=("-g", 1)):
    port = support.free_port()
    server = [*command, *gid, "-p", port]
    fabric.run_pair(server, [*server, "127.0.0.1"], port)


def pingpong(fabric, count=10, size=4096):
    exchange(fabric, "ibv_rc_pingpong", "-e", "-m", 4096, "-n", count, "-s", size)


class Dissection(unittest.TestCase):
    def test_tshark_finds_every_kind_of_traffic_and_nothing_wrong(self):
        support.require("tshark", "ibv_rc_pingpong", "ib_read_lat", "rping", "rdma")
        file = support.scratch_dir() / "all.pcap"
        with support.Fabric("--capture", file) as fabric:
            for transport, size in (("rc", 3001), ("uc", 3001), ("ud", 501)):
                for gid in (0, 1):
                    command = [f"ibv_{transport}_pingpong", "-e", "-n", 3, "-s", size]
                    exchange(fabric, *command, gid=("-g", gid))
            exchange(fabric, "ib_read_lat", "-F", "-n", 5, "-s", 10000, gid=("-x", 1))
            exchange(fabric, "ib_atomic_lat", "-F", "-n", 5, gid=("-x", 1))
            rping(fabric, count=2)

        fields = ["infiniband.bth.opcode", "eth.type", "infiniband.mad.attributeid"]
        fields += ["_ws.malformed", "_ws.expert.message"]
        command = ["tshark", "-n", "-r", file, "--disable-protocol", "rpcordma", "-T", "fields"]
        command += ["-o", "udp.check_checksum:TRUE", "-o", "ip.check_checksum:TRUE"]
        listing = support.run(*command, *(f"-e{name}" for name in fields)).check().stdout
        rows = [line.split("\t") for line in listing.splitlines()]
        opcodes, types, attributes, malformed, remarks = map(set, zip(*rows, strict=True))
        # The pingpongs ask for a hop limit of 1.
        self.assertLessEqual(malformed | remarks, {"", '"Time To Live" only 1'})
        expected = {0, 1, 2, 10, 12, 13, 14, 15, 17, 18, 20, 32, 33, 34, 100}
        self.assertLessEqual(expected, set(map(int, opcodes)))
        self.assertLessEqual({"0x0800", "0x86dd"}, types)
        self.assertLessEqual({"0x0010", "0x0013", "0x0014", "0x0015"}, attributes)


class Files(SandboxTest):
    def setUp(self):
        super().setUp()
        support.require("ibv_rc_pingpong")
        self.env = {}
        self.file = support.scratch_dir() / "a b.pcap"

    def capturing(self, fabric, file):
        return self.hold("--fabric", fabric.name, "--capture", file)[0]

    def fifo_reader(self):
        os.mkfifo(self.file)
        self.file.chmod(0o666)
        reader = os.open(self.file, os.O_RDONLY | os.O_NONBLOCK)
        os.set_blocking(reader, True)
        return self.cleanup.enter_context(open(reader, "rb"))

    def test_the_name_is_relative_and_an_old_file_is_replaced(self):
        script = 'cd "$1" && seq 1000 >x && $V run --private --capture x -- true'
        self.shell(script, self.file.parent).check()
        self.assertEqual(count_packets((self.file.parent / "x").read_bytes()), 0)

    def test_a_bad_path_is_refused_before_the_command_starts(self):
        for path in (self.file / "missing", self.file.parent, "-"):
            result = self.verbfab("run", "--private", "--capture", path, "--", "echo", "started")
            self.assertEqual((result.returncode, result.stdout), (2, ""))
            self.assertIn("--capture", result.stderr)

    def test_a_joining_run_captures_for_as_long_as_it_lasts(self):
        with support.Fabric() as fabric:
            run = self.capturing(fabric, self.file)
            pingpong(fabric)
            growing = count_packets(self.file.read_bytes())
            self.assertGreaterEqual(growing, 20)
            other = self.verbfab("run", "--private", "--capture", self.file, "--", "true")
            self.assertIn("another fabric", other.stderr)
            self.assertEqual(run.wait().check().stderr, "")
            complete = self.file.read_bytes()
            self.assertGreaterEqual(count_packets(complete), growing)
            pingpong(fabric)
            self.assertEqual(self.file.read_bytes(), complete)

    def test_up_captures_until_the_fabric_ends(self):
        with support.Fabric() as fabric:
            self.up("--fabric", fabric.name, "--capture", self.file)
            pingpong(fabric)
            self.assertGreaterEqual(count_packets(self.file.read_bytes()), 20)

    def test_a_full_disk_stops_the_capture_alone(self):
        with support.Fabric() as fabric:
            run = self.capturing(fabric, Path("/dev/full"))
            pingpong(fabric)
            self.assertIn("disk is full", fabric.query("status")["captures"][0]["stopped"])
            self.assertIn("disk is full", run.wait().check().stderr)

    def test_a_size_limit_leaves_whole_packets(self):
        with support.Fabric() as fabric:
            run = self.capturing(fabric, self.file)
            support.run("prlimit", "--fsize=30000", "--pid", fabric.query("status")["pid"]).check()
            pingpong(fabric)
            self.assertIn("ulimit -f", run.wait().check().stderr)
        self.assertGreaterEqual(count_packets(self.file.read_bytes()), 7)

    def test_a_late_reader_gets_everything(self):
        reader = self.fifo_reader()
        with support.Fabric() as fabric:
            run = self.capturing(fabric, self.file)
            pingpong(fabric, count=100)
            self.assertEqual(run.wait().check().stderr, "")
            self.assertGreaterEqual(count_packets(reader.read()), 200)

    def test_a_reader_that_stalls_or_leaves_stops_the_capture_alone(self):
        reader = self.fifo_reader()
        with support.Fabric() as fabric:
            run = self.capturing(fabric, self.file)
            pingpong(fabric, count=40, size=1 << 20)
            self.assertIn("too slow", run.wait().check().stderr)
            reader.close()
            self.file.unlink()
            reader = self.fifo_reader()
            run = self.capturing(fabric, self.file)
            reader.close()
            pingpong(fabric)
            self.assertIn("reader has gone", run.wait().check().stderr)


if __name__ == "__main__":
    support.main()
