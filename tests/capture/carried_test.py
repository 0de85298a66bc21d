"""Captures and rules see the same packets whether posters carry them or the service does."""

import struct
import unittest

import support
from support.perftest import run_perftest

PREAMBLE_BYTES, RECORD_HEADER_BYTES = 24, 16
# Where the base transport header starts: behind Ethernet, IPv4 and UDP, or ERF and the LRH.
ROCE_BTH, IB_BTH = 42, 24
RC_WRITE_ONLY, RC_ACK, RETH_END = 10, 17, 28
PINGPONGS = (("rc", 1), ("rc", 3001), ("uc", 3001), ("ud", 501))


def frames(data):
    at = PREAMBLE_BYTES
    while at < len(data):
        end = at + RECORD_HEADER_BYTES + struct.unpack_from("I", data, at + 8)[0]
        yield data[at + RECORD_HEADER_BYTES : end]
        at = end


def pingpong(fabric, transport, size, count, *options):
    port = support.free_port()
    server = [f"ibv_{transport}_pingpong", "-e", "-n", count, "-s", size, "-p", port, *options]
    fabric.run_pair(server, [*server, "127.0.0.1"], port)


class Captures(unittest.TestCase):
    def record(self, bth, gid, *options):
        """Each flow's packets, without what changes from run to run."""
        file = support.scratch_dir() / "packets.pcap"
        with support.Fabric("--capture", file, *options) as fabric:
            for transport, size in PINGPONGS:
                pingpong(fabric, transport, size, 4, *gid)
            fabric.run(support.program("every_operation"), node="a").check()
        listing = support.run(support.product(), "decode", file).check().stdout
        self.assertNotIn("ICRC", listing)
        flows = {}
        for frame in frames(file.read_bytes()):
            opcode, flags, qpn, psn = struct.unpack_from(">BBxxII", frame, bth)
            if qpn > 1:
                flow = flows.setdefault((qpn, opcode >> 5, 13 <= opcode % 32 <= 18), [])
                flow.append((opcode, flags, len(frame), psn % 2**24, frame[bth + 12 : -6]))
        return flows

    def compare(self, bth, gid, *options):
        support.require("ibv_rc_pingpong")
        carried = self.record(bth, gid, *options)
        served = self.record(bth, gid, *options, *support.SERVICE_PATH)
        self.assertEqual(carried.keys(), served.keys())
        for key, packets in served.items():
            self.assertEqual(
                sorted(packet[:3] for packet in carried[key]),
                sorted(packet[:3] for packet in packets),
                key,
            )
        # Only every_operation has these, and it chooses its PSNs and its addresses itself.
        own = [key for key, packets in served.items() if packets[0][3] == 0xFFFFFE]
        self.assertEqual(len(own), 2)
        for key in own:
            self.assertEqual(carried[key], served[key])

    def test_on_roce(self):
        self.compare(ROCE_BTH, ("-g", 1))

    @support.long
    def test_on_infiniband(self):
        self.compare(IB_BTH, (), "--link-layer", "ib")

    def test_a_write_precedes_its_answer_though_its_poster_is_held_up(self):
        file = support.scratch_dir() / "packets.pcap"
        with support.Fabric("--capture", file) as fabric:
            fabric.run(support.program("watched_writes"), "answers_in_a_handler", node="a").check()
        packets = [frame[ROCE_BTH:] for frame in frames(file.read_bytes())]
        writes = [
            (*struct.unpack_from(">4xI", packet), *struct.unpack_from("Q", packet, RETH_END))
            for packet in packets
            if packet[0] == RC_WRITE_ONLY
        ]
        (question, _), (answer, _) = writes[:2]
        rounds = range(1, len(writes) // 2 + 1)
        self.assertEqual(writes, [(to, number) for number in rounds for to in (question, answer)])
        self.assertEqual(sum(packet[0] == RC_ACK for packet in packets), len(writes))


class Rules(unittest.TestCase):
    # A datagram that comes twice would upset the pingpong, and a late one does not.
    RULES = (
        "delay time=1ns rate=0.2% opcode=UD_SEND_ONLY",
        "delay time=1ns rate=0.3% size=1",
        "delay time=1ns nth=500 opcode=ack size=3001",
        "drop ber=1e-15",
        "corrupt size=1M+",
        "drop opcode=read",
        "dead node=a opcode=send nth=1000000",
    )

    def counts(self, gid, *options):
        rules = (f"--fault={rule}" for rule in self.RULES)
        with support.Fabric("--seed", 3, *rules, *options) as fabric:
            for transport, size in PINGPONGS:
                pingpong(fabric, transport, size, 600, *gid)
            listed = fabric.query("fault", "list")["rules"]
        return [(rule["matched"], rule["fired"], rule.get("why_unfired")) for rule in listed]

    def test_a_seed_makes_the_same_choices_and_counts(self):
        support.require("ibv_rc_pingpong")
        carried = self.counts(("-g", 1))
        self.assertEqual(carried, self.counts(("-g", 1), *support.SERVICE_PATH))
        self.assertEqual([fired > 0 for _, fired, _ in carried], [True] * 3 + [False] * 4)

    @support.long
    def test_a_connection_is_counted_afresh_when_its_numbers_come_round(self):
        with support.Fabric("--fault", "delay time=1ns opcode=write nth=1") as fabric:
            program = support.program("watched_writes")
            fabric.run(program, "one_on_each_connection", node="a").check()
            (rule,) = fabric.query("fault", "list")["rules"]
        self.assertEqual((rule["matched"], rule["fired"]), (16500, 16500))

    def test_a_trigger_counts_the_messages_of_several_queue_pairs(self):
        support.require("ib_write_bw")
        with support.Fabric("--fault", "dead node=a opcode=write nth=5000 for=5ms") as fabric:
            run_perftest(fabric, "ib_write_bw", "-s", 8, "-n", 2000, "-q", 4, "-u", 12)
            (rule,) = fabric.query("fault", "list")["rules"]
        self.assertEqual((rule["matched"], rule["fired"]), (5000, 1))

    @support.long
    def test_a_stream_lives_through_rare_losses(self):
        support.require("ib_write_bw", "ib_read_bw")
        with support.Fabric("--fault", "drop rate=0.05%", "--seed", 1) as fabric:
            run_perftest(fabric, "ib_write_bw", "-s", 8, "-n", 20000)
            run_perftest(fabric, "ib_read_bw", "-s", 65536, "-n", 1000)
            (rule,) = fabric.query("fault", "list")["rules"]
        self.assertGreater(rule["fired"], 5)
        self.assertGreater(rule["matched"], 36000)


if __name__ == "__main__":
    support.main()
