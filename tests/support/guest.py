"""The kernel's Soft-RoCE in a virtual machine, cabled to a namespace. It boots once."""

import contextlib
import os
import platform
import shutil
import unittest
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from .namespace import INTERFACE, IPV4, Namespace, address_commands, namespace
from .process import Process, Word, run, wait_until
from .runner import IS_LONG_RUN, require_shared
from .workspace import IS_ROOT, scratch_dir

HOST_SIDE, GUEST_SIDE = 0, 1
MTU = 1500
BOOT_TIMEOUT_S = 280
LIFETIME_S = 3600 if IS_LONG_RUN else 600
END_WITH_PARENT = ("setpriv", "--pdeathsig", "TERM")


@dataclass(frozen=True)
class Guest:
    jobs: Path
    address: str = IPV4[GUEST_SIDE]
    gid_index: int = 1

    def command(self, *command: Word) -> list[Word]:
        """The command line that runs a command in the guest. Its output comes when it ends."""
        return [self.jobs, "submit", *command]

    def shell(self, *lines: str) -> str:
        return run(*self.command("sh", "-ec", "\n".join(lines))).check().stdout

    def is_listening(self, port: int) -> bool:
        return bool(self.shell(f"ss -Hltn sport = {port}"))

    def has_cm_listener(self) -> bool:
        return "LISTEN" in self.shell("rdma res show cm_id")


def _require_emulator() -> Path:
    launcher = require_shared("reference/rxe-vm")
    if platform.machine() != "x86_64":
        raise unittest.SkipTest("the guest runs this machine's programs, and is x86-64")
    if not shutil.which("qemu-system-x86_64"):
        raise unittest.SkipTest("QEMU is missing; `make test` installs it")
    if not os.access("/dev/net/tun", os.R_OK | os.W_OK):
        raise unittest.SkipTest("/dev/net/tun is absent or closed to this user")
    return launcher


@contextlib.contextmanager
def cabled_guest() -> Iterator[tuple[Namespace, Guest]]:
    """Skip the test where the guest cannot run."""
    launcher = _require_emulator()
    share = scratch_dir()
    guest = Guest(Path(shutil.copy(Path(__file__).with_name("guest-jobs"), share)))
    guest.jobs.chmod(0o755)
    with namespace("host") as host:
        # Root stays root, because /dev/net/tun and the launcher may be closed to others.
        enter_as_root: list[Word] = ["nsenter", "--target", host.pid, "--net"]
        enter = enter_as_root if IS_ROOT else host.command()
        tap = f"ip tuntap add {INTERFACE} mode tap"
        if IS_ROOT:
            run(*enter, *tap.split(), privileged=True).check()
        else:
            host.configure(tap)
        host.bring_up(HOST_SIDE, MTU)
        cache = {"XDG_CACHE_HOME": os.environ.get("XDG_CACHE_HOME", str(Path.home() / ".cache"))}
        # The first run fetches a kernel, which the namespace has no network for.
        if not Path(cache["XDG_CACHE_HOME"], "rxe-vm/initramfs").exists():
            run(launcher, "--", "true", env=cache, timeout=BOOT_TIMEOUT_S, privileged=True).check()
        options: list[Word] = ["--tap", INTERFACE, "--addr", f"{guest.address}/24"]
        options += ["--share", share, "--timeout", LIFETIME_S]
        command = [*enter, *END_WITH_PARENT, launcher, *options, "--", guest.jobs, "serve"]
        with Process(*command, env=cache, privileged=True) as machine:
            wait_until(lambda: machine.has_ended() or machine.output(), "the boot", BOOT_TIMEOUT_S)
            machine.wait_for_output("ready")
            guest.shell(*address_commands(GUEST_SIDE))
            yield host, guest
