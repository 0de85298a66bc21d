"""What the machine itself can do, which no transport can beat."""

from collections.abc import Iterator

import support

from ..figures import Figure
from ..sampling import Sampler
from ..tools import bench_program, named_values, two_cores


def limits(sampler: Sampler) -> Iterator[Figure]:
    program = bench_program("machine_limits")
    values = sampler.medians(lambda: named_values(support.run(program, *two_cores())))
    yield Figure("a cache line between cores", values["cache_line_us"], "us")
    yield Figure("memcpy, 1 MiB", values["memcpy_mib_per_s"], "MiB/s")
