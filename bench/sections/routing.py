"""The fat-tree engine beside OpenSM's engines: its speed, and how evenly it loads the links."""

import json
import random
import re
import shutil
from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path
from typing import Any

import support
from support.ibsim import simulated
from support.process import Word
from support.workspace import SOURCE, scratch_dir

from ..figures import Figure, Peer, Target
from ..ibsim import PATIENCE_S, SHAPE, bring_up_s, dumped, saved
from ..sampling import Sampler

Report = dict[str, Any]

LARGEST = "fat-tree:64,3,44"  # 45,056 hosts
CUT_SHARE = 0.01
CUT_SEED = 1
REAL_FILES = ["dgx-ndr-2025", "stage-qdr-fdr10-2014", "ufm-lab-mixed-2021"]
# sssp's tables are dfsssp's, without the lanes that a tree does not need.
DEGRADED_ENGINES = ["ftree", "updn", "minhop", "sssp"]
ALL_ENGINES = [*DEGRADED_ENGINES, "nue"]
LOG_WITH_DUMPS = "0x43"
EXIT_BAD_ROUTES = 3


def _route(*arguments: Word) -> Report:
    """The report on our own tables, which must pass the check."""
    result = support.verbfab("route", *arguments, "--json", timeout=PATIENCE_S)
    report: Report = json.loads(result.check().stdout)
    return report


def _run_opensm(file: Path, engine: str, *options: Word) -> Path:
    folder = scratch_dir()
    with simulated(file) as ibsim:
        bring_up_s([], ibsim.env, "-R", engine, *options, folder=folder)
    return folder


def _logged_at(log: str, message: str) -> timedelta:
    found = re.search(rf"(\d+):(\d+):(\d+) (\d+) .*{message}", log)
    if not found:
        raise support.CommandFailed(f'OpenSM did not log "{message}"')
    hours, minutes, seconds, us = map(int, found.groups())
    return timedelta(hours=hours, minutes=minutes, seconds=seconds, microseconds=us)


def _opensm_ftree_ms(file: Path) -> float:
    """From when it has recognised the tree until its tables are made."""
    log = (_run_opensm(file, "ftree") / "opensm.log").read_text()
    start = _logged_at(log, "General fabric topology info")
    span = (_logged_at(log, "ftree tables configured") - start) % timedelta(days=1)
    return span / timedelta(milliseconds=1)


def _times(shape: str) -> dict[str, float]:
    report = _route(shape, "--engine", "fat-tree")
    entries = report["switches"] * (report["switches"] + report["hosts"])
    return {"ms": report["engine_ms"], "ns": report["engine_ms"] * 1e6 / entries}


def speed(sampler: Sampler) -> Iterator[Figure]:
    peer = Peer("OpenSM's ftree, once", _opensm_ftree_ms(dumped(SHAPE)))
    ours = sampler.medians(lambda: _times(SHAPE))
    yield Figure(f"routing {SHAPE}", ours["ms"], "ms", peer, Target("<=", 1 / 50))
    largest = sampler.medians(lambda: _times(LARGEST))
    peer = Peer(SHAPE, ours["ns"])
    yield Figure(f"a table entry of {LARGEST}", largest["ns"], "ns", peer, Target("<=", 1.5))


def _with_links_cut(file: Path) -> Path:
    lines = file.read_text().splitlines(keepends=True)
    cables: dict[frozenset[tuple[str, str]], list[int]] = {}
    node = ""
    for number, line in enumerate(lines):
        if header := re.match(r'\w+\s+\d+\s+"([^"]+)"', line):
            node = header[1]
        elif (end := re.match(r'\[(\d+)\]\s*"(S-[^"]+)"\[(\d+)\]', line)) and node[:2] == "S-":
            cables.setdefault(frozenset([(node, end[1]), (end[2], end[3])]), []).append(number)
    count = max(1, round(CUT_SHARE * len(cables)))
    cut = random.Random(CUT_SEED).sample(list(cables.values()), count)
    gone = {number for ends in cut for number in ends}
    return saved("".join(line for number, line in enumerate(lines) if number not in gone))


def _opensm_report(file: Path, engine: str) -> Report | None:
    """None if the engine declines the topology, loses a host or has a credit loop."""
    folder = _run_opensm(file, engine, "-D", LOG_WITH_DUMPS)
    try:
        if f"{engine} tables configured" not in (folder / "opensm.log").read_text():
            return None
        result = support.verbfab("route", file, "--tables", folder, "--json", timeout=PATIENCE_S)
    finally:
        shutil.rmtree(folder)  # gigabytes, for a large tree
    if result.returncode != EXIT_BAD_ROUTES:
        result.check()
    report: Report = json.loads(result.stdout)
    is_sound = not report["credit_loop"] and not report["reach"]["hosts"]["unreachable"]
    return report if is_sound else None


def _compare(title: str, file: Path, engines: list[str]) -> Iterator[Figure]:
    ours = _route(file)
    theirs = {engine: report for engine in engines if (report := _opensm_report(file, engine))}
    if not theirs:
        raise support.CommandFailed(f"none of OpenSM's engines routes {title} without a loop")
    for name, part, key, unit in [
        ("busiest link", "load", "most", "routes"),
        ("mean congestion", "congestion", "mean", "flows"),
    ]:
        value, engine = min((report[part][key], engine) for engine, report in theirs.items())
        peer = Peer(f"OpenSM's {engine}", value)
        yield Figure(f"{title}: {name}", ours[part][key], unit, peer, Target("<=", 1))


def balance(_: Sampler) -> Iterator[Figure]:
    """Tables are the same in every run, so each is made once."""
    whole = dumped(SHAPE)
    yield from _compare(SHAPE, whole, ["ftree"])
    yield from _compare(f"{CUT_SHARE:.0%} of links cut", _with_links_cut(whole), DEGRADED_ENGINES)
    for name in REAL_FILES:
        file = SOURCE.parent / "shared/topologies" / f"{name}.topo"
        if file.exists():
            yield from _compare(name, saved(file.read_text()), ALL_ENGINES)
