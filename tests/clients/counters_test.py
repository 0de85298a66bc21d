"""A port's counters in sysfs match, to the byte, what would have been on the wire."""

import signal
import unittest

import support

PORT = "/sys/class/infiniband/rxe0/ports/1"
HEADERS = 14 + 20 + 8 + 12 + 4  # Ethernet, IPv4, UDP, BTH and ICRC
ACK = HEADERS + 4
WRITE, SEND, READ, FETCH_ADD = 0, 2, 4, 6


class Counters(unittest.TestCase):
    def setUp(self):
        self.fabric = self.enterContext(support.Fabric())

    def read(self, node=None):
        script = f"cd {PORT} && grep -r . counters hw_counters"
        lines = self.fabric.run("sh", "-c", script, node=node).check().stdout.split()
        return {name.split("/")[1]: int(value) for name, value in (x.split(":") for x in lines)}

    def expect_traffic(self, packets, size, node=None):
        counters = self.read(node)
        for name in "port_xmit_packets", "port_rcv_packets", "unicast_rcv_packets", "sent_pkts":
            self.assertEqual(counters[name], packets, name)
        for name in "port_xmit_data", "port_rcv_data":
            self.assertEqual(counters[name], size // 4, name)

    def post(self, *requests):
        holder = self.fabric.start(support.program("hold_resources"), 1, *requests)
        self.enterContext(holder).wait_for_output("done")
        return holder

    def pingpong(self, tool, *options):
        support.require(tool)
        port = support.free_port()
        command = [tool, "-g", 1, "-p", port, "-n", 10, *options]
        self.fabric.run_pair(command, [*command, "127.0.0.1"], port)

    def test_sends_count_on_both_nodes_and_no_other(self):
        self.pingpong("ibv_rc_pingpong", "-s", 4999, "-m", 1024)
        for node in "a", "b":
            self.expect_traffic(10 * 6, 10 * (5000 + 5 * HEADERS + ACK), node)
        self.assertEqual(set(self.read().values()), {0})

    def test_datagrams_have_no_acknowledgement(self):
        self.pingpong("ibv_ud_pingpong", "-s", 1001)
        self.expect_traffic(10, 10 * (HEADERS + 8 + 1004), "a")

    def test_one_sided_operations_count_once_however_often_they_are_read(self):
        holder = self.post(WRITE, 2048, READ, 3000, FETCH_ADD, 8)
        write = 2 * HEADERS + 16 + 2048 + ACK
        read = HEADERS + 16 + 3 * HEADERS + 2 * 4 + 3000
        atomic = HEADERS + 28 + ACK + 8
        self.expect_traffic(3 + 4 + 2, write + read + atomic)
        self.expect_traffic(3 + 4 + 2, write + read + atomic)
        holder.wait().check()
        self.expect_traffic(3 + 4 + 2, write + read + atomic)

    def test_an_idle_queue_pair_counts_again_when_it_wakes(self):
        holder = self.post(WRITE, 8)
        self.expect_traffic(2, HEADERS + 16 + 8 + ACK)
        holder.stdin.write(b"\n")
        holder.wait_for(lambda: holder.output().count("done") == 2, "the second write")
        self.expect_traffic(4, 2 * (HEADERS + 16 + 8 + ACK))

    def test_a_killed_program_leaves_its_traffic(self):
        holder = self.post(WRITE, 8)
        holder.send_signal(signal.SIGKILL)
        holder.wait()
        self.expect_traffic(2, HEADERS + 16 + 8 + ACK)

    def test_a_receiver_that_is_not_ready_is_counted(self):
        self.post(SEND, 8)
        self.expect_traffic(3 * 2, 3 * (HEADERS + 8 + ACK))
        counters = self.read()
        names = "send_rnr_err", "rcvd_rnr_err", "retry_rnr_exceeded_err", "retry_exceeded_err"
        self.assertEqual([counters[name] for name in names], [3, 3, 1, 0])


if __name__ == "__main__":
    support.main()
