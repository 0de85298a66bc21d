"""Two fabrics, each on a machine of its own, run perftest and an MPI job across the wire."""

import re
import shlex

import support
from support.middleware import MIB, bytes_received, ucx_settings
from support.mpi import OVER_LIBFABRIC, OVER_UCX, PARTS, check_job, mpirun, verdicts
from support.namespace import IPV4, IPV6, WiredFabric, cabled_pair
from support.peers import VERBS, PeersCase

MPI_TIMEOUT_S = 240


class TwoFabricsCase(PeersCase):
    addresses = IPV4
    mtu = 1500
    fabric_options = ()

    @classmethod
    def setUpClass(cls):
        support.require("rping", "ib_write_bw")
        cls.fabrics = [
            cls.enterClassContext(WiredFabric(place, address, *cls.fabric_options))
            for place, address in zip(
                cls.enterClassContext(cabled_pair(cls.mtu)), cls.addresses, strict=True
            )
        ]

    def every_verb(self, kind, *flags):
        for verb in VERBS:
            with self.subTest(verb):
                self.perftest(*self.fabrics, f"ib_{verb}_{kind}", *flags)

    def expect_only_the_wire_offered(self):
        """Open MPI takes any address that libfabric lists, and gives it to the other machine."""
        support.require("fi_info")
        listed = self.fabrics[0].run("fi_info", "-p", "verbs", "-t", "FI_EP_MSG", "-v").check()
        offered = re.findall(r"src_addr: fi_sockaddr_in6?://\[?(.*?)]?:0$", listed.stdout, re.M)
        self.assertEqual(set(offered), {self.addresses[0]})

    def remote_shell(self):
        """What mpirun takes for ssh. It leads to the second machine."""
        script = support.scratch_dir() / "remote-shell"
        enter = shlex.join(map(str, self.fabrics[1].place.command()))
        script.write_text(f'#!/bin/sh\nshift\nexec {enter} sh -c "$*"\n')
        script.chmod(0o755)
        return script

    def complete_job(self, parameters):
        support.require("mpirun", support.program("mpi-check"))
        command = mpirun({**parameters, "plm_rsh_agent": self.remote_shell()})
        command += ["--leave-session-attached"]
        for fabric in self.fabrics:
            command += ["--host", fabric.address, "-np", 1]
            command += [*fabric.local_command(support.program("mpi-check"), *PARTS), ":"]
        first = self.fabrics[0]
        env = ucx_settings(first, "default")
        before = [bytes_received(fabric, None) for fabric in self.fabrics]
        result = support.run(*first.place.command(*command[:-1]), env=env, timeout=MPI_TIMEOUT_S)
        expected = verdicts(PARTS, len(self.fabrics))
        self.assertEqual(check_job(result, parameters), expected, result)
        # Each rank gets a large message from the other.
        for fabric, earlier in zip(self.fabrics, before, strict=True):
            self.assertGreater(bytes_received(fabric, None) - earlier, MIB)


class Lossless(TwoFabricsCase):
    def test_bandwidth(self):
        self.every_verb("bw")

    @support.long
    def test_latency(self):
        self.every_verb("lat")

    def test_perftest_through_rdma_cm(self):
        self.perftest(*self.fabrics, "ib_write_bw", "-R")

    def test_libfabric_offers_only_the_wire(self):
        self.expect_only_the_wire_offered()

    def test_mpi_over_ucx(self):
        self.complete_job(OVER_UCX)

    def test_mpi_over_libfabric(self):
        self.complete_job(OVER_LIBFABRIC)


@support.long
class Lossy(Lossless):
    fabric_options = ("--fault", "drop rate=0.005", "--seed", 1)


class JumboFramesOverIpv6(TwoFabricsCase):
    addresses = IPV6
    mtu = 9000

    def test_libfabric_offers_only_the_wire(self):
        self.expect_only_the_wire_offered()

    def test_rping(self):
        self.rping(*self.fabrics)

    @support.long
    def test_bandwidth(self):
        self.every_verb("bw")


if __name__ == "__main__":
    support.main()
