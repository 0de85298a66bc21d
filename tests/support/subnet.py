"""InfiniBand fabrics whose subnet manager has brought them up.

with Subnet("ring:3") as subnet:
    subnet.run("ibstat").check()

The manager is the built-in one, unless another such as OpenSM(engine="updn") is given.
"""

import contextlib
import functools
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol, Self

from .fabric import Fabric
from .process import CommandFailed, Process, Word
from .runner import FabricTestCase
from .workspace import scratch_dir, unpacked

# Places in the list of hosts. In a generated shape, "a" is far from "b" and from the first host.
HOST_ALIASES = {"a": -1, "b": 1, "c": 2, "d": -2}


class Manager(Protocol):
    def fabric_options(self) -> Sequence[Word]: ...

    def manage(self, fabric: Fabric) -> contextlib.AbstractContextManager[object]:
        """Bring the subnet up, and serve it for a `with` block."""


class RunningOpenSM(Process):
    """Stock OpenSM on a node of a fabric, with its files in `folder`."""

    def __init__(self, fabric: Fabric, *options: Word, node: str | None = None) -> None:
        self.folder = scratch_dir()
        self._log = self.folder / "opensm.log"
        flush_log = "-d2"
        command: list[Word] = [unpacked() / "usr/sbin/opensm", flush_log, "-f", self._log, *options]
        super().__init__(
            *fabric.command(*command, node=node),
            env={"OSM_TMP_DIR": str(self.folder), "OSM_CACHE_DIR": str(self.folder)},
        )

    def log(self) -> str:
        return self._log.read_text(errors="replace") if self._log.exists() else ""

    def wait_for_log(self, text: str, count: int = 1) -> None:
        try:
            self.wait_for(lambda: self.log().count(text) >= count, f"{text!r} in OpenSM's log")
        except CommandFailed as failure:
            raise CommandFailed(f"{failure}\nthe log ends:\n{self.log()[-4000:]}") from None


@dataclass(frozen=True)
class OpenSM:
    """How to run stock OpenSM. `partitions` and `settings` are the texts of its two files."""

    engine: str = "minhop"
    partitions: str = ""
    settings: str = ""
    options: Sequence[Word] = ()
    node: str | None = None

    def fabric_options(self) -> Sequence[Word]:
        return ("--sm", "none")

    def start(self, fabric: Fabric) -> RunningOpenSM:
        """Start it without waiting for anything, as for a standby."""
        folder = scratch_dir()
        (folder / "opensm.conf").write_text(self.settings)
        if self.partitions:
            (folder / "partitions.conf").write_text(self.partitions)
        files: list[Word] = ["-F", folder / "opensm.conf", "-P", folder / "partitions.conf"]
        return RunningOpenSM(fabric, *files, "-R", self.engine, *self.options, node=self.node)

    @contextlib.contextmanager
    def manage(self, fabric: Fabric) -> Iterator[RunningOpenSM]:
        with self.start(fabric) as running:
            running.wait_for_log("SUBNET UP")
            try:
                yield running
            finally:
                # It takes seconds to end by itself, and has nothing to save.
                running.kill()


@dataclass(frozen=True)
class Builtin:
    """The manager inside the service, which is done before any program starts."""

    def fabric_options(self) -> Sequence[Word]:
        return ()

    def manage(self, fabric: Fabric) -> contextlib.AbstractContextManager[object]:
        return contextlib.nullcontext(fabric)


DEFAULT_MANAGER: Manager = Builtin()


class Subnet(Fabric):
    """A fabric of a shape or a topology file, with its ports active for a `with` block.

    `manager` is then what the manager's `manage` gave. Nodes "a" to "d" stand for hosts.
    """

    gid_index = None

    def __init__(
        self, topology: str | Path, manager: Manager = DEFAULT_MANAGER, *options: Word
    ) -> None:
        if isinstance(topology, Path):  # the unprivileged user may not reach it where it is
            topology = Path(shutil.copy(topology, scratch_dir()))
        super().__init__("--topology", topology, *manager.fabric_options(), *options)
        self.topology = topology
        self._manager = manager

    def __enter__(self) -> Self:
        super().__enter__()
        try:
            self.manager = self._cleanup.enter_context(self._manager.manage(self))
        except BaseException:
            self._cleanup.close()
            raise
        return self

    @functools.cached_property
    def hosts(self) -> list[str]:
        """The adapters' names, in the topology's order."""
        nodes = self.query("nodes")["nodes"]
        return [node["name"] for node in nodes if node.get("kind", "adapter") == "adapter"]

    def node_name(self, node: str) -> str:
        return self.hosts[HOST_ALIASES[node] % len(self.hosts)] if node in HOST_ALIASES else node

    def read_port(self, node: str, name: str, port: int = 1) -> str:
        """A file of the port's folder in sysfs."""
        path = f"/sys/class/infiniband/rxe0/ports/{port}/{name}"
        return self.run("cat", path, node=node).check().stdout.strip()


class OnSubnet(FabricTestCase):
    """As the first base of a test case, this runs its tests across five switches."""

    topology: str | Path = "fat-tree:4,3"
    manager: Manager = DEFAULT_MANAGER
    fabric: Subnet

    @classmethod
    def make_fabric(cls) -> Fabric:
        return Subnet(cls.topology, cls.manager, *cls.fabric_options)
