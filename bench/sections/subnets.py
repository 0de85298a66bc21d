"""Fabrics that fill the LID space, and what switches cost the direct path."""

import time
from collections.abc import Iterator
from pathlib import Path

from support.network import free_port
from support.perftest import Row, parse_report
from support.process import Word
from support.subnet import DEFAULT_MANAGER, Subnet

from ..figures import Figure, Peer, Target
from ..ibsim import dumped, peak_mb, saved, unmanaged
from ..sampling import Sampler
from ..tools import pinning, timed_row

# Their nodes need a quarter of the 49,151 unicast LIDs, and all but 109.
QUARTER, FULL = "fat-tree:62,3,11", "fat-tree:62,3,47"
NODES = {QUARTER: 12_214, FULL: 49_042}
LATENCY_ITERATIONS = 20_000
BACK_TO_BACK = 'Hca 1 "host-0"\n[1] "host-15"[1]\n\nHca 1 "host-15"\n[1] "host-0"[1]\n'


def _load(file: Path) -> dict[str, float]:
    start = time.perf_counter()
    with unmanaged(file) as fabric:
        load_s = time.perf_counter() - start
        return {"load": load_s, "memory": peak_mb(fabric.query("status")["pid"])}


def lid_space(sampler: Sampler) -> Iterator[Figure]:
    files = {shape: dumped(shape) for shape in NODES}
    values = sampler.medians(
        lambda: {
            (shape, key): value / NODES[shape] * 1e6
            for shape, file in files.items()
            for key, value in _load(file).items()
        }
    )
    for key, name, unit in [("load", "loading", "us"), ("memory", "peak memory", "bytes")]:
        peer = Peer(f"among {NODES[QUARTER]:,}", values[QUARTER, key])
        title = f"{name}, for each of {NODES[FULL]:,} nodes"
        yield Figure(title, values[FULL, key], unit, peer, Target("<=", 1.25))


def _write_latency_us(subnet: Subnet) -> float:
    server_pin, client_pin = pinning()

    def attempt() -> Row:
        port = free_port()
        command: list[Word] = ["ib_write_lat", "-F", "-n", LATENCY_ITERATIONS, "-p", port]
        server, client = [*server_pin, *command], [*client_pin, *command, "127.0.0.1"]
        return parse_report(subnet.run_pair(server, client, port, ("host-0", "host-15"))[1])[0]

    return timed_row(attempt).median_latency_us


def switches(sampler: Sampler) -> Iterator[Figure]:
    with (
        Subnet("fat-tree:4,3") as tree,
        Subnet(saved(BACK_TO_BACK)) as cable,
        Subnet("fat-tree:4,3", DEFAULT_MANAGER, "--link-layer", "opa") as omni_path,
    ):
        subnets = {"five": tree, "none": cable, "opa": omni_path}
        values = sampler.medians(
            lambda: {name: _write_latency_us(subnet) for name, subnet in subnets.items()}
        )
    peer = Peer("no switch", values["none"])
    yield Figure("ib_write_lat across five switches", values["five"], "us", peer, Target("<=", 1.1))
    peer = Peer("InfiniBand", values["five"])
    yield Figure("ib_write_lat on Omni-Path", values["opa"], "us", peer, Target("<=", 1.1))
