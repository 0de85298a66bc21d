"""The cost of an operation among many queue pairs and regions, beside its cost with one."""

from collections.abc import Iterator
from functools import partial

import support

from ..figures import Figure, Peer, Target
from ..sampling import Sampler
from ..tools import MODES, bench_program, named_values, pinning

QUEUE_PAIRS = 10_000
REGIONS = 100_000
TIMEOUT_S = 300


def _write_costs(mode: str, queue_pairs: int, regions: int) -> dict[str, float]:
    command = [*pinning()[1], bench_program("write_cost"), queue_pairs, regions]
    return named_values(support.run_private(*command, options=MODES[mode], timeout=TIMEOUT_S))


def _measure(mode: str) -> dict[str, float]:
    alone = _write_costs(mode, 1, 1)["same_ns"]
    return {"alone_ns": alone, **_write_costs(mode, QUEUE_PAIRS, REGIONS)}


def operation_cost(sampler: Sampler) -> Iterator[Figure]:
    crowd = f"{QUEUE_PAIRS:,} QPs and {REGIONS:,} regions"
    for mode in MODES:
        costs = sampler.medians(partial(_measure, mode))
        alone = Peer("one of each", costs["alone_ns"])
        target = Target("<=", 1.2)
        yield Figure(f"a write among {crowd}, {mode}", costs["same_ns"], "ns", alone, target)
        yield Figure(f"a write to each of them in turn, {mode}", costs["cycling_ns"], "ns", alone)
