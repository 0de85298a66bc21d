"""What a fabric costs before it carries anything."""

import re
import time
from collections.abc import Iterator
from pathlib import Path

import support

from ..figures import Figure, Target
from ..sampling import Sampler

SETTLE_S = 0.2
IDLE_S = 1.0


def _startup() -> dict[str, float]:
    # A fabric of a new name that is never entered, so that the timed command has to start it.
    command = support.Fabric().command("ibv_devinfo")
    start = time.perf_counter()
    support.run(*command).check()
    return {"ms": (time.perf_counter() - start) * 1e3}


def startup(sampler: Sampler) -> Iterator[Figure]:
    elapsed = sampler.medians(_startup)["ms"]
    yield Figure("verbfab run -- ibv_devinfo, from nothing", elapsed, "ms", target=Target("<", 50))


def cpu_ms(process: Path) -> float:
    threads = process.glob("task/*/schedstat")
    return sum(int(thread.read_text().split()[0]) for thread in threads) / 1e6


def idle_ms_per_s(*processes: Path) -> float:
    """The processor time of directories of /proc, once they have settled."""
    time.sleep(SETTLE_S)
    before = sum(map(cpu_ms, processes))
    time.sleep(IDLE_S)
    return (sum(map(cpu_ms, processes)) - before) / IDLE_S


def smaps_mb(process: Path, field: str) -> float:
    found = re.search(
        rf"^{field}:\s*(\d+) kB", (process / "smaps_rollup").read_text(), re.MULTILINE
    )
    assert found
    return int(found[1]) * 1024 / 1e6


def _idle() -> dict[str, float]:
    with support.Fabric() as fabric:
        fabric.run("ibv_devinfo").check()
        service = Path("/proc", str(fabric.query("status")["pid"]))
        return {"cpu": idle_ms_per_s(service), "memory": smaps_mb(service, "Rss")}


def idle(sampler: Sampler) -> Iterator[Figure]:
    values = sampler.medians(_idle)
    yield Figure("the service's processor time", values["cpu"], "ms/s", target=Target("<=", 0))
    yield Figure("the service's resident memory", values["memory"], "MB", target=Target("<", 10))
