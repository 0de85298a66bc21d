"""Stock UCX and Open MPI on the fabric, beside the same programs over TCP."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from operator import attrgetter

import support
from support.middleware import UcxReport

from ..figures import Figure, Peer, Target
from ..matrix.cells import choose
from ..matrix.timing import fabric_ends, peer_of, time_between, time_peer
from ..sampling import Sampler
from ..tools import (
    DEFAULT_MODE,
    MIB,
    MODES,
    SHARED_MODE,
    UCX_TCP,
    bench_program,
    ucx_perftest,
    ucx_perftest_on_fabric,
)
from .transfers import BANDWIDTH_ITERATIONS, LATENCY_ITERATIONS


@dataclass(frozen=True)
class Comparison:
    name: str
    run: tuple[str, int, int]  # the test, its message size and its iterations
    read: Callable[[UcxReport], float]
    unit: str
    targets: dict[str, Target]  # for each mode

    def measure(self) -> dict[str, float]:
        reports = {mode: ucx_perftest_on_fabric(mode, *self.run) for mode in MODES}
        reports[UCX_TCP] = ucx_perftest(UCX_TCP, *self.run)
        return {name: self.read(report) for name, report in reports.items()}


LATENCY_TARGETS = {DEFAULT_MODE: Target("<=", 0.5), SHARED_MODE: Target("<=", 1 / 6)}
COMPARISONS = (
    Comparison(
        "tag_lat, 8 bytes",
        ("tag_lat", 8, LATENCY_ITERATIONS),
        attrgetter("median_latency_us"),
        "us",
        LATENCY_TARGETS,
    ),
    Comparison(
        "tag_bw, 1 MiB",
        ("tag_bw", MIB, BANDWIDTH_ITERATIONS),
        attrgetter("mib_per_s"),
        "MiB/s",
        dict.fromkeys(MODES, Target(">=", 1.5)),
    ),
)


def ucx(sampler: Sampler) -> Iterator[Figure]:
    for comparison in COMPARISONS:
        values = sampler.medians(comparison.measure)
        peer = Peer(UCX_TCP, values[UCX_TCP])
        for mode, target in comparison.targets.items():
            name = f"ucx_perftest {comparison.name}, {mode}"
            yield Figure(name, values[mode], comparison.unit, peer, target)


def mpi(sampler: Sampler) -> Iterator[Figure]:
    """Half the round trip of a short message, which has the targets of UCX's tag_lat."""
    support.require("mpirun", str(bench_program("mpi_speed")))
    (cell,) = choose("send,mpi,8B,latency,rxe,direct,default,poll,1qp")
    peer_name, peer_work = peer_of(cell)

    def measure() -> dict[str, float]:
        values = {peer_name: time_peer(peer_work)}
        for mode, memory in ((DEFAULT_MODE, "default"), (SHARED_MODE, "shared")):
            with fabric_ends(cell.adapter, cell.path, memory) as ends:
                values[mode] = time_between(cell, ends)
        return values

    values = sampler.medians(measure)
    peer = Peer(peer_name, values[peer_name])
    for mode, target in LATENCY_TARGETS.items():
        yield Figure(f"MPI_Send, 8 bytes, {mode}", values[mode], "us", peer, target)
