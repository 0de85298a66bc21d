"""ibsim, the simulator of management datagrams, with a socket name of its own."""

import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from .process import CommandFailed, Environment, Process, Word, wait_until

LIMITS: list[Word] = ["-N", 14_000, "-S", 1_700, "-P", 80_000]
LOAD_TIMEOUT_S = 1_200


@dataclass(frozen=True)
class Ibsim:
    process: Process
    load_s: float
    env: Environment  # attaches a libibumad client

    @property
    def pid(self) -> int:
        return self.process.pid

    def command(self, line: str) -> None:
        """Type a line at its console."""
        self.process.stdin.write(f"{line}\n".encode())


@contextmanager
def simulated(file: Path) -> Iterator[Ibsim]:
    env = {"IBSIM_SOCKNAME": f"verbfab-{secrets.token_hex(4)}"}
    preload = str(next(Path("/usr/lib").glob("*/umad2sim/libumad2sim.so")))
    start = time.perf_counter()
    with Process("stdbuf", "-oL", "ibsim", "-s", *LIMITS, file, env=env) as ibsim:
        wait_until(
            lambda: ibsim.has_ended() or "simulator ready" in ibsim.output(),
            "ibsim",
            LOAD_TIMEOUT_S,
        )
        load_s = time.perf_counter() - start
        if ibsim.has_ended():
            raise CommandFailed(str(ibsim.wait()))
        yield Ibsim(ibsim, load_s, {**env, "LD_PRELOAD": preload})
