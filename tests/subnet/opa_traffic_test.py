"""Verbs programs cross an Omni-Path fabric with each of its headers."""

import unittest

import support
from support.perftest import run_perftest
from support.rdma_cm import rping
from support.subnet import Builtin, OnSubnet, Subnet

OPA = ("--link-layer", "opa")
ITERATIONS = 50
# The cases that hold on a link which loses packets.
LOSSY_CASES = ("--lossy", "integrity.", "rdma.", "atomic.", "ordering.", "send.")


class Direct(OnSubnet):
    topology = "ring:3"
    fabric_options = OPA
    mtu = 4096
    has_wide_lids = False

    def is_lossy(self):
        return "--fault" in self.fabric_options

    def conform(self, *cases):
        suite = support.program("verbfab-conformance", "bin")
        self.fabric.run(suite, "--quiet", *cases, timeout=280).check()

    @support.long
    def test_conformance(self):
        self.conform(*(LOSSY_CASES if self.is_lossy() else ()))

    def test_sequence_numbers_wrap(self):
        self.conform(*(LOSSY_CASES[:1] if self.is_lossy() else ()), "ordering.sequence_numbers")

    def test_pingpongs(self):
        if self.has_wide_lids:
            self.skipTest("the pingpongs refuse LID 0")
        for transport in ("rc", "srq") if self.is_lossy() else ("rc", "srq", "uc", "ud"):
            with self.subTest(transport):
                support.require(program := f"ibv_{transport}_pingpong")
                port = support.free_port()
                size, mtu = (self.mtu, ()) if transport == "ud" else (16384, ("-m", self.mtu))
                server = [program, "-p", port, "-s", size, *mtu, "-n", ITERATIONS, "-c", "-e"]
                for side in self.fabric.run_pair(server, [*server, "127.0.0.1"], port):
                    self.assertIn(f"\n{2 * size * ITERATIONS} bytes in ", side.stdout)
                    self.assertNotIn("invalid data", side.stdout)

    def test_perftest(self):
        gid = ("-x", 1) if self.has_wide_lids else ()
        for program in ("ib_write_bw", "ib_read_bw", "ib_send_bw"):
            with self.subTest(program):
                support.require(program)
                rows = run_perftest(self.fabric, program, *gid, "-n", ITERATIONS, "-s", 8192)
                self.assertEqual([row.iterations for row in rows], [ITERATIONS])

    def test_rping(self):
        support.require("rping")
        rping(self.fabric, "-S", 2000, count=5)


@support.sample("test_pingpongs")
class Header8B(Direct):
    fabric_options = (*OPA, "--opa-header", "8b", *support.PACKET_PATH)
    mtu = 512


@support.sample("test_rping")
class Header9B(Direct):
    fabric_options = (*OPA, "--opa-header", "9b", *support.PACKET_PATH)


@support.sample("test_rping")
class Header10B(Direct):
    fabric_options = (*OPA, "--opa-header", "10b", *support.PACKET_PATH)


@support.sample("test_sequence_numbers_wrap")
class Header16B(Direct):
    fabric_options = (*OPA, "--opa-header", "16b", *support.PACKET_PATH)


@support.sample("test_sequence_numbers_wrap")
class WideLids(Direct):
    fabric_options = (*OPA, "--first-lid", "100000")
    has_wide_lids = True


@support.sample("test_rping", "test_perftest")
class WideLidsLossy(WideLids):
    fabric_options = (*WideLids.fabric_options, *support.LOSSY_LINKS)


@support.long
class WideLidsOnPackets(WideLids):
    fabric_options = (*WideLids.fabric_options, *support.PACKET_PATH)


@support.long
class Lossy8B(Direct):
    fabric_options = (*Header8B.fabric_options, *support.LOSSY_LINKS)
    mtu = Header8B.mtu


@support.long
class Lossy9B(Direct):
    fabric_options = (*Header9B.fabric_options, *support.LOSSY_LINKS)


@support.long
class Lossy10B(Direct):
    fabric_options = (*Header10B.fabric_options, *support.LOSSY_LINKS)


@support.long
class Lossy16B(Direct):
    fabric_options = (*Header16B.fabric_options, *support.LOSSY_LINKS)


class OnTheLink(unittest.TestCase):
    def capture(self, options, act):
        """The lines in which `verbfab decode` shows what `act` made the subnet carry."""
        file = support.scratch_dir() / f"{self.id()}.pcapng"
        with Subnet("ring:3", Builtin(), *OPA, "--capture", file, *options) as subnet:
            act(subnet)
        return support.verbfab("decode", file).check().stdout.splitlines()

    def capture_pingpong(self, transport, *options):
        support.require(program := f"ibv_{transport}_pingpong")
        port = support.free_port()
        server = [program, "-p", port, "-s", 256, "-n", 3, "-e"]
        return self.capture(
            options, lambda subnet: subnet.run_pair(server, [*server, "127.0.0.1"], port)
        )

    def test_a_capped_link_marks_data_and_the_receiver_answers(self):
        for transport, answer in (("rc", "RC_ACK"), ("ud", "CNP")):
            with self.subTest(transport):
                lines = self.capture_pingpong(transport, "--fault", "cap bandwidth=50Mbit")
                self.assertEqual(sum("SEND_ONLY" in line and "fecn=1" in line for line in lines), 6)
                self.assertTrue(any(answer in line and "becn=1" in line for line in lines))

    def test_a_free_link_marks_nothing(self):
        text = "\n".join(self.capture_pingpong("rc"))
        self.assertIn("RC_SEND_ONLY", text)
        self.assertNotIn("ecn=1", text)

    def test_only_16b_has_31_bits_of_psn(self):
        suite = support.program("verbfab-conformance", "bin")
        for header, last in (("9b", 2**24 - 1), ("16b", 2**31 - 1)):
            with self.subTest(header):
                lines = self.capture(
                    ("--opa-header", header),
                    lambda subnet: subnet.run(suite, "ordering.sequence_numbers").check(),
                )
                for psn in (last, 0):
                    self.assertTrue(any("RC_SEND" in x and f"psn={psn} " in x for x in lines))


if __name__ == "__main__":
    support.main()
