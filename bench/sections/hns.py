"""The hns adapter, whose doorbells a thread polls, beside the default one."""

import os
from collections.abc import Iterator
from pathlib import Path

import support
from support.network import free_port, is_listening
from support.perftest import Row, run_perftest
from support.process import Word

from ..figures import Figure, Peer, Target
from ..sampling import Sampler
from ..tools import MIB, timed_row, two_cores
from .footprint import idle_ms_per_s

PEER = "default adapter"
ADAPTERS = {"hns": "hns", PEER: "rxe"}
LATENCY_ITERATIONS = 5_000
BANDWIDTH_ITERATIONS = 3_000
# Two programs and the polling thread of each.
CORES_FOR_SPINNING = 4


def _perftest(adapter: str, cores: list[int], *command: Word) -> Row:
    """Both programs may use all the cores, so that a polling thread can take a free one."""
    prefix: list[Word] = ["taskset", "-c", ",".join(map(str, cores))]
    with support.Fabric("--adapter", ADAPTERS[adapter]) as fabric:
        return timed_row(lambda: run_perftest(fabric, *command, prefixes=(prefix, prefix))[0])


def _bandwidth(sampler: Sampler) -> Figure:
    command: list[Word] = ["ib_write_bw", "-s", MIB, "-n", BANDWIDTH_ITERATIONS]
    values = sampler.medians(
        lambda: {name: _perftest(name, [*two_cores()], *command).mib_per_s for name in ADAPTERS}
    )
    peer = Peer(PEER, values[PEER])
    return Figure("ib_write_bw, 1 MiB, 2 cores", values["hns"], "MiB/s", peer, Target(">=", 0.8))


def _latency(sampler: Sampler, cores: list[int]) -> Iterator[Figure]:
    """Both programs spin. A round trip that waits for the scheduler's tick shows in the mean."""

    def measure() -> dict[str, float]:
        command: list[Word] = ["ib_send_lat", "-s", 2, "-n", LATENCY_ITERATIONS]
        rows = {name: _perftest(name, cores, *command) for name in ADAPTERS}
        medians = {name: row.median_latency_us for name, row in rows.items()}
        return {**medians, "mean": rows["hns"].mean_latency_us}

    values = sampler.medians(measure)
    name = f"ib_send_lat, 2 bytes, {len(cores)} cores"
    yield Figure(name, values["hns"], "us", Peer(PEER, values[PEER]))
    round_trips = 1e6 / (2 * values["mean"])
    yield Figure(f"{name}, progress", round_trips, "trips/s", target=Target(">=", 1000))


def _idle() -> dict[str, float]:
    """A server that has made its queue pair and waits for a client, and the service."""
    port = free_port()
    with (
        support.Fabric("--adapter", "hns") as fabric,
        fabric.start("ibv_rc_pingpong", "-g", 1, "-p", port) as holder,
    ):
        holder.wait_for(lambda: is_listening(port), "its port")
        children = Path(f"/proc/{holder.pid}/task/{holder.pid}/children").read_text().split()
        pids = [holder.pid, *children, fabric.query("status")["pid"]]
        return {"percent": idle_ms_per_s(*{Path("/proc", str(pid)) for pid in pids}) / 10}


def figures(sampler: Sampler) -> Iterator[Figure]:
    yield _bandwidth(sampler)
    yield from _latency(sampler, [*two_cores()])
    allowed = sorted(os.sched_getaffinity(0))
    if len(allowed) >= CORES_FOR_SPINNING:
        yield from _latency(sampler, allowed[:CORES_FOR_SPINNING])
    idle = sampler.medians(_idle)["percent"]
    yield Figure("an idle device with a queue pair", idle, "% of a core", target=Target("<", 1))
