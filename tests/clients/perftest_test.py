"""Stock perftest completes its send, write, read and atomic tests."""

import unittest
from concurrent.futures import ThreadPoolExecutor

import support
from support.perftest import run_perftest
from support.subnet import OnSubnet

VERBS = ("send", "write", "read", "atomic")
ALL_SIZES = [2**power for power in range(1, 24)]


def programs(kind):
    return [f"ib_{verb}_{kind}" for verb in VERBS]


class PerftestCase(unittest.TestCase):
    def setUp(self):
        support.require(*programs("bw"), *programs("lat"))

    def complete_on(self, jobs, *flags, iterations=200, queue_pairs=1, sizes=None, **where):
        """Each job is a fabric and a program. They run side by side, as some sleep for long."""
        arguments = [*flags, "-n", iterations, *(["-q", queue_pairs] if queue_pairs > 1 else [])]
        with ThreadPoolExecutor(len(jobs)) as pool:
            runs = [pool.submit(run_perftest, *job, *arguments, **where) for job in jobs]
        for (_, name), run in zip(jobs, runs, strict=True):
            with self.subTest(name):
                rows = run.result()
                if sizes:
                    self.assertEqual([row.size for row in rows], sizes)
                self.assertEqual({row.iterations for row in rows}, {iterations * queue_pairs})


class AllSizes(PerftestCase):
    """perftest times the clock anew for each size: 5 to 20 s of a core for each program.
    So only a sample is run every time."""

    def complete(self, on_default, on_shared):
        with support.Fabric() as default, support.Fabric("--share-memory") as shared:
            jobs = [(default, name) for name in on_default] + [(shared, name) for name in on_shared]
            self.complete_on(jobs, "-a", iterations=5, sizes=ALL_SIZES)

    def test_a_sample_of_programs_and_memory_modes(self):
        self.complete(["ib_send_bw", "ib_read_lat"], ["ib_write_bw", "ib_read_bw"])

    @support.long
    def test_every_program_in_both_memory_modes(self):
        for verb in ("send", "write", "read"):
            names = [f"ib_{verb}_bw", f"ib_{verb}_lat"]
            self.complete(names, names)


class DefaultMemory(PerftestCase, support.FabricTestCase):
    def complete(self, names, *flags, **how):
        self.complete_on([(self.fabric, name) for name in names], *flags, **how)

    def test_bandwidth(self):
        self.complete(programs("bw"))

    def test_latency(self):
        self.complete(programs("lat"), iterations=50)

    def test_bandwidth_in_both_directions(self):
        self.complete(programs("bw"), "-b")

    def test_bandwidth_over_eight_queue_pairs(self):
        self.complete(programs("bw"), queue_pairs=8)

    @support.long
    def test_compare_and_swap(self):
        self.complete(["ib_atomic_bw", "ib_atomic_lat"], "-A", "CMP_AND_SWAP", sizes=[8])

    @support.long
    def test_unreliable_connection(self):
        self.complete(["ib_send_bw", "ib_write_bw", "ib_send_lat"], "-c", "UC", iterations=50)

    @support.long
    def test_unreliable_datagram(self):
        self.complete(["ib_send_bw", "ib_send_lat"], "-c", "UD", "-s", 4096, iterations=50)

    @support.long
    def test_both_ends_on_the_default_node(self):
        self.complete(["ib_write_bw"], nodes=(None, None))


class SharedMemory(DefaultMemory):
    fabric_options = ("--share-memory",)


@support.sample("test_bandwidth")
class Packets(DefaultMemory):
    fabric_options = support.PACKET_PATH


@support.long
class PacketsWithSharedMemory(DefaultMemory):
    fabric_options = (*support.SERVICE_PATH, "--share-memory")


class LossyLinks(PerftestCase, support.FabricTestCase):
    fabric_options = support.LOSSY_LINKS

    def complete(self, kind, *flags, **how):
        jobs = [(self.fabric, name) for name in programs(kind)]
        self.complete_on(jobs, "-u", 12, *flags, iterations=50, **how)

    def test_bandwidth(self):
        self.complete("bw")

    @support.long
    def test_latency(self):
        self.complete("lat")

    @support.long
    def test_bandwidth_in_both_directions(self):
        self.complete("bw", "-b")


@support.sample("test_bandwidth")
class InfiniBand(OnSubnet, DefaultMemory):
    pass


@support.long
class InfiniBandPackets(OnSubnet, DefaultMemory):
    fabric_options = support.PACKET_PATH


if __name__ == "__main__":
    support.main()
