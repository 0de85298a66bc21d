"""Run a stock perftest program between two nodes and read its report."""

from dataclasses import dataclass

from .fabric import Fabric
from .network import free_port
from .process import CommandFailed, Result, Word


@dataclass(frozen=True)
class Row:
    """The report for one message size. perftest's MB is 2^20 bytes."""

    size: int
    iterations: int
    median_latency_us: float = 0.0
    mib_per_s: float = 0.0
    million_messages_per_s: float = 0.0
    mean_latency_us: float = 0.0


def parse_report(result: Result) -> list[Row]:
    _, _, table = result.stdout.partition("#bytes")
    heading, *lines = table.split("\n")
    rows = []
    for fields in map(str.split, lines):
        if not fields or not fields[0].isdigit():
            continue
        size, iterations = int(fields[0]), int(fields[1])
        if "t_typical" in heading:
            median, mean = float(fields[4]), float(fields[5])
            rows.append(Row(size, iterations, median_latency_us=median, mean_latency_us=mean))
        else:
            bandwidth, rate = float(fields[3]), float(fields[4])
            rows.append(Row(size, iterations, mib_per_s=bandwidth, million_messages_per_s=rate))
    if not rows:
        raise CommandFailed(f"perftest reported no figures:\n{result}")
    return rows


def run_perftest(
    fabric: Fabric,
    *command: Word,
    nodes: tuple[str | None, str | None] = ("a", "b"),
    prefixes: tuple[list[Word], list[Word]] = ([], []),
) -> list[Row]:
    """The client's report. The prefixes go before the server's and the client's command."""
    port = free_port()
    gid: list[Word] = [] if fabric.gid_index is None else ["-x", fabric.gid_index]
    common = [*command, *gid, "-F", "-p", port]
    server, client = [*prefixes[0], *common], [*prefixes[1], *common, "127.0.0.1"]
    _, result = fabric.run_pair(server, client, port, nodes)
    return parse_report(result)
