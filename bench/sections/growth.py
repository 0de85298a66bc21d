"""The processor time for each item at ten times the usual size, beside that at the usual size."""

import contextlib
import os
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import support
from support.rdma_cm import run_cmtime

from ..figures import Figure, Peer, Target
from ..sampling import Sampler
from ..tools import bench_program, named_values
from .footprint import cpu_ms

FACTOR = 10
# Does the work, and returns the milliseconds that it knows of outside the service.
Work = Callable[[support.Fabric, int], float]


def _objects(kind: str, fabric: support.Fabric, count: int) -> float:
    return named_values(fabric.run(bench_program("many_objects"), kind, count))["ns"] / 1e6


def _programs(fabric: support.Fabric, count: int) -> float:
    with contextlib.ExitStack() as running:
        for _ in range(count):
            program = fabric.start(bench_program("many_objects"), "qp", 1)
            running.enter_context(program).wait_for_output("ns")
    support.wait_until(lambda: fabric.query("status")["programs"] == 0, "the programs to end")
    return 0


def _nodes(fabric: support.Fabric, count: int) -> float:
    for index in range(count):
        fabric.run("true", node=f"n{index}").check()
    return 0


def _connections(fabric: support.Fabric, count: int) -> float:
    run_cmtime(fabric, count)
    return 0


def _rules(fabric: support.Fabric, count: int) -> float:
    file = support.scratch_dir() / "rules"
    file.write_text("".join(f"drop qp={index + 100}\n" for index in range(count)))
    support.verbfab("run", "--fabric", fabric.name, "--faults", file, "true").check()
    return 0


def _status(fabric: support.Fabric, _: int) -> float:
    for _ in range(FACTOR):
        fabric.query("status")
    return 0


def _nothing(_fabric: support.Fabric, _count: int) -> float:
    return 0


@contextlib.contextmanager
def _on_one_core() -> Iterator[None]:
    """Waking another core costs several times what a command does, and comes and goes by chance."""
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(allowed)})
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)


def _cost_us(work: Work, count: int, options: tuple[str, ...], prepare: Work) -> float:
    with _on_one_core(), support.Fabric(*options) as fabric:
        service = Path("/proc", str(fabric.query("status")["pid"]))
        prepare(fabric, count)
        before_ms = cpu_ms(service)
        return (work(fabric, count) + cpu_ms(service) - before_ms) * 1e3 / count


def cost_per_item(sampler: Sampler) -> Iterator[Figure]:
    def figure(
        name: str, usual: int, work: Work, *options: str, prepare: Work = _nothing
    ) -> Figure:
        many = FACTOR * usual
        costs = sampler.medians(
            lambda: {count: _cost_us(work, count, options, prepare) for count in (usual, many)}
        )
        few = Peer(f"each of {usual:,}", costs[usual])
        return Figure(f"each of {many:,} {name}", costs[many], "us", few, Target("<=", 1.5))

    yield figure("queue pairs", 1_000, partial(_objects, "qp"))
    yield figure("queue pairs on hns", 1_000, partial(_objects, "qp"), "--adapter", "hns")
    yield figure("CQs", 1_000, partial(_objects, "cq"))
    yield figure("regions", 2_000, partial(_objects, "mr"))
    yield figure("regions, --share-memory", 2_000, partial(_objects, "mr"), "--share-memory")
    yield figure("address handles", 2_000, partial(_objects, "ah"))
    yield figure("connections", 200, _connections)
    yield figure("programs", 20, _programs)
    yield figure("nodes", 20, _nodes)
    yield figure("nodes on InfiniBand", 20, _nodes, "--link-layer", "ib")
    yield figure("rules", 100, _rules)
    yield figure("nodes in 10 calls of status", 20, _status, prepare=_nodes)
