"""libfabric's usnic provider on the fabric, beside its udp provider on loopback."""

from collections.abc import Iterator

import support
from support.datagrams import introduce, libfabric_settings
from support.process import Process, Word

from ..figures import Figure, Peer, Target
from ..sampling import Sampler
from ..tools import bench_program, pinning

FIGURES = {"latency": ("us", Target("<=", 2)), "rate": ("M/s", None)}


def _exchange(prefixes: tuple[list[Word], list[Word]], *provider: str) -> dict[str, float]:
    program, env = bench_program("datagram_speed"), libfabric_settings()
    with (
        Process(*prefixes[0], program, "pong", *provider, env=env) as pong,
        Process(*prefixes[1], program, "ping", *provider, env=env) as ping,
    ):
        introduce(pong, ping)
        _, *lines = ping.wait().check().stdout.splitlines()
        pong.wait().check()
    return {f"{provider[0]} {name}": float(value) for name, value in map(str.split, lines)}


def _measure() -> dict[str, float]:
    server, client = pinning()
    with support.Fabric("--adapter", "usnic") as fabric:
        prefixes = fabric.command(*server, node="a"), fabric.command(*client, node="b")
        values = _exchange(prefixes, "usnic")
    return values | _exchange((server, client), "udp", "127.0.0.1")


def beside_udp(sampler: Sampler) -> Iterator[Figure]:
    values = sampler.medians(_measure)
    for name, (unit, target) in FIGURES.items():
        peer = Peer("libfabric, udp", values[f"udp {name}"])
        yield Figure(f"usNIC {name}, 64 bytes", values[f"usnic {name}"], unit, peer, target)
