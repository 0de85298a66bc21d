"""Files past a limit are refused under a cap on memory and processor time, and those at it work."""

import json
import os
import struct
import unittest

import support
from support import captures as c
from support.process import run
from support.runner import long
from support.workspace import product, scratch_dir

MISTAKE = 2
MEMORY_CAP = ("prlimit", f"--data={1 << 30}")
CAPS = (*MEMORY_CAP, "--cpu=10")


def save(content, name="input", folder=None):
    path = (folder or scratch_dir()) / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    path.chmod(0o644)
    return path


def capped(*words):
    return run(*CAPS, product(), *words)


def partitions(text):
    """Reads the file, and starts nothing."""
    return capped("run", "--partitions", save(text), "--help")


class Limits(unittest.TestCase):
    def assert_refused(self, result, cause, status=MISTAKE):
        self.assertEqual(result.returncode, status, result.stderr[-500:])
        self.assertIn(cause, result.stderr)

    def test_an_endless_device_is_refused(self):
        for option in ("--topology", "--partitions", "--sm-config", "--faults"):
            result = capped("run", "--private", option, "/dev/zero", "true")
            self.assert_refused(result, "not a text file")
        self.assert_refused(capped("decode", "/dev/zero"), "not a pcap", status=1)

    def test_an_endless_pipe_is_refused(self):
        for option, limit in (("--topology", 128), ("--partitions", 64), ("--faults", 4)):
            script = f'yes | "$0" run --private {option} /dev/stdin true'
            result = run(*CAPS, "sh", "-c", script, product())
            self.assert_refused(result, f"limit of {limit} MiB")

    def test_a_file_past_its_size_is_refused(self):
        for words, limit, status in (
            (("run", "true", "--suppress"), 1, 1),
            (("run", "true", "--network"), 1, MISTAKE),
            (("route", "ring:3", "--traffic"), 256, MISTAKE),
        ):
            path = save("#\n")
            os.truncate(path, (limit << 20) + 1)
            result = capped(words[0], words[2], path, words[1])
            self.assert_refused(result, f"limit of {limit} MiB", status)

    def test_a_topology_past_a_count_is_refused(self):
        for text, cause in (
            ("".join(f'Ca 254 "{n}"\n' for n in range(9000)), "2097152 ports"),
            ('Ca 1 "a"\n' + '[1]"b"\n' * (2**21 + 1), "2097152 port lines"),
            ('Ca 1 "a"\n' + "".join(f'@[1]"{n}"\n' for n in range(2**18 + 1)), "262144 aliases"),
            (f'module="{"m" * 65}"\n', "64 bytes"),
        ):
            self.assert_refused(capped("topo", "check", save(text)), cause)

    def test_free_guids_are_found_beside_any_run_of_taken_ones(self):
        text = "".join(f'caguid={100000 - 2 * n}\nCa 1 "a{n}"\nCa 1 "b{n}"\n' for n in range(24000))
        result = capped("topo", "check", "--json", save(text)).check()
        self.assertEqual(json.loads(result.stdout)["adapters"], 48000)

    def test_ports_and_devices_of_many_hosts_are_found_without_a_scan(self):
        for end in (":1", "/vfab0"):
            flows = save("".join(f"host-{n}{end} host-{n + 1}{end}\n" for n in range(8191)))
            words = ("route", "leaf-spine:64,1,128", "--traffic", flows)
            self.assertIn("8191 flows among 8192 hosts", capped(*words).check().stdout)

    def test_forwarding_tables_past_their_size_are_refused(self):
        self.assert_refused(capped("route", "ring:24000"), "536870912 entries")

    def test_a_dump_larger_than_its_subnet_needs_is_refused(self):
        folder = scratch_dir()
        capped("route", "ring:3", "--dump", folder).check()
        with open(folder / "opensm.fdbs", "ab") as tables:
            tables.truncate(1 << 30)
        self.assert_refused(capped("route", "--tables", folder), "limit of 16 MiB", status=1)

    def test_every_partition_may_be_defined_and_added_to(self):
        keys = range(1, 0x7FFF)
        definitions = "".join(f"p{key}={key}:1;\n" for key in keys)
        additions = "".join(f"p{key}:2;\n" for key in keys)
        partitions(definitions + 10 * additions).check()
        self.assert_refused(partitions(definitions + "another:1;"), "no P_Key is left")

    def test_a_partition_file_past_a_count_is_refused(self):
        groups = [f"mgid=ff12::{n:x}\n" for n in range(0x4000)]
        partitions("a=1:ALL\n" + "".join(groups[1:]) * 2).check()
        self.assert_refused(partitions("a=1:\n" + "".join(groups)), "16383 multicast LIDs")
        self.assert_refused(partitions("a=1:" + "1," * (2**22 + 1)), "4194304 members")

    def test_a_flood_of_warnings_is_cut_short(self):
        result = partitions("a=1,odd:ALL;\n" * 1000).check()
        self.assertEqual(len(result.stderr.splitlines()), 101)

    def test_a_topology_s_warnings_that_are_left_out_are_counted(self):
        path = save('Switch 2 "s"\n[1] "a"[1]\n\nCa 1 "a"\n[1] "s"[1]\n' + "odd=1\n" * 12)
        for words in (("route", path), ("topo", "diff", "ring:3", path)):
            lines = capped(*words).stderr.splitlines()
            self.assertEqual(sum(": warning: " in line for line in lines), 10)
            self.assertIn("2 more warnings", lines[-1])

    def test_a_file_holds_as_many_long_rules_as_a_fabric(self):
        rules = [f"drop nth={n + 1} opcode={'send,' * 70}write\n" for n in range(1025)]
        listing = (product(), "fault", "list", "--json")
        result = run(product(), "run", "--private", "--faults", save("".join(rules[1:])), *listing)
        self.assertEqual(len(json.loads(result.check().stdout)["rules"]), 1024)
        result = capped("run", "--private", "--faults", save("".join(rules)), "true")
        self.assert_refused(result, ":1025: a fabric holds at most 1024")

    def test_a_capture_with_too_many_interfaces_is_refused(self):
        interface = struct.pack("<5I", 1, 20, c.RAW, 0, 20)
        result = capped("decode", save(c.pcapng([]) + interface * 65537))
        self.assert_refused(result, "65536 interfaces", status=3)

    @long
    def test_a_capture_with_too_many_flows_is_refused(self):
        start = c.ipv4_headers(64)
        packets = (start + c.bth(c.SEND_ONLY, 0, bytes(52), qpn=n) for n in range(2**20 + 1))
        script = '"$0" decode "$1" >/dev/null'
        capture = save(c.pcap(packets, snap=44))
        result = run(*MEMORY_CAP, "sh", "-c", script, product(), capture, timeout=300)
        self.assert_refused(result, "1048576 flows", status=1)


if __name__ == "__main__":
    support.main()
