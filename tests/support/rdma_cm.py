"""Run servers and clients that meet through rdma_cm, which the host's TCP tables do not show."""

import contextlib
import json
from collections.abc import Callable, Iterator, Sequence

from .fabric import Fabric
from .middleware import describe_node
from .process import TIMEOUT_S, CommandFailed, Process, Result, StockRace, Word, run_pair

RPING_RACE = StockRace(
    "an old rping closed its event channel under its own event thread",
    r"rdma_get_cm_event: Bad file descriptor\n\Z",
)


def node_address(fabric: Fabric, node: str) -> str:
    return str(describe_node(fabric, node)["address"])


def has_listener(fabric: Fabric, node: str | None) -> bool:
    listed = fabric.run("rdma", "-j", "res", "show", "cm_id", node=node).check().stdout
    return any(found["state"] == "LISTEN" for found in json.loads(listed))


def run_cm_pair(
    fabric: Fabric,
    server: Sequence[Word],
    client: Sequence[Word],
    nodes: tuple[str | None, str | None] = ("a", "b"),
) -> tuple[Result, Result]:
    """Run a server, then its client once it listens. Both must succeed."""
    return run_pair(
        fabric.command(*server, node=nodes[0]),
        fabric.command(*client, node=nodes[1]),
        lambda: has_listener(fabric, nodes[0]),
    )


def run_rping_pair(
    server: Sequence[Word],
    client: Sequence[Word],
    is_ready: Callable[[], object],
    count: int,
    timeout: float = TIMEOUT_S,
) -> None:
    """Run two rping command lines. Every ping must come back, with the right data."""
    common: list[Word] = ["-V", "-C", count]
    sides: list[list[Word]] = [[*server, *common, "-s"], [*client, *common, "-c", "-v"]]
    _, result = run_pair(sides[0], sides[1], is_ready, timeout=timeout, allowing=RPING_RACE)
    if result.stdout.count("ping data") != count:
        raise CommandFailed(f"there were not {count} pings:\n{result}")


def rping(
    fabric: Fabric,
    *options: Word,
    count: int = 3,
    nodes: tuple[str | None, str | None] = ("a", "b"),
    address: str | None = None,
    bound: str | None = None,
    program: Word = "rping",
) -> None:
    """The client calls `address`, by default the server's. The server binds that, or `bound`."""
    address = address or node_address(fabric, nodes[0] or "default")
    run_rping_pair(
        fabric.command(program, *options, "-a", bound or address, node=nodes[0]),
        fabric.command(program, *options, "-a", address, node=nodes[1]),
        lambda: has_listener(fabric, nodes[0]),
        count,
    )


@contextlib.contextmanager
def serving(fabric: Fabric, *server: Word, node: str) -> Iterator[Process]:
    """A server that never ends by itself listens throughout the block."""
    with fabric.start(*server, node=node) as process:
        process.wait_for(lambda: has_listener(fabric, node), "the server listened")
        yield process


def run_cmtime(fabric: Fabric, connections: int) -> dict[str, float]:
    """The microseconds that each step took for one connection."""
    with serving(fabric, "cmtime", node="a"):
        command: list[Word] = ["cmtime", "-s", node_address(fabric, "a"), "-c", connections]
        result = fabric.run(*command, node="b").check()
    # It reports failed connections, but exits with 0.
    if "error" in result.stdout or result.stderr:
        raise CommandFailed(f"some connections failed:\n{result}")
    rows = (line.split(":") for line in result.stdout.partition("us / conn\n")[2].splitlines())
    return {step.strip(): float(figures.split()[-1]) for step, figures in rows}
