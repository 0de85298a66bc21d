"""The packet path beside the direct path: alone, under a rule that seldom fires, and captured."""

import os
import time
from collections.abc import Iterator

import support

from ..figures import Figure, Peer, Target
from ..sampling import Sampler
from ..tools import DEFAULT_MODE, MIB, perftest

LATENCY_ITERATIONS = 3_000
BANDWIDTH_ITERATIONS = 2_000
CAPTURED_ITERATIONS = 200
RATE_ITERATIONS = 100_000
WRITE_BYTES = 256 * 1024  # as the service writes a capture

DIRECT, CAPTURE, FILE = "the direct path", "--capture", "writing the file, and no more"
RULE = "drop rate=0.01%"
SETTINGS: dict[str, list[str]] = {
    DIRECT: [],
    "--path packet": ["--path", "packet"],
    RULE: ["--fault", RULE, "--seed", "1"],
    CAPTURE: [CAPTURE],
}
LATENCIES = ("ib_write_lat", "ib_send_lat")
BANDWIDTH, RATE = "ib_write_bw", "ib_send_bw"


def _file_mib_per_s(path: str) -> float:
    block = bytes(WRITE_BYTES)
    with open(path, "wb", buffering=0) as file:
        start = time.monotonic()
        for _ in range(CAPTURED_ITERATIONS * MIB // WRITE_BYTES):
            file.write(block)
        seconds = time.monotonic() - start
    os.unlink(path)
    return CAPTURED_ITERATIONS / seconds


def _measure() -> dict[tuple[str, str], float]:
    path = str(support.scratch_dir() / "packets.pcap")
    values = {(BANDWIDTH, FILE): _file_mib_per_s(path)}
    for setting, given in SETTINGS.items():
        options = [*given, path] if setting == CAPTURE else given
        for program in LATENCIES:
            row = perftest(DEFAULT_MODE, program, "-n", LATENCY_ITERATIONS, options=options)
            values[program, setting] = row.median_latency_us
        count = CAPTURED_ITERATIONS if setting == CAPTURE else BANDWIDTH_ITERATIONS
        row = perftest(DEFAULT_MODE, BANDWIDTH, "-s", MIB, "-n", count, options=options)
        values[BANDWIDTH, setting] = row.mib_per_s
        row = perftest(DEFAULT_MODE, RATE, "-s", 8, "-n", RATE_ITERATIONS, options=options)
        values[RATE, setting] = row.million_messages_per_s
    os.unlink(path)
    return values


def beside_direct(sampler: Sampler) -> Iterator[Figure]:
    values = sampler.medians(_measure)
    at_most, at_least = Target("<=", 3), Target(">=", 0.6)

    def figure(name: str, key: tuple[str, str], unit: str, target: Target, peer: str) -> Figure:
        beside = Peer(peer, values[key[0], peer])
        return Figure(f"{key[1]}: {key[0]}, {name}", values[key], unit, beside, target)

    for setting in list(SETTINGS)[1:]:
        for program in LATENCIES:
            yield figure("2 bytes", (program, setting), "us", at_most, DIRECT)
        yield figure("1 MiB", (BANDWIDTH, setting), "MiB/s", at_least, DIRECT)
        yield figure("8 bytes", (RATE, setting), "M/s", at_least, DIRECT)
    yield figure("1 MiB, beside its file", (BANDWIDTH, CAPTURE), "MiB/s", at_least, FILE)
