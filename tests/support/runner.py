"""Run a script's unittest cases, and tell CTest when all of them were skipped."""

import os
import shutil
import signal
import sys
import unittest
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

from .fabric import Fabric
from .process import Word, script_name
from .workspace import SOURCE

EXIT_SKIPPED = 77

# The reason for a skip begins so if another target of the Makefile runs the test.
LEFT_TO = "left to"
IS_LONG_RUN = bool(os.environ.get("VERBFAB_LONG_TESTS"))

# A decorator for a test or a class that only `make test-long` has the time for.
long = unittest.skipUnless(IS_LONG_RUN, f"{LEFT_TO} `make test-long`")

PACKET_PATH = ("--path", "packet")
SERVICE_PATH = ("--path", "service")
LOSSY_LINKS = ("--fault", "drop rate=0.02", "--seed", "1")


def sample(*names: str) -> Callable[[type], type]:
    """A decorator for a subclass: of the tests that it inherits, all but these are long."""

    def decorate(case: type) -> type:
        inherited = unittest.defaultTestLoader.getTestCaseNames(case)
        if unknown := set(names) - set(inherited):
            raise ValueError(f"{case.__name__} has no {', '.join(unknown)}")
        for name in set(inherited) - set(names):
            setattr(case, name, long(getattr(case, name)))
        return case

    return decorate


class FabricTestCase(unittest.TestCase):
    """Tests that share one fabric. A subclass with other options runs them all again."""

    fabric_options: tuple[Word, ...] = ()
    fabric: Fabric

    @classmethod
    def make_fabric(cls) -> Fabric:
        return Fabric(*cls.fabric_options)

    @classmethod
    def setUpClass(cls) -> None:
        cls.fabric = cls.make_fabric().__enter__()
        cls.addClassCleanup(cls.fabric.__exit__)


def not_installed(what: str) -> NoReturn:
    """Skip the test. In CI it fails instead, since CI has installed what the tests use."""
    if os.environ.get("VERBFAB_REQUIRE_CLIENTS"):
        raise AssertionError(f"not installed: {what}; name its package in scripts/packages.txt")
    raise unittest.SkipTest(f"not installed: {what}")


def require(*programs: str) -> None:
    """The test needs these programs; see `not_installed`."""
    missing = [name for name in programs if not shutil.which(name)]
    if missing:
        not_installed(", ".join(map(str, missing)))


def require_shared(relative: str) -> Path:
    """A file of the optional folder ../shared. Skip the test when it is absent."""
    path = SOURCE.parent / "shared" / relative
    if not path.exists():
        raise unittest.SkipTest(f"{path} is absent")
    return path


def unwind_on_signals() -> None:
    """As with Ctrl-C, `with` blocks then end their processes, which have sessions of their own."""
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)


def main() -> None:
    unwind_on_signals()
    result = unittest.main(exit=False).result
    # The Makefile repeats these lines after CTest, which shows a script with some skips as passed.
    for reason in sorted({reason for _, reason in result.skipped}):
        if not reason.startswith(LEFT_TO):
            print(f"Skipped in {script_name()}: {reason}", file=sys.stderr)
    if not result.wasSuccessful() or not (result.testsRun or result.skipped):
        sys.exit(1)
    # A skipped class or subtest is among the skips but not among the tests that ran.
    skipped_tests = [test for test, _ in result.skipped if type(test).__module__ == "__main__"]
    sys.exit(EXIT_SKIPPED if len(skipped_tests) == result.testsRun else 0)
