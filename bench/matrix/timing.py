"""The microseconds that a cell's operation takes, on a fabric and for its peer."""

import contextlib
import re
from collections.abc import Iterator
from dataclasses import dataclass

import support
from support.datagrams import libfabric_settings
from support.middleware import describe_node, run_ucx_perftest, ucx_settings
from support.mpi import OVER_UCX, mpirun
from support.process import Environment, Word, run_pair
from support.wire import LoopbackFabric

from ..tools import UCX_TCP, UCX_TRANSPORTS, bench_program, pinning, ucx_arguments
from .cells import AXES, OWN_PROGRAMS_TIME, QUEUE_PAIRS, SIZES, Cell

# The stock programs take a count, where ours run for a time.
ITERATIONS = {"8B": 2000, "1KiB": 2000, "16KiB": 1000, "1MiB": 100}
STREAM_WINDOW = 32  # as in programs/rounds.h
UCX_TESTS = {
    "write": {"latency": "ucp_put_lat", "stream": "ucp_put_bw"},
    "read": {"latency": "ucp_get", "stream": "ucp_get"},
    "atomic": {"latency": "ucp_fadd", "stream": "ucp_fadd"},
}
# A cache would answer every registration but the first.
NO_REGISTRATION_CACHE = {"UCX_IB_REG_METHODS": "direct", "FI_MR_CACHE_MAX_COUNT": "0"}


@dataclass(frozen=True)
class Ends:
    """What goes before the server's and the client's command, and how they reach each other."""

    server: list[Word]
    client: list[Word]
    address: str
    env: Environment
    message_provider: str  # libfabric's
    datagram_provider: str


def _settings(fabric: support.Fabric, node: str, adapter: str) -> Environment:
    if adapter == "usnic":
        return libfabric_settings()
    settings = ucx_settings(fabric, node)
    if adapter == "mlx5":
        settings["UCX_TLS"] = "rc_mlx5,ud_mlx5"
    # libfabric's datagrams would take the link-local GID, which no wire carries.
    listed = fabric.run("ibv_devinfo", "-v", node=node).check().stdout
    gid_index, *_ = re.findall(r"GID\[ *(\d+)\]:\s*::ffff:\S+, RoCE v2", listed)
    return settings | {"FI_VERBS_GID_IDX": gid_index}


@contextlib.contextmanager
def fabric_ends(adapter: str, path: str, memory: str) -> Iterator[Ends]:
    options = ["--adapter", adapter]
    options += ["--share-memory"] if memory == "shared" else []
    options += support.PACKET_PATH if path == "packet" else []
    with contextlib.ExitStack() as stack:
        near: support.Fabric
        far: support.Fabric
        if path == "wire":
            near, far = (stack.enter_context(LoopbackFabric(*options)) for _ in range(2))
            nodes = "default", "default"
        else:
            near = far = stack.enter_context(support.Fabric(*options))
            nodes = "a", "b"
        server_pin, client_pin = pinning()
        yield Ends(
            near.command(*server_pin, node=nodes[0]),
            far.command(*client_pin, node=nodes[1]),
            describe_node(near, nodes[0])["address"],
            _settings(near, nodes[0], adapter),
            "verbs",
            "usnic" if adapter == "usnic" else "verbs",
        )


def _reported_us(result: support.Result) -> float:
    """UCX writes its warnings among the results."""
    (line,) = (line for line in result.stdout.splitlines() if line.startswith("us "))
    return float(line.split()[1])


def _own_program(cell: Cell, ends: Ends) -> float:
    name, way = {
        "ucx": ("ucx_speed", "tag"),
        "libfabric": ("libfabric_speed", f"{ends.message_provider}@{ends.address}"),
    }.get(cell.interface, ("verbs_speed", cell.interface))
    program, port = bench_program(name), support.free_port()
    work: list[Word] = [port, way, cell.operation, SIZES[cell.size], cell.load]
    work += [cell.waiting, QUEUE_PAIRS[cell.queue_pairs]]
    _, client = run_pair(
        [*ends.server, program, "server", *work],
        [*ends.client, program, "client", *work],
        lambda: support.is_listening(port),
        env={**ends.env, **(NO_REGISTRATION_CACHE if cell.operation == "register" else {})},
    )
    return _reported_us(client)


def _ucx_perftest(cell: Cell, ends: Ends) -> float:
    test = UCX_TESTS[cell.operation][cell.load]
    arguments = ucx_arguments(test, SIZES[cell.size], ITERATIONS[cell.size])
    arguments += ["-O", STREAM_WINDOW if cell.load == "stream" else 1]
    report = run_ucx_perftest((ends.server, ends.client), *arguments, env=ends.env)
    return 1 / report.million_messages_per_s


def _fi_pingpong(cell: Cell, ends: Ends) -> float:
    port = support.free_port()
    command: list[Word] = ["fi_pingpong", "-p", ends.datagram_provider, "-e", "dgram"]
    command += ["-S", SIZES[cell.size], "-I", ITERATIONS[cell.size]]
    _, client = run_pair(
        [*ends.server, *command, "-B", port],
        [*ends.client, *command, "-P", port, ends.address],
        lambda: support.is_listening(port),
        env=ends.env,
    )
    *_, us_per_transfer, _ = client.stdout.split()
    return float(us_per_transfer)


def _mpi(cell: Cell, ends: Ends) -> float:
    rank: list[Word] = [bench_program("mpi_speed"), cell.operation, SIZES[cell.size], cell.load]
    ranks: list[Word] = ["-np", 1, *ends.client, *rank, ":", "-np", 1, *ends.server, *rank]
    return _reported_us(support.run(*mpirun(OVER_UCX), *ranks, env=ends.env).check())


def time_between(cell: Cell, ends: Ends) -> float:
    measures = {"mpi": _mpi}
    if cell.operation not in OWN_PROGRAMS_TIME:
        measures |= {"ucx": _ucx_perftest, "libfabric": _fi_pingpong}
    return measures.get(cell.interface, _own_program)(cell, ends)


def peer_of(cell: Cell) -> tuple[str, Cell]:
    """The name and the work of the cell's peer, which many cells share."""
    work = cell._replace(**{x: AXES[x][0] for x in ("adapter", "path", "memory", "queue_pairs")})
    if cell.operation == "register":
        return "mlock", work._replace(interface="kernel")
    if cell.interface == "libfabric":
        return f"libfabric, {'udp' if cell.operation == 'datagram' else 'tcp'}", work
    if cell.interface == "mpi":
        return "MPI, TCP", work
    if cell.operation != "connect":
        # Over TCP a one-sided test would time how seldom its passive side makes progress.
        return UCX_TCP, work._replace(interface="ucx", operation="send")
    if cell.interface == "ucx":
        return UCX_TCP, work
    return "TCP", work._replace(interface="kernel")


def time_peer(work: Cell) -> float:
    return time_between(work, Ends(*pinning(), "127.0.0.1", UCX_TRANSPORTS[UCX_TCP], "tcp", "udp"))
