"""usNIC's rings and frames, through conda-forge's libfabric. `make test-conda` runs this."""

import contextlib
import os
import signal
import socket
import unittest

import support
from support.conda import require_conda_tests
from support.datagrams import address_of, introduce, libfabric_settings, tell
from support.process import wait_until
from support.runner import EXIT_SKIPPED, IS_LONG_RUN
from support.wire import LoopbackFabric, loopback_address

USNIC = ("--adapter", "usnic")
CASES = ("scatter", "sizes", "credits", "wrap", "drop", "truncation", "pinned", "regions")


def setUpModule():
    require_conda_tests()


def start(fabric, case, node=None):
    return fabric.start(support.program("datagrams"), case, node=node, env=libfabric_settings())


def counter(fabric, name, node=None):
    path = f"/sys/class/infiniband/*/ports/1/counters/{name}"
    return int(fabric.run("sh", "-c", f"cat {path}", node=node).check().stdout)


def expect(process, word):
    tell(process, "?")
    process.wait_for_output(f"got {word}\n")


class Rings(support.FabricTestCase):
    fabric_options = USNIC

    def test_cases(self):
        for case in CASES:
            for hooks in ("on", "off"):
                with self.subTest(case, hooks=hooks):
                    command = (support.program("datagrams"), case)
                    settings = libfabric_settings() | {"VERBFAB_HOOKS": hooks}
                    result = self.fabric.run(*command, env=settings)
                    self.assertEqual(result.check().stdout, f"ok {case}\n")


class HaltedSenders(unittest.TestCase):
    """A sender on the direct path is single-stepped, and halted at each change that it makes."""

    def halt(self, how, stride, *options):
        stride = 1 if IS_LONG_RUN else stride
        with support.Fabric(*USNIC, *options) as fabric:
            service = fabric.query("status")["pid"]
            command = (support.program("soak-frames"), how, stride, service)
            try:
                result = fabric.run(*command, env=libfabric_settings(), timeout=600)
            finally:
                os.kill(service, signal.SIGCONT)
        if result.returncode == EXIT_SKIPPED:
            self.skipTest(result.stderr.strip())
        self.assertGreaterEqual(int(result.check().stdout.split()[0]), 60 // stride)

    def test_stops(self):
        self.halt("stops", 7)

    def test_stops_with_shared_memory(self):
        self.halt("stops", 17, "--share-memory")

    def test_kills(self):
        self.halt("kills", 13)


class Frames(unittest.TestCase):
    @contextlib.contextmanager
    def conversation(self, *options):
        with support.Fabric(*USNIC, *options) as self.fabric:
            with start(self.fabric, "converse", "a") as a, start(self.fabric, "converse", "b") as b:
                introduce(a, b)
                yield a, b

    def test_they_are_counted_and_captured(self):
        support.require("tshark")
        file = support.scratch_dir() / "usnic.pcap"
        words = ("x", "odd", "long" * 300)
        with self.conversation("--capture", file) as (a, b):
            for word in words:
                tell(a, word)
                expect(b, word)
            self.assertEqual(counter(self.fabric, "port_xmit_packets", "a"), len(words))
            self.assertEqual(counter(self.fabric, "port_rcv_packets", "b"), len(words))
            ends = [*map(str, address_of(a) + address_of(b))]
        # The ports are the kernel's choice, and may be those of some other protocol.
        command = ["tshark", "-n", "-r", file, "-T", "fields"]
        command += [f"-dudp.port=={port},data" for port in ends[1::2]]
        command += ["-o", "udp.check_checksum:TRUE", "-o", "ip.check_checksum:TRUE"]
        fields = ["ip.src", "udp.srcport", "ip.dst", "udp.dstport", "data.data"]
        fields += ["_ws.malformed", "ip.checksum.status"]
        listing = support.run(*command, *(f"-e{name}" for name in fields)).check().stdout
        self.assertEqual(
            [line.split("\t") for line in listing.splitlines()],
            [[*ends, word.encode().hex(), "", "1"] for word in words],
        )

    def test_both_paths_count_alike(self):
        names = [f"port_{way}_{unit}" for way in ("xmit", "rcv") for unit in ("packets", "data")]
        counts = []
        for options in ((), ("--path", "packet")):
            with self.conversation(*options) as (a, b):
                for word in ("x", "odd", "long" * 300, "y", "more" * 300):
                    tell(a, word)
                    expect(b, word)
                counts.append([counter(self.fabric, name, node) for name in names for node in "ab"])
        self.assertEqual(*counts)

    def test_a_rule_and_a_cable_reach_frames_that_went_directly(self):
        with self.conversation() as (a, b):
            for word in ("one", "two", "three"):
                tell(a, word)
                expect(b, word)
            self.fabric.query("fault", "add", "drop from=a nth=1")
            tell(a, "lost kept")
            expect(b, "kept")
            self.fabric.query("link", "down", "b")
            tell(a, "lost")
            wait_until(lambda: counter(self.fabric, "port_xmit_discards", "a"), "a discard")
            self.fabric.query("link", "up", "b")
            tell(a, "again")
            expect(b, "again")

    def test_a_dropped_or_damaged_one_does_not_arrive(self):
        for action, errors in (("drop", 0), ("corrupt", 1)):
            with self.subTest(action), self.conversation("--fault", f"{action} nth=1") as (a, b):
                tell(a, "lost kept")
                expect(b, "kept")
                self.assertEqual(counter(self.fabric, "port_rcv_packets", "b"), 1)
                self.assertEqual(counter(self.fabric, "port_rcv_errors", "b"), errors)

    def test_a_duplicate_arrives_twice(self):
        with self.conversation("--fault", "duplicate from=a") as (a, b):
            tell(a, "twice")
            tell(b, "? ?")
            b.wait_for_output("got twice\ngot twice\n")


def can_bind(address):
    with socket.socket(type=socket.SOCK_DGRAM) as probe, contextlib.suppress(OSError):
        probe.bind(address)
        return True
    return False


class Wire(unittest.TestCase):
    def converse_with_a_socket(self, *options, words):
        with (
            LoopbackFabric(*USNIC, *options) as fabric,
            socket.socket(type=socket.SOCK_DGRAM) as peer,
        ):
            peer.bind((loopback_address(), 0))
            peer.settimeout(20)
            with start(fabric, "converse") as program:
                wired = (fabric.address, address_of(program)[1])
                self.assertTrue(can_bind((loopback_address(), wired[1])))
                tell(program, "{} {} {}".format(*peer.getsockname(), words))
                self.assertEqual(peer.recvfrom(100), (b"out", wired))
                for word in ("back", ""):
                    peer.sendto(word.encode(), wired)
                    expect(program, word)
                program.wait().check()
            wait_until(lambda: can_bind(wired), "the end of the port's socket")

    def test_there_and_back(self):
        self.converse_with_a_socket(words="out")

    def test_faults_hold_on_the_wire(self):
        self.converse_with_a_socket("--fault", "drop from=default nth=1", words="lost out")


if __name__ == "__main__":
    support.main()
