"""Machines made of namespaces, whose only networks are the cables that a test lays."""

import contextlib
import unittest
from collections.abc import Iterator, Sequence

from .fabric import Fabric
from .network import is_listening
from .process import Process, Word, run
from .rdma_cm import has_listener
from .runner import require

# From the ranges that are set aside for documentation.
IPV4 = ("192.0.2.1", "192.0.2.2")
IPV6 = ("2001:db8::1", "2001:db8::2")
INTERFACE = "eth0"
UNSHARE = ("unshare", "--map-current-user", "--keep-caps", "--net", "--uts")


class Namespace:
    """Only the shell that holds it is privileged there. Commands run as an ordinary user."""

    def __init__(self, shell: Process) -> None:
        self._shell = shell
        self._scripts = 0
        self.pid = shell.pid

    def configure(self, *lines: str) -> None:
        self._scripts += 1
        done = f"configured {self._scripts}."
        self._shell.stdin.write("\n".join([*lines, f"echo {done}\n"]).encode())
        self._shell.wait_for_output(done)

    def bring_up(self, side: int, mtu: int) -> None:
        self.configure(*address_commands(side), f"ip link set {INTERFACE} mtu {mtu} up")

    def command(self, *command: Word) -> list[Word]:
        spaces = ["--user", "--net", "--uts", "--preserve-credentials"]
        return ["nsenter", "--target", self.pid, *spaces, *command]


def address_commands(side: int) -> list[str]:
    return [
        f"ip address replace {IPV4[side]}/24 dev {INTERFACE}",
        f"ip address replace {IPV6[side]}/64 dev {INTERFACE} nodad",
    ]


@contextlib.contextmanager
def namespace(name: str, prefix: Sequence[Word] = ()) -> Iterator[Namespace]:
    """Skip the test where namespaces are not allowed."""
    require("unshare", "nsenter", "ip", "hostname")
    trial = run(*prefix, *UNSHARE, "ip", "link", "add", "type", "veth")
    if trial.returncode != 0:
        raise unittest.SkipTest(f"no network namespace with veth: {trial.stderr.strip()}")
    with Process(*prefix, *UNSHARE, "sh", "-e") as shell:
        made = Namespace(shell)
        made.configure(f"hostname {name}", "ip link set lo up")
        yield made


@contextlib.contextmanager
def cabled_pair(mtu: int = 1500) -> Iterator[tuple[Namespace, Namespace]]:
    """Two machines on one cable. Programs of the first may enter the second."""
    with namespace("first") as first, namespace("second", first.command()) as second:
        first.configure(f"ip link add {INTERFACE} type veth peer {INTERFACE} netns {second.pid}")
        first.bring_up(0, mtu)
        second.bring_up(1, mtu)
        yield first, second


class WiredFabric(Fabric):
    """A fabric inside a namespace, with its wire on one of the addresses there."""

    gid_index = 1

    def __init__(self, place: Namespace, address: str, *options: Word) -> None:
        super().__init__("--wire", address, *options)
        self.place = place
        self.address = address

    def command(self, *command: Word, node: str | None = None) -> list[Word]:
        return self.place.command(*self.local_command(*command, node=node))

    def local_command(self, *command: Word, node: str | None = None) -> list[Word]:
        """The command line for a program that is in the namespace already."""
        return super().command(*command, node=node)

    def is_listening(self, port: int) -> bool:
        return is_listening(port, self.place.pid)

    def has_cm_listener(self) -> bool:
        return has_listener(self, None)
