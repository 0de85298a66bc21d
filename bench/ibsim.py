"""Topology files, and the peers that large subnets are measured against: ibsim and OpenSM."""

import os
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import support
from support.process import Environment, Process, Word, wait_until
from support.workspace import scratch_dir, unpacked

SHAPE = os.environ.get("BENCH_SHAPE", "fat-tree:36,3")
IBSIM_LIMITS: list[Word] = ["-N", 14_000, "-S", 1_700, "-P", 80_000]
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


def bring_up_s(
    prefix: list[Word], env: Environment, *options: Word, folder: Path | None = None
) -> float:
    """OpenSM's time to bring the subnet up. It leaves opensm.log and any dumps in `folder`."""
    folder = folder or scratch_dir()
    log = folder / "opensm.log"
    command = [*prefix, unpacked() / "usr/sbin/opensm", "-o", "-n", 64, "-d2", "-f", log]
    folders = {"OSM_TMP_DIR": str(folder), "OSM_CACHE_DIR": str(folder)}
    start = time.perf_counter()
    with Process(*command, *options, env={**env, **folders}) as opensm:
        # Its end is no measure: it sleeps for seconds first.
        wait_until(
            lambda: opensm.has_ended() or (log.exists() and b"SUBNET UP" in log.read_bytes()),
            "OpenSM's bring-up",
            PATIENCE_S,
        )
        elapsed = time.perf_counter() - start
        result = opensm.kill()
    if not log.exists() or b"SUBNET UP" not in log.read_bytes():
        raise support.CommandFailed(f"OpenSM did not bring the subnet up\n{result}")
    return elapsed


@dataclass(frozen=True)
class Ibsim:
    pid: int
    load_s: float
    env: Environment  # attaches a libibumad client


@contextmanager
def simulated(file: Path) -> Iterator[Ibsim]:
    env = {"IBSIM_SOCKNAME": f"bench-{secrets.token_hex(4)}"}
    preload = str(next(Path("/usr/lib").glob("*/umad2sim/libumad2sim.so")))
    start = time.perf_counter()
    with Process("stdbuf", "-oL", "ibsim", "-s", "-n", *IBSIM_LIMITS, file, env=env) as ibsim:
        wait_until(
            lambda: ibsim.has_ended() or "simulator ready" in ibsim.output(), "ibsim", PATIENCE_S
        )
        load_s = time.perf_counter() - start
        if ibsim.has_ended():
            raise support.CommandFailed(str(ibsim.wait()))
        yield Ibsim(ibsim.pid, load_s, {**env, "LD_PRELOAD": preload})
