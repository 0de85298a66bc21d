"""verbfab and the Linux kernel's Soft-RoCE run the stock programs with each other."""

import dataclasses
import unittest

import support
from support.guest import GUEST_SIDE, HOST_SIDE, cabled_guest
from support.namespace import IPV4, IPV6, WiredFabric
from support.peers import VERBS, PeersCase

PERFTESTS = [f"ib_{verb}_{kind}" for verb in VERBS for kind in ("bw", "lat")]
# The guest's third GID, after the link-local and the IPv4 one.
GUEST_IPV6_GID_INDEX = 2


def setUpModule():
    support.require("rping", "ibv_rc_pingpong", "ss", *PERFTESTS)
    SoftRoceCase.host, SoftRoceCase.guest = unittest.enterModuleContext(cabled_guest())


class SoftRoceCase(PeersCase):
    addresses = IPV4
    fabric_options = ()

    @classmethod
    def setUpClass(cls):
        fabric = WiredFabric(cls.host, cls.addresses[HOST_SIDE], *cls.fabric_options)
        cls.fabric = cls.enterClassContext(fabric)

    def both_ways(self, check, *arguments, **how):
        for server, client in ((self.fabric, self.guest), (self.guest, self.fabric)):
            with self.subTest(arguments, server=type(server).__name__):
                check(server, client, *arguments, **how)

    def every_perftest(self):
        for name in PERFTESTS:
            size = [] if "atomic" in name else ["-s", 5000]
            self.both_ways(self.perftest, name, *size, count=200)


class Lossless(SoftRoceCase):
    def test_rping(self):
        self.both_ways(self.rping)

    def test_a_sample_of_the_other_programs(self):
        self.pingpong(self.fabric, self.guest, "uc")
        self.pingpong(self.guest, self.fabric, "ud")
        self.perftest(self.fabric, self.guest, "ib_atomic_bw")

    @support.long
    def test_every_pingpong(self):
        for transport in ("rc", "uc", "ud"):
            self.both_ways(self.pingpong, transport)

    @support.long
    def test_every_perftest(self):
        self.every_perftest()


@support.long
class SlowConnects(SoftRoceCase):
    """perftest has its client connect before its server listens, and an emulated server is slow."""

    fabric_options = ("--fault", "delay verb=connect time=2s")

    def test_perftest_through_rdma_cm(self):
        self.both_ways(self.perftest, "ib_write_bw", "-R")


class Lossy(SoftRoceCase):
    """The rule drops what verbfab sends and what it receives."""

    fabric_options = ("--fault", "drop rate=0.01", "--seed", 1)

    def dropped(self):
        return self.fabric.query("fault", "list")["rules"][0]["fired"]

    def setUp(self):
        before = self.dropped()
        self.addCleanup(lambda: self.assertGreater(self.dropped(), before))

    def test_a_sample_of_programs(self):
        self.perftest(self.guest, self.fabric, "ib_send_bw", "-s", 5000)
        self.perftest(self.guest, self.fabric, "ib_read_bw", "-s", 5000)

    @support.long
    def test_rping(self):
        self.both_ways(self.rping, count=50)

    @support.long
    def test_pingpong(self):
        self.both_ways(self.pingpong, "rc")

    @support.long
    def test_every_perftest(self):
        self.every_perftest()


class OverIpv6(SoftRoceCase):
    addresses = IPV6

    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        address = IPV6[GUEST_SIDE]
        cls.guest = dataclasses.replace(cls.guest, address=address, gid_index=GUEST_IPV6_GID_INDEX)

    def test_rping(self):
        self.rping(self.fabric, self.guest)

    @support.long
    def test_rping_as_the_client(self):
        self.rping(self.guest, self.fabric)

    @support.long
    def test_datagrams(self):
        self.both_ways(self.pingpong, "ud")


if __name__ == "__main__":
    support.main()
