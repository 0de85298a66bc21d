"""Topology files, and the peers that large subnets are measured against: ibsim and OpenSM."""

import os
import re
import time
from collections.abc import Callable
from pathlib import Path

import support
from support.process import Environment, Process, Word, wait_until
from support.workspace import scratch_dir, unpacked

SHAPE = os.environ.get("BENCH_SHAPE", "fat-tree:36,3")
PATIENCE_S = 1_200


def unmanaged(topology: Word) -> support.Fabric:
    return support.Fabric("--topology", topology, "--sm", "none")


def saved(text: str) -> Path:
    file = scratch_dir() / "fabric.topo"
    file.write_text(text)
    return file


def dumped(shape: str) -> Path:
    with unmanaged(shape) as fabric:
        return saved(support.verbfab("topo", "dump", "--fabric", fabric.name).check().stdout)


def peak_mb(pid: int) -> float:
    peak = re.search(r"VmHWM:\s*(\d+) kB", Path(f"/proc/{pid}/status").read_text())
    assert peak
    return int(peak[1]) * 1024 / 1e6


class OpenSM(Process):
    """It leaves opensm.log and any dumps in `folder`."""

    def __init__(
        self, prefix: list[Word], env: Environment, *options: Word, folder: Path | None = None
    ) -> None:
        folder = folder or scratch_dir()
        self._log = folder / "opensm.log"
        command = [*prefix, unpacked() / "usr/sbin/opensm", "-n", 64, "-d2", "-f", self._log]
        folders = {"OSM_TMP_DIR": str(folder), "OSM_CACHE_DIR": str(folder)}
        super().__init__(*command, *options, env={**env, **folders})

    def _times_up(self) -> int:
        return self._log.read_bytes().count(b"SUBNET UP") if self._log.exists() else 0

    def next_sweep_s(self, cause: Callable[[], object] = lambda: None) -> float:
        """The time until it next brings the subnet up."""
        before, start = self._times_up(), time.perf_counter()
        cause()
        wait_until(lambda: self.has_ended() or self._times_up() > before, "OpenSM", PATIENCE_S)
        if self._times_up() == before:
            raise support.CommandFailed(f"OpenSM did not bring the subnet up\n{self.kill()}")
        return time.perf_counter() - start


def bring_up_s(
    prefix: list[Word], env: Environment, *options: Word, folder: Path | None = None
) -> float:
    with OpenSM(prefix, env, "-o", *options, folder=folder) as opensm:
        elapsed = opensm.next_sweep_s()
        # Its end is no measure: it sleeps for seconds first.
        opensm.kill()
    return elapsed
