"""Stock perftest between two fabrics on a loopback wire, beside plain TCP and UDP."""

import json
from collections.abc import Iterator, Sequence

import support
from support.network import free_port, is_listening
from support.peers import meet
from support.perftest import Row, parse_report
from support.process import Word, run_pair
from support.wire import LoopbackFabric, loopback_address

from ..figures import Figure, Peer, Target
from ..sampling import Sampler
from ..tools import (
    MIB,
    UCX_TCP,
    bench_program,
    named_values,
    pinning,
    timed_row,
    two_cores,
    ucx_perftest,
)

LATENCY_ITERATIONS = 5_000
BANDWIDTH_ITERATIONS = 20_000
LOSS = ("--fault", "drop rate=0.01", "--seed", "1")


def _perftest(*command: Word, client_options: Sequence[Word] = ()) -> Row:
    """A rule of one fabric meets the packets of both directions."""
    server_pin, client_pin = pinning()
    with (
        LoopbackFabric(prefix=server_pin) as server,
        LoopbackFabric(*client_options, prefix=client_pin) as client,
    ):
        words = [*command, "-F", "-m", 4096]
        return timed_row(lambda: parse_report(meet(server, client, words, "-x")[1])[0])


def _iperf3_mib_per_s() -> float:
    server_pin, client_pin = pinning()
    address, port = loopback_address(), free_port()
    _, result = run_pair(
        [*server_pin, "iperf3", "--server", "--one-off", "--bind", address, "--port", port],
        [*client_pin, "iperf3", "--client", address, "--port", port, "--time", 1, "--json"],
        lambda: is_listening(port),
    )
    return float(json.loads(result.stdout)["end"]["sum_received"]["bits_per_second"]) / 8 / MIB


def wire(sampler: Sampler) -> Iterator[Figure]:
    def measure() -> dict[str, float]:
        pingpong = support.run(bench_program("udp_pingpong"), LATENCY_ITERATIONS, *two_cores())
        bare = support.run(bench_program("bare_wire"), BANDWIDTH_ITERATIONS, *two_cores())
        dialogue = support.run(bench_program("bare_dialogue"), LATENCY_ITERATIONS, *two_cores())
        writes: list[Word] = ["ib_write_bw", "-n", BANDWIDTH_ITERATIONS]
        return {
            "udp": named_values(pingpong)["latency_us"],
            "latency": _perftest("ib_write_lat", "-n", LATENCY_ITERATIONS).median_latency_us,
            "ucx": ucx_perftest(UCX_TCP, "tag_lat", 8, LATENCY_ITERATIONS).median_latency_us,
            "send": _perftest("ib_send_lat", "-s", 8, "-n", LATENCY_ITERATIONS).median_latency_us,
            "bare send": named_values(dialogue)["latency_us"],
            "bare": named_values(bare)["mib_per_s"],
            "tcp": _iperf3_mib_per_s(),
            "bandwidth": _perftest(*writes).mib_per_s,
            "lossy": _perftest(*writes, "-u", 10, client_options=LOSS).mib_per_s,
        }

    values = sampler.medians(measure)
    udp = Peer("UDP ping-pong", values["udp"])
    tcp = Peer("iperf3, TCP", values["tcp"])
    lossless = Peer("without loss", values["bandwidth"])
    ucx = Peer(UCX_TCP, values["ucx"])
    yield Figure("ib_send_lat, 8 bytes", values["send"], "us", ucx, Target("<=", 1.5))
    yield Figure("A send's system calls alone", values["bare send"], "us", ucx)
    yield Figure("ib_write_lat, 2 bytes", values["latency"], "us", udp, Target("<=", 2.5))
    yield Figure("ib_write_bw, 64 KiB", values["bandwidth"], "MiB/s", tcp, Target(">=", 1))
    yield Figure("Its system calls alone", values["bare"], "MiB/s", tcp)
    yield Figure("ib_write_bw, 1% loss", values["lossy"], "MiB/s", lossless, Target(">=", 0.2))
