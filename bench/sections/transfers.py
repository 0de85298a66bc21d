"""Stock perftest in both memory modes, beside ucx_perftest."""

from collections.abc import Callable, Iterator

import support

from ..figures import Figure, Peer, Target
from ..sampling import Sampler
from ..tools import (
    DEFAULT_MODE,
    MIB,
    MODES,
    SHARED_MODE,
    UCX_SHARED,
    UCX_TCP,
    UCX_TRANSPORTS,
    bench_program,
    named_values,
    perftest,
    pinning,
    two_cores,
    ucx_perftest,
)

LATENCY_ITERATIONS = 20_000
BANDWIDTH_ITERATIONS = 5_000
RATE_ITERATIONS = 500_000
CHECKED_ITERATIONS = 2_000_000
LIST_WRITES = 32

RATES = {
    f"{program}, 8 bytes, {mode}": (program, mode)
    for program in ("ib_write_bw", "ib_send_bw")
    for mode in MODES
}
SMALL_MESSAGE_PEERS = {DEFAULT_MODE: UCX_TCP, SHARED_MODE: UCX_SHARED}
WRITE_LATENCY_TARGETS = {DEFAULT_MODE: Target("<=", 1 / 3), SHARED_MODE: Target("<=", 1.5)}
RATE_TARGETS = {("ib_write_bw", SHARED_MODE): Target(">=", 2)}
WRITE_BANDWIDTH_TARGETS = {DEFAULT_MODE: Target(">=", 0.8), SHARED_MODE: Target(">=", 2.5)}


def _bare_post_us() -> float:
    result = support.run_private(*pinning()[1], bench_program("bare_post"))
    return named_values(result)["post_ns"] / 1e3


def _bare_write_us() -> float:
    line = named_values(support.run(bench_program("machine_limits"), *two_cores()))
    return _bare_post_us() + line["cache_line_us"]


def _latencies(
    sampler: Sampler,
    sizes: dict[str, int],
    targets: dict[str, Target],
    limits: dict[str, Callable[[], float]],
) -> Iterator[Figure]:
    names = {
        f"{program}, {size} bytes, {mode}": (program, size, mode)
        for program, size in sizes.items()
        for mode in MODES
    }

    def measure() -> dict[str, float]:
        values = {
            peer: ucx_perftest(peer, "tag_lat", 8, LATENCY_ITERATIONS).median_latency_us
            for peer in UCX_TRANSPORTS
        }
        for name, (program, size, mode) in names.items():
            # The atomic tests take no size.
            sizing = [] if "atomic" in program else ["-s", str(size)]
            row = perftest(mode, program, *sizing, "-n", LATENCY_ITERATIONS)
            values[name] = row.median_latency_us
        return values | {name: limit() for name, limit in limits.items()}

    values = sampler.medians(measure)
    for name, (_, _, mode) in names.items():
        peer = Peer(SMALL_MESSAGE_PEERS[mode], values[SMALL_MESSAGE_PEERS[mode]])
        yield Figure(name, values[name], "us", peer, targets.get(mode))
    for name in limits:
        yield Figure(name, values[name], "us", Peer(UCX_SHARED, values[UCX_SHARED]))


def write_latency(sampler: Sampler) -> Iterator[Figure]:
    limits = {"the provider's post and a cache line's trip, and no more": _bare_write_us}
    return _latencies(sampler, {"ib_write_lat": 2}, WRITE_LATENCY_TARGETS, limits)


def other_latencies(sampler: Sampler) -> Iterator[Figure]:
    """A read or an atomic is timed there and back; a send and the peers are timed one way."""
    return _latencies(sampler, {"ib_send_lat": 2, "ib_read_lat": 2, "ib_atomic_lat": 8}, {}, {})


def write_bandwidth(sampler: Sampler) -> Iterator[Figure]:
    def measure() -> dict[str, float]:
        values = {
            peer: ucx_perftest(peer, "tag_bw", MIB, BANDWIDTH_ITERATIONS).mib_per_s
            for peer in UCX_TRANSPORTS
        }
        for mode in MODES:
            row = perftest(mode, "ib_write_bw", "-s", MIB, "-n", BANDWIDTH_ITERATIONS)
            values[mode] = row.mib_per_s
        return values

    values = sampler.medians(measure)
    shared, tcp = (Peer(name, values[name]) for name in (UCX_SHARED, UCX_TCP))
    for mode, target in WRITE_BANDWIDTH_TARGETS.items():
        yield Figure(f"ib_write_bw, 1 MiB, {mode}", values[mode], "MiB/s", shared, target)
    yield Figure(f"ib_write_bw, 1 MiB, {DEFAULT_MODE}", values[DEFAULT_MODE], "MiB/s", tcp)


def message_rate(sampler: Sampler) -> Iterator[Figure]:
    limit = "the provider's post, and no more"

    def measure() -> dict[str, float]:
        values = {
            peer: ucx_perftest(peer, "tag_bw", 8, RATE_ITERATIONS).million_messages_per_s
            for peer in UCX_TRANSPORTS
        }
        for name, (program, mode) in RATES.items():
            row = perftest(mode, program, "-s", 8, "-n", RATE_ITERATIONS)
            values[name] = row.million_messages_per_s
        return values | {limit: 1 / _bare_post_us()}

    values = sampler.medians(measure)
    for name, (program, mode) in RATES.items():
        peer = Peer(SMALL_MESSAGE_PEERS[mode], values[SMALL_MESSAGE_PEERS[mode]])
        yield Figure(name, values[name], "M/s", peer, RATE_TARGETS.get((program, mode)))
    yield Figure(limit, values[limit], "M/s", Peer(UCX_SHARED, values[UCX_SHARED]))


def list_rate(sampler: Sampler) -> Iterator[Figure]:
    """The writes of a list share one system call."""

    def rate(writes: int) -> float:
        options = ["-s", 8, "-n", RATE_ITERATIONS, "-l", writes, "--noPeak"]
        return perftest(DEFAULT_MODE, "ib_write_bw", *map(str, options)).million_messages_per_s

    def measure() -> dict[str, float]:
        bare = named_values(support.run(*pinning()[1], bench_program("bare_list")))
        return {"lists": rate(LIST_WRITES), "single": rate(1), "limit": bare["million_per_s"]}

    values = sampler.medians(measure)
    name, peer = f"ib_write_bw, 8 bytes, lists of {LIST_WRITES}", Peer("single", values["single"])
    yield Figure(name, values["lists"], "M/s", peer, Target(">=", 2.5))
    yield Figure("their system call, and no more", values["limit"], "M/s", peer)


def checked_rate(sampler: Sampler) -> Iterator[Figure]:
    """The same rates under --check."""
    both: list[list[str]] = [[], ["--check"]]

    def measure() -> dict[str, float]:
        return {
            ", ".join([name, *options]): perftest(
                mode, program, "-s", 8, "-n", CHECKED_ITERATIONS, options=options
            ).million_messages_per_s
            for name, (program, mode) in RATES.items()
            for options in both
        }

    values = sampler.medians(measure)
    for name in RATES:
        checked, peer = f"{name}, --check", Peer("without --check", values[name])
        yield Figure(checked, values[checked], "M/s", peer, Target(">=", 0.5))
