"""The cost of a connection through rdma_cm among many, beside its cost among few."""

from collections.abc import Iterator

import support
from support.rdma_cm import run_cmtime

from ..figures import Figure, Peer, Target
from ..sampling import Sampler

FEW = 1_000
MANY = 10_000


def _cost_us(connections: int) -> float:
    with support.Fabric() as fabric:
        return sum(run_cmtime(fabric, connections).values())


def connection_cost(sampler: Sampler) -> Iterator[Figure]:
    costs = sampler.medians(lambda: {count: _cost_us(count) for count in (FEW, MANY)})
    few = Peer(f"each of {FEW:,}", costs[FEW])
    yield Figure(f"cmtime, each of {MANY:,} connections", costs[MANY], "us", few, Target("<=", 1.5))
