"""Machines made of namespaces, whose only networks are the cables that a test lays."""

import contextlib
import os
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
# The second machine's, where a router lies between the two.
FAR_IPV4 = "198.51.100.2"
FAR_IPV6 = "2001:db8:1::2"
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

    def forward(self) -> None:
        """Skip the test where a container keeps /proc/sys read-only."""
        if os.statvfs("/proc/sys/net").f_flag & os.ST_RDONLY:
            raise unittest.SkipTest("no namespace may forward packets here")
        self.configure(
            "echo 1 >/proc/sys/net/ipv4/ip_forward",
            "echo 1 >/proc/sys/net/ipv6/conf/all/forwarding",
        )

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


@contextlib.contextmanager
def routed_pair() -> Iterator[tuple[Namespace, Namespace]]:
    """Two machines in different networks, each with routes to the other's alone."""
    with (
        cabled_pair() as (first, router),
        namespace("far", router.command()) as far,
    ):
        router.configure(
            f"ip link add eth1 type veth peer {INTERFACE} netns {far.pid}",
            "ip address add 198.51.100.1/24 dev eth1",
            "ip address add 2001:db8:1::1/64 dev eth1 nodad",
            # It asks for the neighbours of forwarded packets only from a link-local address.
            "ip address add fe80::1/64 dev eth1 nodad",
            f"ip address add fe80::1/64 dev {INTERFACE} nodad",
            "ip link set eth1 up",
        )
        router.forward()
        far.configure(
            f"ip address add {FAR_IPV4}/24 dev {INTERFACE}",
            f"ip address add {FAR_IPV6}/64 dev {INTERFACE} nodad",
            f"ip link set {INTERFACE} up",
            "ip route add 192.0.2.0/24 via 198.51.100.1",
            "ip route add 2001:db8::/64 via 2001:db8:1::1",
        )
        first.configure(
            f"ip route add 198.51.100.0/24 via {IPV4[1]}",
            f"ip route add 2001:db8:1::/64 via {IPV6[1]}",
        )
        yield first, far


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
