"""Whether the service's memory levels off, over rounds of every kind of work on one fabric."""

import itertools
from collections.abc import Iterator
from pathlib import Path

import support
from soak.stage import Service
from support.process import Word
from support.rdma_cm import rping, run_cmtime
from support.subnet import DEFAULT_MANAGER, Subnet

from ..figures import Figure, Peer, Target
from ..sampling import Sampler
from ..tools import bench_program
from .footprint import smaps_mb

ROUNDS = 12
# Numbers rotate, and the log and the stacks of --check are tables of fixed sizes. With so much in
# each round, nearly all their pages are in use within the first half.
PROGRAMS = 30
OBJECTS = 260
RULES = 300
SHAPE = "leaf-spine:2,2,2"
SPARE_LINK = "spine-1:1"


def _command(fabric: Subnet, *words: Word) -> None:
    support.verbfab(*words, "--fabric", fabric.name).check()


def _run(fabric: Subnet, options: list[Word], *command: Word) -> support.Result:
    return support.verbfab("run", "--fabric", fabric.name, *options, "--", *command)


def _look(fabric: Subnet) -> None:
    for words in (
        ("why",),
        ("status",),
        ("log",),
        ("nodes",),
        ("top", "--count=1", "--interval=10ms"),
    ):
        fabric.query(*words)


def _play_round(fabric: Subnet, number: int, folder: Path) -> None:
    devx, objects = support.program("mlx5_devx"), bench_program("many_objects")
    run_cmtime(fabric, 50)
    with fabric.start(objects, "mr", OBJECTS, node="a") as killed:
        killed.wait_for_output("ns")
        _look(fabric)
        killed.kill()
    fabric.run("sh", "-c", f"for n in $(seq {PROGRAMS}); do $0 cq 1; done", objects).check()
    for node, kind in itertools.product("ab", ("qp", "cq", "srq")):
        _run(fabric, ["--check", "--node", fabric.node_name(node)], objects, kind, OBJECTS).check()

    rules = folder / "rules"
    rules.write_text("".join(f"delay time={number * RULES + n + 1}ns\n" for n in range(RULES)))
    options: list[Word] = ["--faults", rules, "--capture", folder / "capture"]
    options += "--node", fabric.node_name("a")
    _run(fabric, options, devx, "each_operation_laps_the_rings", "bad_commands").check()

    _command(fabric, "fault", "add", "duplicate nth=5")
    _command(fabric, "link", "down", SPARE_LINK)
    rping(fabric, count=20)
    _command(fabric, "link", "up", SPARE_LINK)
    _command(fabric, "fault", "clear")


def _holdings(service: Path) -> dict[str, float]:
    held = Service(service).holdings()
    return {
        "private": smaps_mb(service, "Anonymous"),
        "shared": (held["context bytes"] + held["ring bytes"]) / 1e6,
        "descriptors": held["descriptors"],
    }


def _history(link_layer: str) -> list[dict[str, float]]:
    """What the service holds after each round."""
    options = "--adapter", "mlx5", "--link-layer", link_layer
    history = []
    with Subnet(SHAPE, DEFAULT_MANAGER, *options) as fabric:
        service, folder = Path("/proc", str(fabric.query("status")["pid"])), support.scratch_dir()
        for number in range(ROUNDS):
            _play_round(fabric, number, folder)
            support.wait_until(lambda: not fabric.query("status")["programs"], "the programs' end")
            history.append(_holdings(service))
    return history


def memory(_sampler: Sampler) -> Iterator[Figure]:
    """The rounds take the place of repeats."""
    support.require("cmtime", "rping", "rdma")
    for link_layer in "roce", "ib":
        history = _history(link_layer)
        for name, key, unit in (
            ("private memory", "private", "MB"),
            ("shared memory", "shared", "MB"),
            ("descriptors", "descriptors", ""),
        ):
            halfway = Peer(f"after {ROUNDS // 2}", history[ROUNDS // 2 - 1][key])
            title = f"{link_layer}: {name} after {ROUNDS} rounds"
            yield Figure(title, history[-1][key], unit, halfway, Target("<=", 1.05))
