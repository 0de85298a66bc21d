"""Stock perftest completes its send, write, read and atomic tests."""

from concurrent.futures import ThreadPoolExecutor

import support
from support.perftest import run_perftest

SIZED_VERBS = ("send", "write", "read")
VERBS = (*SIZED_VERBS, "atomic")
ALL_SIZES = [2**power for power in range(1, 24)]
# perftest spends most of a short run timing the processor's clock, which runs can do side by side.
PARALLEL_RUNS = 3


def programs(kind, verbs=VERBS):
    return [f"ib_{verb}_{kind}" for verb in verbs]


class DefaultMemory(support.FabricTestCase):
    # With -a, perftest times the clock anew for each size, which takes 5 s in all. So the two
    # memory modes divide the programs between them, and each has every verb.
    sampled = ("ib_send_bw", "ib_write_lat", "ib_read_bw")

    @classmethod
    def setUpClass(cls):
        support.require(*programs("bw"), *programs("lat"))
        super().setUpClass()

    def complete(self, names, *flags, iterations=200, queue_pairs=1, sizes=None, **where):
        arguments = [*flags, "-n", iterations, *(["-q", queue_pairs] if queue_pairs > 1 else [])]
        with ThreadPoolExecutor(PARALLEL_RUNS) as pool:
            runs = [pool.submit(run_perftest, self.fabric, n, *arguments, **where) for n in names]
        for name, run in zip(names, runs, strict=True):
            with self.subTest(name):
                rows = run.result()
                if sizes:
                    self.assertEqual([row.size for row in rows], sizes)
                self.assertEqual({row.iterations for row in rows}, {iterations * queue_pairs})

    def test_bandwidth(self):
        self.complete(programs("bw"))

    def test_latency(self):
        self.complete(programs("lat"), iterations=50)

    def at_all_sizes(self, names):
        self.complete(names, "-a", iterations=5, sizes=ALL_SIZES)

    def test_each_verb_at_all_sizes(self):
        self.at_all_sizes(self.sampled)

    @support.long
    def test_the_other_programs_at_all_sizes(self):
        every = programs("bw", SIZED_VERBS) + programs("lat", SIZED_VERBS)
        self.at_all_sizes([name for name in every if name not in self.sampled])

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

    def test_both_ends_on_the_default_node(self):
        self.complete(["ib_write_bw"], nodes=(None, None))


class SharedMemory(DefaultMemory):
    fabric_options = ("--share-memory",)
    sampled = ("ib_send_lat", "ib_write_bw", "ib_read_lat")


if __name__ == "__main__":
    support.main()
