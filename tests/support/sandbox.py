"""A test case with a home of fabrics to itself, so that it may use the default fabric."""

import contextlib
import json
import os
import signal
import unittest
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import support
from support.process import Environment, Process, Result, Word

HOLD = ("sh", "-c", "echo ready $$; exec cat")


def process_state(pid: int) -> str | None:
    """The kernel's letter for the state, or None once the process has ended."""
    try:
        state = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0]
    except (FileNotFoundError, ProcessLookupError):
        return None
    return None if state in "ZX" else state


def wait_for_end(pid: int) -> None:
    support.wait_until(lambda: process_state(pid) is None, f"the end of process {pid}")


def guardian_of(service: int) -> int:
    def running() -> list[int]:
        children = Path(f"/proc/{service}/task/{service}/children").read_text().split()
        return [pid for pid in map(int, children) if process_state(pid) == "S"]

    support.wait_until(running, "the guardian to sleep")
    return running()[0]


def compile_program(source: str, *flags: str) -> Path:
    """Build C text into a new folder."""
    folder = support.scratch_dir()
    (folder / "main.c").write_text(source)
    (folder / "main.c").chmod(0o644)
    support.run("gcc", "-g", folder / "main.c", "-o", folder / "main", *flags).check()
    return folder / "main"


class SandboxTest(unittest.TestCase):
    def setUp(self) -> None:
        self.runtime = support.scratch_dir()
        self.home = self.runtime / f"verbfab-{self.runtime.stat().st_uid}"
        self.env: dict[str, str | None] = {"VERBFAB_RUNTIME_DIR": str(self.runtime)}
        self.cleanup = contextlib.ExitStack()
        self.addCleanup(self.cleanup.close)

    def verbfab(self, *words: Word, env: Environment | None = None, **how: Any) -> Result:
        return support.verbfab(*words, env={**self.env, **(env or {})}, **how)

    def shell(self, script: str, *words: Word, env: Environment | None = None) -> Result:
        """Run bash, with the verbfab command in $V."""
        variables: Environment = {**self.env, "V": str(support.product()), **(env or {})}
        return support.run("bash", "-c", script, "bash", *words, env=variables)

    def start(self, *words: Word, env: Environment | None = None) -> Process:
        process = Process(support.product(), *words, env={**self.env, **(env or {})})
        return self.cleanup.enter_context(process)

    def hold(self, *options: Word, env: Environment | None = None) -> tuple[Process, int]:
        """Start a `run` that lasts until it is waited for. Returns it and its program's pid."""
        process = self.start("run", *options, "--", *HOLD, env=env)
        process.wait_for_output("\n")
        return process, int(process.output().split()[1])

    def query(self, *words: Word) -> Any:
        return json.loads(self.verbfab(*words, "--json").check().stdout)

    def up(self, *options: Word) -> Any:
        status = self.query("up", *options)
        self.cleanup.callback(self.verbfab, "down", "--fabric", status["fabric"])
        return status

    def fabrics(self) -> list[str]:
        return sorted(path.name for path in self.home.iterdir())

    @contextlib.contextmanager
    def stopped(self, pid: int) -> Iterator[None]:
        os.kill(pid, signal.SIGSTOP)
        try:
            support.wait_until(lambda: process_state(pid) == "T", "the process to stop")
            yield
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGCONT)

    def kill_with_guardian(self, service: int) -> None:
        guardian = guardian_of(service)
        with self.stopped(service):
            for pid in (guardian, service):
                os.kill(pid, signal.SIGKILL)
                wait_for_end(pid)

    def assert_fails(self, result: Result, status: int, *phrases: str) -> None:
        self.assertEqual((result.returncode, result.stdout), (status, ""), result)
        for phrase in phrases:
            self.assertIn(phrase, result.stderr)
