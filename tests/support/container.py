"""A machine with all the restrictions of a strict container at once."""

import contextlib
import shlex
import unittest
from collections.abc import Iterator

from .fabric import Fabric
from .namespace import Namespace
from .process import Process, Word, run
from .runner import require
from .workspace import program, scratch_dir

UID_WITHOUT_NAME = 54321
UNSHARE = ("unshare", f"--map-user={UID_WITHOUT_NAME}", "--keep-caps", "--net", "--uts", "--mount")


class Container(Namespace):
    """It has only a loopback interface, and only its long TMPDIR has room for files."""

    def __init__(self, shell: Process, errno: str) -> None:
        super().__init__(shell)
        self._errno = errno
        self.temporary = scratch_dir() / ("long " * 40).strip()
        folder = shlex.quote(str(self.temporary))
        self.configure(
            "hostname localhost",
            "ip link set lo up",
            "[ ! -d /proc/sys/net/ipv6 ] || echo 1 > /proc/sys/net/ipv6/conf/all/disable_ipv6",
            f"mkdir {folder}",
            f"mount --bind {folder} {folder}",
            "close() { mount --rbind $1 $1; mount -o remount,bind,ro $1; }",
            "close /tmp; close /var/tmp",
            "mount -t tmpfs -o size=64k small /dev/shm",
        )

    def command(self, *command: Word) -> list[Word]:
        variables = ["env", "-uHOME", "-uXDG_RUNTIME_DIR", f"TMPDIR={self.temporary}"]
        policy: list[Word] = ["prlimit", "--memlock=0", program("confine"), self._errno]
        return super().command("--mount", *variables, *policy, *command)


@contextlib.contextmanager
def container(errno: str = "EPERM") -> Iterator[Container]:
    """Refused system calls give that errno. Skip the test where namespaces are not allowed."""
    require("unshare", "nsenter", "ip", "hostname", "mount", "prlimit")
    trial = run(*UNSHARE, "mount", "-t", "tmpfs", "trial", "/dev/shm")
    if trial.returncode != 0:
        raise unittest.SkipTest(f"no mount namespace: {trial.stderr.strip()}")
    with Process(*UNSHARE, "sh", "-e") as shell:
        yield Container(shell, errno)


class ContainedFabric(Fabric):
    def __init__(self, place: Container, *options: Word) -> None:
        super().__init__(*options)
        self.place = place

    def command(self, *command: Word, node: str | None = None) -> list[Word]:
        return self.place.command(*self.local_command(*command, node=node))

    def local_command(self, *command: Word, node: str | None = None) -> list[Word]:
        """The command line for a program that is in the container already."""
        return super().command(*command, node=node)
