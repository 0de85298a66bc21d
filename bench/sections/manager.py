"""Bringing a large subnet up and mending it, beside OpenSM on ibsim."""

import json
import re
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from random import Random

import support
from support.ibsim import Ibsim, simulated
from support.process import Process, Word

from ..figures import Figure, Peer, Target
from ..ibsim import PATIENCE_S, SHAPE, OpenSM, bring_up_s, dumped, peak_mb, unmanaged
from ..sampling import Sampler

LARGEST = "fat-tree:64,3,44"
TRACES = 20
CABLE_BETWEEN_SWITCHES = re.compile(r'^Switch[^"]*("S-\w+").*\n(?:\[.*\n)*?(\[\d+\])\s*"S-', re.M)

# The name, the unit, our value, the peer's, and the bound on their ratio.
ROWS = [
    (f"loading a file of {SHAPE}", "s", "load", "ibsim load", 0.1),
    ("OpenSM's bring-up", "s", "OpenSM up", "ibsim up", 1),
    ("peak memory, with the tables full", "MB", "fabric memory", "ibsim memory", 1),
    ("from the file to every port active", "s", "active", "both active", 1 / 20),
    ("its peak memory", "MB", "memory", "both memory", 1 / 4),
    ("verbfab sm --once on ibsim", "s", "once", "ibsim up", 1 / 3),
    ("recovery from a lost link, on ibsim", "s", "recovery", "OpenSM recovery", 1 / 100),
    ("its datagrams", "", "datagrams", "OpenSM datagrams", 1 / 50),
]


def _opensm_on_verbfab(file: Path) -> dict[str, float]:
    start = time.perf_counter()
    with unmanaged(file) as fabric:
        return {
            "load": time.perf_counter() - start,
            "OpenSM up": bring_up_s(fabric.command(), {}),
            "fabric memory": peak_mb(fabric.query("status")["pid"]),
        }


def _require_active(links: support.Result) -> None:
    if "Active/" not in links.check().stdout or re.search("Initialize/|Armed/", links.stdout):
        raise support.CommandFailed("some ports did not become active")


def _built_in(file: Path, check: Callable[[support.Fabric], object]) -> dict[str, float]:
    start = time.perf_counter()
    with support.Fabric("--topology", file) as fabric:
        active_s = time.perf_counter() - start
        values = {"active": active_s, "memory": peak_mb(fabric.query("status")["pid"])}
        check(fabric)
    return values


def _check_active(fabric: support.Fabric) -> None:
    _require_active(fabric.run("iblinkinfo", "--switches-only", timeout=PATIENCE_S))


def _activity(ibsim: Ibsim) -> int:
    """Both managers count the SMPs that they send in their heartbeat."""
    count = re.search(r"activity count (\d+)", support.run("sminfo", env=ibsim.env).check().stdout)
    assert count
    return int(count[1])


def _unlink(ibsim: Ibsim, file: Path) -> Callable[[], None]:
    cables = CABLE_BETWEEN_SWITCHES.findall(file.read_text())
    switch, port = cables[len(cables) // 2]
    return lambda: ibsim.command(f"Unlink {switch}{port}")


def _opensm_on_ibsim(file: Path) -> dict[str, float]:
    """It stays after the bring-up, without light sweeps, so that one run serves every row."""
    with simulated(file) as ibsim, OpenSM([], ibsim.env, "-s", 0) as opensm:
        up_s = opensm.next_sweep_s()
        memory = peak_mb(ibsim.pid)
        values = {
            "ibsim load": ibsim.load_s,
            "ibsim up": up_s,
            "ibsim memory": memory,
            "both active": ibsim.load_s + up_s,
            "both memory": memory + peak_mb(opensm.pid),
        }
        before = _activity(ibsim)
        values["OpenSM recovery"] = opensm.next_sweep_s(_unlink(ibsim, file))
        values["OpenSM datagrams"] = _activity(ibsim) - before
        opensm.kill()
    return values


def _ours_on_ibsim(file: Path) -> dict[str, float]:
    # ibsim attaches its clients to the file's first node.
    first = re.findall(r"^(Switch|Ca)\b", file.read_text(), re.M)[0]
    command: list[Word] = [support.product(), "sm", "--adapter", "ibsim0"]
    command += ["--port", 0 if first == "Switch" else 1]
    with simulated(file) as ibsim:
        start = time.perf_counter()
        support.run(*command, "--once", env=ibsim.env, timeout=PATIENCE_S).check()
        values = {"once": time.perf_counter() - start}
        _require_active(support.run("iblinkinfo", env=ibsim.env, timeout=PATIENCE_S))
        with Process(*command, env=ibsim.env) as manager:
            manager.wait_for_output("is up")
            unlink, before = _unlink(ibsim, file), _activity(ibsim)
            start = time.perf_counter()
            unlink()
            manager.wait_for(lambda: manager.output().count("is up") > 1, "it had recovered")
            values["recovery"] = time.perf_counter() - start
            values["datagrams"] = _activity(ibsim) - before
    return values


def beside_ibsim(sampler: Sampler) -> Iterator[Figure]:
    file = dumped(SHAPE)
    values = sampler.medians(
        lambda: {
            **_opensm_on_verbfab(file),
            **_built_in(file, _check_active),
            **_opensm_on_ibsim(file),
            **_ours_on_ibsim(file),
        }
    )
    for name, unit, ours, theirs, bound in ROWS:
        peer = Peer(
            "ibsim" if ours in ("load", "fabric memory") else "OpenSM on ibsim", values[theirs]
        )
        yield Figure(name, values[ours], unit, peer, Target("<=", bound))


def _count_entries(file: Path) -> int:
    counts = json.loads(support.verbfab("topo", "check", file, "--json").check().stdout)
    return int(counts["switches"] * (counts["switches"] + counts["adapters"]))


def largest(sampler: Sampler) -> Iterator[Figure]:
    def trace_some(fabric: support.Fabric) -> None:
        hosts = [
            node["name"] for node in fabric.query("nodes")["nodes"] if node["kind"] == "adapter"
        ]
        choose = Random(1).choice
        for _ in range(TRACES):
            lid_file = "/sys/class/infiniband/rxe0/ports/1/lid"
            lid = fabric.run("cat", lid_file, node=choose(hosts)).check().stdout.strip()
            fabric.run("smpquery", "nodeinfo", lid, node=choose(hosts)).check()

    files = {shape: dumped(shape) for shape in (SHAPE, LARGEST)}
    seconds = sampler.medians(
        lambda: {shape: _built_in(file, trace_some)["active"] for shape, file in files.items()}
    )
    each_ns = {shape: seconds[shape] / _count_entries(file) * 1e9 for shape, file in files.items()}
    routed = support.verbfab("route", files[LARGEST], "--json", timeout=PATIENCE_S)
    yield Figure(f"from a file of {LARGEST} to every port active", seconds[LARGEST], "s")
    peer = Peer(SHAPE, each_ns[SHAPE])
    yield Figure("for each table entry", each_ns[LARGEST], "ns", peer, Target("<=", 1.5))
    unreachable = sum(kind["unreachable"] for kind in json.loads(routed.stdout)["reach"].values())
    yield Figure("unreachable in its routes", unreachable, "pairs", target=Target("<=", 0))
