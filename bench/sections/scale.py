"""The cost of an operation among many queue pairs and regions, beside its cost with one; and
what other programs cost it."""

from collections.abc import Iterator
from functools import partial

import support

from ..figures import Figure, Peer, Target
from ..sampling import Sampler
from ..tools import MODES, bench_program, named_values, pinning

QUEUE_PAIRS = 10_000
REGIONS = 100_000
TIMEOUT_S = 300
HALTS = {"stop_ms": "stopped", "sleep_ms": "asleep in a handler", "spin_ms": "spinning in one"}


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


def _isolation(*words: str | int) -> dict[str, float]:
    return named_values(support.run_private(bench_program("isolation"), *words, timeout=TIMEOUT_S))


def isolation(sampler: Sampler) -> Iterator[Figure]:
    waits = sampler.medians(partial(_isolation, "halts"))
    for key, halt in HALTS.items():
        name = f"an atomic's longest wait for a poster that is {halt}"
        yield Figure(name, waits[key], "ms", None, Target("<=", 50))
    longest = sampler.medians(partial(_isolation, "retry"))["command_ms"]
    yield Figure(
        "the longest command during a retry of 1 GiB", longest, "ms", None, Target("<=", 5)
    )
    costs = sampler.medians(
        lambda: {f"{count}": _isolation("peers", count)["write_ns"] for count in (10, 1000)}
    )
    few = Peer("10 peers", costs["10"])
    yield Figure("a write to each of 1,000 peers in turn", costs["1000"], "ns", few)
