"""Fabrics that belong to one test."""

import contextlib
import json
import secrets
from collections.abc import Sequence
from typing import Any, Self

from .network import is_listening
from .process import TIMEOUT_S, Process, Result, Word, run, run_pair
from .workspace import product


def verbfab(*arguments: Word, **how: Any) -> Result:
    """Run the verbfab command. The keywords are those of `run`."""
    return run(product(), *arguments, **how)


def run_private(*command: Word, options: Sequence[Word] = (), **how: Any) -> Result:
    """Run a command on a fabric of its own."""
    return verbfab("run", "--private", *options, "--", *command, **how)


class Fabric:
    """A fabric that lasts for a `with` block. The arguments are fabric options."""

    # The GID to address peers by, or None where LIDs are enough.
    gid_index: int | None = 1

    def __init__(self, *options: Word) -> None:
        self.name = f"test-{secrets.token_hex(4)}"
        self._options = options
        self._cleanup = contextlib.ExitStack()

    def __enter__(self) -> Self:
        # A program that reads our pipe holds the fabric, so it ends even if this test is killed.
        with contextlib.ExitStack() as cleanup:
            holder = cleanup.enter_context(self.start("sh", "-c", "echo ready; exec cat"))
            holder.wait_for_output("ready")
            cleanup.callback(holder.wait)
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def node_name(self, node: str) -> str:
        """The fabric's own name for what a test calls a node."""
        return node

    def command(self, *command: Word, node: str | None = None) -> list[Word]:
        """The command line that runs a command on this fabric."""
        place = ["--fabric", self.name, *(["--node", self.node_name(node)] if node else [])]
        return [product(), "run", *place, *self._options, "--", *command]

    def start(self, *command: Word, node: str | None = None, **how: Any) -> Process:
        return Process(*self.command(*command, node=node), **how)

    def run(self, *command: Word, node: str | None = None, **how: Any) -> Result:
        return run(*self.command(*command, node=node), **how)

    def query(self, *subcommand: str) -> Any:
        """What a subcommand such as `status` reports about this fabric, parsed."""
        return json.loads(verbfab(*subcommand, "--fabric", self.name, "--json").check().stdout)

    def run_pair(
        self,
        server: Sequence[Word],
        client: Sequence[Word],
        port: int,
        nodes: tuple[str | None, str | None] = ("a", "b"),
        timeout: float = TIMEOUT_S,
    ) -> tuple[Result, Result]:
        """Run a server, then its client once the TCP port is open. Both must succeed."""
        return run_pair(
            self.command(*server, node=nodes[0]),
            self.command(*client, node=nodes[1]),
            lambda: is_listening(port),
            timeout=timeout,
        )
