"""Files that an earlier release wrote, or that users wrote for it, load whole.

Each folder of stored/ is one release's. Beside a file, NAME.json is what that release said of it.
Keys may be added to such an answer, but none may go or change.
"""

import json
import shutil
from pathlib import Path
from typing import Any

import support
from support.sandbox import SandboxTest

STORED = Path(__file__).with_name("stored")

# In JSON, a node that was called S-GUID or H-GUID now has the name that people use.
RENAMED = {"node"}


def cut_to(value: Any, model: Any) -> Any:
    """`value` without the keys that `model` lacks."""
    if isinstance(value, dict) and isinstance(model, dict):
        return {
            key: model[key] if key in RENAMED else cut_to(value[key], model[key])
            for key in value.keys() & model.keys()
        }
    if isinstance(value, list) and isinstance(model, list) and len(value) == len(model):
        return [cut_to(*pair) for pair in zip(value, model, strict=True)]
    return value


def records(dump: str) -> list[str]:
    return [line for line in dump.splitlines() if line and not line.startswith("#")]


class StoredTest(SandboxTest):
    def stored(self, pattern: str) -> list[Path]:
        copy = self.runtime / "stored"
        shutil.copytree(STORED, copy)
        for path in (copy, *copy.rglob("*")):
            path.chmod(0o755)
        paths = sorted(copy.glob(f"*/{pattern}"))
        self.assertTrue(paths)
        return paths

    def assert_same_answer(self, path: Path, *words: str) -> None:
        result = self.verbfab(*words, path, "--json").check()
        then = json.loads(path.with_suffix(".json").read_text())
        self.assertEqual((cut_to(json.loads(result.stdout), then), result.stderr), (then, ""))

    def test_every_rule_of_a_file_is_taken(self) -> None:
        for path in self.stored("*.rules"):
            with self.subTest(path):
                rules = ("run", "--private", "--seed", "1", "--faults")
                result = self.verbfab(
                    *rules, path, "--", support.product(), "fault", "list", "--json"
                ).check()
                then = json.loads(path.with_suffix(".json").read_text())
                self.assertEqual(cut_to(json.loads(result.stdout), then), then)

    def test_a_topology_dump_makes_the_fabric_that_was_dumped(self) -> None:
        options = {"ib": ("--lmc", "1"), "opa": ("--link-layer", "opa", "--first-lid", "0x20000")}
        for path in self.stored("*.topo"):
            with self.subTest(path):
                result = self.verbfab(
                    *("run", "--private", "--topology", path, *options[path.stem]),
                    *("--", support.product(), "topo", "dump"),
                ).check()
                self.assertEqual(result.stderr, "")
                self.assertEqual(records(result.stdout), records(path.read_text()))

    def test_dumped_tables_have_the_same_routes(self) -> None:
        for path in self.stored("tables"):
            with self.subTest(path):
                self.assert_same_answer(path, "route", "--tables")

    def test_a_capture_has_the_same_packets(self) -> None:
        for path in self.stored("*.pcap"):
            with self.subTest(path):
                self.assert_same_answer(path, "decode")


if __name__ == "__main__":
    support.main()
