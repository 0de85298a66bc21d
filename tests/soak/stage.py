"""Plays a scene of the soak program on a fabric, and checks that the service has kept nothing."""

import contextlib
import os
import struct
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import support
from support.process import Environment, Word
from support.runner import EXIT_SKIPPED, IS_LONG_RUN
from support.sandbox import SandboxTest

# `make soak` sets these.
KILLS = int(os.environ.get("VERBFAB_SOAK_KILLS", "0"))
TIMEOUT_S = 7200 if IS_LONG_RUN else 300
SEED = int(os.environ.get("VERBFAB_SOAK_SEED", "1"))

HNS = ("--adapter", "hns")
MLX5 = ("--adapter", "mlx5")
SHARE_MEMORY = ("--share-memory",)
INFINIBAND = ("--topology", "ring:3")
# Posters carry the packets, and tell a capture and a rule that never fires of them.
TAPPED = ("--capture", "/dev/null", "--fault", "drop nth=1000000000000")

RINGS_START = 1 << 32
# Without its caches, malloc marks every freed chunk as free.
EXACT_HEAP = {"GLIBC_TUNABLES": "glibc.malloc.tcache_count=0:glibc.malloc.mxfast=0"}
# The heap keeps lists of free places and a manager's tables. Among the contexts, the log and the
# slots of posting threads fill up to their fixed sizes. Four free rings of each small size keep
# their pages.
SLACK = {"heap bytes": 32 << 10, "context bytes": 1536 << 10, "ring bytes": 256 << 10}


def data_bytes(fd: int, start: int, end: int) -> int:
    """How much of that part of a sparse file takes memory."""
    total = 0
    with contextlib.suppress(OSError):
        while (start := os.lseek(fd, start, os.SEEK_DATA)) < end:
            hole = min(os.lseek(fd, start, os.SEEK_HOLE), end)
            total, start = total + hole - start, hole
    return total


def chunks_in_use(heap: bytes) -> Iterator[int]:
    """The sizes in glibc's heap. Each chunk's size has a bit for the use of the one before."""
    at = previous = 0
    while at + 16 <= len(heap):
        (word,) = struct.unpack_from("Q", heap, at + 8)
        if word & 1:
            yield previous
        previous = word & ~15
        at += previous or len(heap)


@dataclass(frozen=True)
class Service:
    folder: Path

    def heap_bytes(self) -> int:
        """With all anonymous mappings, where the large blocks lie."""
        total = 0
        for line in (self.folder / "maps").read_text().splitlines():
            place, rights, _, _, _, *name = line.split()
            start, end = (int(address, 16) for address in place.split("-"))
            if name == ["[heap]"]:
                # Yama closes this file to all but root.
                with contextlib.suppress(PermissionError), open(self.folder / "mem", "rb") as mem:
                    total += sum(chunks_in_use(os.pread(mem.fileno(), end - start, start)))
            elif not name and rights == "rw-p":
                total += end - start
        return total

    def holdings(self) -> dict[str, int]:
        targets = {}
        for path in (self.folder / "fd").iterdir():
            with contextlib.suppress(FileNotFoundError):
                targets[path] = os.readlink(path)
        memory = next(path for path, name in targets.items() if name.startswith("/memfd:verbfab "))
        with open(memory, "rb") as file:
            return {
                "descriptors": len(targets),
                "heap bytes": self.heap_bytes(),
                "context bytes": data_bytes(file.fileno(), 0, RINGS_START),
                "ring bytes": data_bytes(file.fileno(), RINGS_START, sys.maxsize),
            }


class Stage(SandboxTest):
    actor = "soak-verbs"
    actor_settings: Environment = {}

    def holdings(self) -> dict[str, int]:
        found = self.service.holdings()
        for node in self.query("status")["nodes"]:
            for kind, use in node["devices"][0]["resources"].items():
                found[f"{kind} of {node['name']}"] = use["used"]
        return found

    def growth(self, before: dict[str, int]) -> dict[str, int]:
        now = self.holdings()
        return {name: now[name] - before[name] for name in now if now[name] > before[name]}

    def expect_nothing_kept(self, before: dict[str, int]) -> None:
        """One clean look is enough: any other may catch the service with our own last query."""
        kept: dict[str, int] = {}

        def is_clean() -> bool:
            nonlocal kept
            growth = self.growth(before)
            kept = {name: more for name, more in growth.items() if more > SLACK.get(name, 0)}
            return not kept

        try:
            support.wait_until(is_clean, "the service's clean-up", timeout=20)
        except support.CommandFailed as failure:
            self.fail(f"the service has kept {kept}: {failure}")

    def warm_up(self, node: str, *options: str) -> str:
        """Fill the tables that grow with use, up to their bound. Returns the node's index."""
        actor = support.program(self.actor)
        command: list[Word] = ["run", "--node", node, *options, "--", actor, "warm-up"]
        return self.verbfab(*command, env=self.actor_settings).check().stdout.strip()

    def play(self, scene: str, count: int, *options: str, last_node: Sequence[str] = ()) -> str:
        self.env.update(EXACT_HEAP)
        self.service = Service(Path(f"/proc/{self.up('--seed', SEED, *options)['pid']}"))
        places = []
        for node in ("host-0", "host-1", "host-2"):
            places += [node, self.warm_up(node, *(last_node if node == "host-2" else ()))]
            for change in ("down", "up"):
                self.verbfab("link", change, node).check()
        support.wait_until(lambda: not self.query("status")["programs"], "the programs' end")
        before = self.holdings()
        programs = (support.product(), support.program(self.actor))
        command: list[Word] = [support.program("soak"), scene, count, SEED, *programs, *places]
        result = self.verbfab("run", "--", *command, env=self.actor_settings, timeout=TIMEOUT_S)
        if result.returncode == EXIT_SKIPPED:
            self.skipTest(result.stderr.strip())
        self.assertEqual(result.check().stderr, "")
        self.expect_nothing_kept(before)
        if KILLS:
            print(f"\n{result.stdout}the service grew by {self.growth(before)}", file=sys.stderr)
        return result.stdout
