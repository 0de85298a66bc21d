"""The commands, flags, exit codes and JSON keys that users' scripts rely on.

contract.json is the record. Additions pass; run this file with --record to add them to it.
"""

import json
import re
import shlex
import sys
from pathlib import Path

import support
from cli.sandbox import SandboxTest

RECORD = Path(__file__).with_name("contract.json")
RECORDING = "--record" in sys.argv

# In this order, in one home of fabrics. CAPTURE stands for a file.
CALLS = (
    "status --json",
    "up --json --capture CAPTURE",
    "run --node a -- true",
    "run -- sh -c 'exit 7'",
    "run -- /dev/null",
    "run -- no-such-program",
    "run",
    "no-such-command",
    "status --no-such-flag",
    "nodes --json",
    "status --fabric default --json",
    "gid list --node a --json",
    "fault add 'drop rate=2%' --json",
    "fault add nonsense",
    "fault list --json",
    "fault clear --json",
    "link down a:1 --json",
    "counter set a:1 PortXmitWait 5 --json",
    "log --json",
    "top --count 1 --interval 100ms --json",
    "down --json",
    "decode CAPTURE --json",
    "decode /dev/null",
    "topo check ring:4 --json",
    "route fat-tree:4,2 --json",
    "route ring:6 --engine minhop --json",
    "up --fabric ib --topology ring:3 --json",
    "nodes --fabric ib --json",
    "down --fabric ib --json",
    "doctor --json",
)


def key_paths(value, prefix=""):
    """Every key, as in "nodes[].name"."""
    if isinstance(value, list):
        return {path for item in value for path in key_paths(item, f"{prefix}[]")}
    paths = set()
    if isinstance(value, dict):
        for key, item in value.items():
            path = f"{prefix}.{key}" if prefix else key
            paths |= {path} | key_paths(item, path)
    return paths


class ContractTest(SandboxTest):
    def assert_kept(self, part, found):
        record = json.loads(RECORD.read_text())
        for name, promised in record[part].items():
            with self.subTest(name):
                self.assertIn(name, found)
                self.assertEqual(set(promised) - set(found[name]), set(), "these have gone")
        if RECORDING:
            for name, items in found.items():
                record[part][name] = sorted({*record[part].get(name, ()), *items})
            RECORD.write_text(json.dumps(record, indent=1) + "\n")

    def test_commands_keep_their_flags_and_an_example(self):
        overview = self.verbfab("--help").check().stdout
        flags = {}
        for command in re.findall(r"^  ([a-z][a-z-]*) ", overview, re.MULTILINE):
            text = self.verbfab(command, "--help").check().stdout
            self.assertRegex(text, rf"Example:\n  \$ .*verbfab {command}\b")
            flags[command] = re.findall(r"^  (--[a-z-]+)", text, re.MULTILINE)
        self.assert_kept("flags", flags)

    def test_calls_keep_their_exit_codes_and_json_keys(self):
        for fabric in ("default", "ib"):
            self.cleanup.callback(self.verbfab, "down", "--fabric", fabric)
        capture = str(self.runtime / "traffic.pcap")
        statuses, keys = {}, {}
        for call in CALLS:
            words = [capture if word == "CAPTURE" else word for word in shlex.split(call)]
            result = self.verbfab(*words)
            statuses[call] = [result.returncode]
            if result.stdout:
                keys[call] = key_paths(json.loads(result.stdout))
        self.assert_kept("exit_codes", statuses)
        self.assert_kept("keys", keys)

    def test_the_manual_page_has_each_recorded_command_and_flag(self):
        page = (support.SOURCE / "share/verbfab.1").read_text().replace("\\-", "-")
        for command, flags in json.loads(RECORD.read_text())["flags"].items():
            self.assertIn(f"\n.SS {command}\n", page)
            self.assertEqual(set(flags) - set(re.findall(r"--[a-z-]+", page)), set())


if __name__ == "__main__":
    if RECORDING:
        sys.argv.remove("--record")
    support.main()
