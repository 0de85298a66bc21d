"""The measuring programs, run with one process on each of two cores."""

import csv
import math
import os
from dataclasses import dataclass
from pathlib import Path

import support
from support.perftest import Row, run_perftest
from support.process import Environment, Word, run_pair

MIB = 2**20
PERFTEST_ATTEMPTS = 5

DEFAULT_MODE = "default"
SHARED_MODE = "--share-memory"
MODES: dict[str, list[str]] = {DEFAULT_MODE: [], SHARED_MODE: ["--share-memory"]}

UCX_TCP = "UCX, TCP"
UCX_SHARED = "UCX, shared memory"
UCX_TRANSPORTS: dict[str, Environment] = {
    UCX_TCP: {"UCX_TLS": "tcp", "UCX_NET_DEVICES": "lo"},
    UCX_SHARED: {"UCX_TLS": "posix,cma,self"},
}


def two_cores() -> tuple[int, int]:
    """Two allowed processors, on different physical cores where there are two."""
    first, *others = sorted(os.sched_getaffinity(0))

    def siblings(cpu: int) -> str:
        path = Path(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list")
        return path.read_text() if path.exists() else str(cpu)

    return first, next((cpu for cpu in others if siblings(cpu) != siblings(first)), others[0])


def pinning() -> tuple[list[Word], list[Word]]:
    """What goes before the server's and the client's command."""
    server, client = two_cores()
    return ["taskset", "-c", server], ["taskset", "-c", client]


def bench_program(name: str) -> Path:
    return support.program(name, folder="bench/programs")


def named_values(result: support.Result) -> dict[str, float]:
    """The lines "NAME VALUE" that our own programs print."""
    lines = result.check().stdout.splitlines()
    return {name: float(value) for name, value in map(str.split, lines)}


def perftest(mode: str, *command: Word) -> Row:
    with support.Fabric(*MODES[mode]) as fabric:
        # perftest reports 0 or infinity when other work disturbs its timing of the clock.
        for _ in range(PERFTEST_ATTEMPTS):
            row = run_perftest(fabric, *command, prefixes=pinning())[0]
            if 0 < row.median_latency_us + row.million_messages_per_s < math.inf:
                return row
    raise support.CommandFailed(f"{command[0]} could not time the clock; try a quieter machine")


@dataclass(frozen=True)
class UcxReport:
    """Like perftest, ucx_perftest halves a round trip, and its MB is 2^20 bytes."""

    median_latency_us: float
    mib_per_s: float
    million_messages_per_s: float


def ucx_perftest(transport: str, test: str, size: int, iterations: int) -> UcxReport:
    port = support.free_port()
    server_pin, client_pin = pinning()
    command: list[Word] = ["ucx_perftest", "-p", port]
    arguments: list[Word] = ["-t", test, "-s", size, "-n", iterations, "-w", iterations // 10]
    _, client = run_pair(
        [*server_pin, *command],
        [*client_pin, *command, "127.0.0.1", *arguments, "-f", "-v"],
        lambda: support.is_listening(port),
        env=UCX_TRANSPORTS[transport],
    )
    # UCX writes its warnings among the results.
    *_, row = csv.reader(line for line in client.stdout.splitlines() if line.count(",") == 7)
    _, median_latency, _, _, _, overall_bandwidth, _, overall_rate = map(float, row)
    return UcxReport(median_latency, overall_bandwidth, overall_rate / 1e6)
