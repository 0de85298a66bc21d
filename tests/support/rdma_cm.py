"""Run servers and clients that meet through rdma_cm, which the host's TCP tables do not show."""

import contextlib
import json
from collections.abc import Iterator, Sequence

from .fabric import Fabric
from .middleware import describe_node
from .process import CommandFailed, Process, Result, Word, run_pair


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
