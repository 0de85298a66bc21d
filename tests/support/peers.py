"""Run the stock programs between two machines, whatever adapter each of them has."""

import unittest
from collections.abc import Sequence
from typing import Protocol

from .namespace import FAR_IPV4, FAR_IPV6, IPV4, IPV6
from .network import free_port
from .perftest import parse_report
from .process import Result, Word, run_pair
from .rdma_cm import run_rping_pair

TIMEOUT_S = 120
VERBS = ("send", "write", "read", "atomic")
# Whatever the GID, these programs open their TCP port for IPv4 alone.
SIDE_CHANNELS = dict(zip(IPV6, IPV4, strict=True)) | {FAR_IPV6: FAR_IPV4}


class Peer(Protocol):
    @property
    def address(self) -> str: ...

    @property
    def gid_index(self) -> int: ...

    def command(self, *command: Word) -> list[Word]: ...

    def is_listening(self, port: int) -> bool: ...

    def has_cm_listener(self) -> bool: ...


def meet(
    server: Peer, client: Peer, command: Sequence[Word], gid_flag: str
) -> tuple[Result, Result]:
    """Run a program whose two sides meet on a TCP port, or with -R through rdma_cm."""
    port = free_port()
    called = SIDE_CHANNELS.get(server.address, server.address)
    return run_pair(
        server.command(*command, "-p", port, gid_flag, server.gid_index),
        client.command(*command, "-p", port, gid_flag, client.gid_index, called),
        server.has_cm_listener if "-R" in command else lambda: server.is_listening(port),
        timeout=TIMEOUT_S,
    )


class PeersCase(unittest.TestCase):
    def rping(self, server: Peer, client: Peer, count: int = 20) -> None:
        command: list[Word] = ["rping", "-S", 5000, "-a", server.address, "-p", free_port()]
        sides = server.command(*command), client.command(*command)
        run_rping_pair(*sides, server.has_cm_listener, count, TIMEOUT_S)

    def pingpong(self, server: Peer, client: Peer, transport: str, count: int = 100) -> None:
        size = 1024 if transport == "ud" else 9001
        command: list[Word] = [f"ibv_{transport}_pingpong", "-e", "-c", "-s", size, "-n", count]
        for side in meet(server, client, command, "-g"):
            self.assertIn(f"\n{2 * size * count} bytes in ", side.stdout)
            # A failed check of the data leaves the exit status at 0.
            self.assertNotIn("invalid data", side.stdout)

    def perftest(self, server: Peer, client: Peer, *command: Word, count: int = 100) -> None:
        _, result = meet(server, client, [*command, "-F", "-n", count], "-x")
        self.assertEqual([row.iterations for row in parse_report(result)], [count])
