"""Fabrics that are joined by wires on the loopback network."""

import secrets
from collections.abc import Sequence

from .fabric import Fabric
from .network import is_listening
from .process import Word
from .rdma_cm import has_listener


def loopback_address() -> str:
    """A wire's port is fixed, so tests that run together keep apart by address."""
    return "127.2." + ".".join(str(2 + secrets.randbelow(250)) for _ in range(2))


class LoopbackFabric(Fabric):
    """`prefix` goes before each of its commands."""

    gid_index = 1

    def __init__(self, *options: Word, prefix: Sequence[Word] = ()) -> None:
        self.address = loopback_address()
        self._prefix = prefix
        super().__init__("--wire", self.address, *options)

    def command(self, *command: Word, node: str | None = None) -> list[Word]:
        return super().command(*self._prefix, *command, node=node)

    def is_listening(self, port: int) -> bool:
        return is_listening(port)

    def has_cm_listener(self) -> bool:
        return has_listener(self, None)
