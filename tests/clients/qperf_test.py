"""Stock qperf connects through the connection manager and completes its tests."""

import re

import support
from support.middleware import MiddlewareCase

LEAST_BYTES = 1024


class Qperf(MiddlewareCase):
    def setUp(self):
        support.require("qperf")

    def run_client(self, tests):
        port = support.free_port()
        server = ["qperf", "-lp", port]
        client = [*server, "-cm1", "-t", 1, "-uu", self.address("a"), *tests, "quit"]
        return self.fabric.run_pair(server, client, port)[1]

    def complete(self, *tests):
        with self.expect_traffic({"a": LEAST_BYTES}):
            result = self.run_client(tests)
        figures = dict(re.findall(r"^(\w+):\n +\w+ += +([\d,.]+) ", result.stdout, re.MULTILINE))
        self.assertEqual(tuple(figures), tests, result)
        self.assertNotIn("0", figures.values(), result)
        self.assertEqual(result.stderr, "")

    def test_sends_and_verified_atomics(self):
        self.complete("rc_bw", "ver_rc_fetch_add")

    @support.long
    def test_sends(self):
        self.complete("rc_lat", "rc_bi_bw")

    @support.long
    def test_reads_and_writes(self):
        self.complete("rc_rdma_read_bw", "rc_rdma_read_lat", "rc_rdma_write_bw")
        self.complete("rc_rdma_write_lat", "rc_rdma_write_poll_lat")

    @support.long
    def test_atomics(self):
        self.complete("rc_compare_swap_mr", "rc_fetch_add_mr", "ver_rc_compare_swap")


@support.long
class QperfOnPackets(Qperf):
    fabric_options = support.SERVICE_PATH


if __name__ == "__main__":
    support.main()
