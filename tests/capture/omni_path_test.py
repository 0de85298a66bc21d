"""Captures of an Omni-Path fabric, as tshark and `verbfab decode` read them."""

import json
import struct
import unittest

import support
from support import captures as c
from support.workspace import product


def decode(file) -> list[dict]:
    return json.loads(support.run(product(), "decode", "--json", file).stdout)["packets"]


def capture(header: str):
    support.require("ibv_rc_pingpong")
    file = support.scratch_dir() / f"{header}.pcap"
    with support.Fabric("--link-layer", "opa", "--opa-header", header, "--capture", file) as fabric:
        port = support.free_port()
        server = ["ibv_rc_pingpong", "-e", "-n", 3, "-m", 512, "-s", 1201, "-p", port]
        fabric.run_pair(server, [*server, "127.0.0.1"], port)
    return file


class OmniPath(unittest.TestCase):
    def test_tshark_dissects_9b(self):
        support.require("tshark")
        fields = ("-eopa.bth.opcode", "-e_ws.malformed")
        listing = support.run("tshark", "-n", "-r", capture("9b"), "-Tfields", *fields).check()
        rows = [line.split("\t") for line in listing.stdout.splitlines()]
        opcodes, malformed = zip(*rows, strict=True)
        self.assertEqual(set(malformed), {""})
        self.assertLessEqual({0, 1, 2, 17}, {int(opcode, 0) for opcode in opcodes})

    def test_decode_reads_every_header(self):
        for header in ("8B", "9B", "10B", "16B"):
            with self.subTest(header):
                packets = decode(capture(header.lower()))
                verdicts = {(each["icrc"], each.get("malformed")) for each in packets}
                self.assertEqual(verdicts, {("good", None)})
                sends = [each for each in packets if each["opcode"].startswith("RC_SEND")]
                self.assertEqual({each["opa_header"] for each in sends}, {header})
                self.assertEqual({each["payload_bytes"] for each in sends}, {512, 177})

    def test_decode_reads_the_drivers_16b_words(self):
        words = struct.pack("<4I", 0x00512345, 0x4156789C, 0x8001BA09, 0)
        packet = words + struct.pack(">3I", 0x04500000, 0x11, 0x7A0B0C0D) + b"hi" + bytes(9) + b"E"
        file = support.scratch_dir() / "words.pcap"
        file.write_bytes(c.pcap([c.erf(packet, 29), c.erf(bytes(16) + packet, 28)], c.ERF))
        found = [
            (each["source"], each["payload_bytes"], each["fields"]["BTH_16B_PSN"])
            for each in decode(file)
        ]
        self.assertEqual(found, 2 * [(f"lid:{0xA12345}", 2, 0x7A0B0C0D)])


if __name__ == "__main__":
    support.main()
