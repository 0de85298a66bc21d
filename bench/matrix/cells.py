"""The matrix's axes, which of their combinations exist, and how a user chooses among those."""

from itertools import product
from typing import NamedTuple

SIZES = {"8B": 8, "1KiB": 2**10, "16KiB": 2**14, "1MiB": 2**20}
QUEUE_PAIRS = {"1qp": 1, "64qp": 64}
TRANSFERS = ("write", "send", "read", "atomic")
OPERATIONS = {
    "verbs": (*TRANSFERS, "datagram", "connect", "register"),
    "wr": (*TRANSFERS, "datagram"),
    "cm": (*TRANSFERS, "datagram", "connect"),
    "ucx": (*TRANSFERS, "connect", "register"),
    "libfabric": ("send", "datagram", "connect", "register"),
    "mpi": TRANSFERS,
}
MIDDLEWARE = ("ucx", "libfabric", "mpi")
OWN_PROGRAMS_TIME = ("send", "connect", "register")  # through UCX and libfabric
SPECIAL_SIZES = {"atomic": ("8B",), "datagram": ("8B", "1KiB"), "connect": ("8B",)}
USUAL_SIZES = ("8B", "16KiB", "1MiB")
EXTREMES = (("8B", "latency"), ("1MiB", "stream"))
EVERY_CELL = "all"

# The first word of an axis is its usual one. No word is on two axes.
AXES = {
    "operation": OPERATIONS["verbs"],
    "interface": tuple(OPERATIONS),
    "size": tuple(SIZES),
    "load": ("latency", "stream"),
    "adapter": ("rxe", "mlx5", "hns", "usnic"),
    "path": ("direct", "packet", "wire"),
    "memory": ("default", "shared"),
    "waiting": ("poll", "events"),
    "queue_pairs": tuple(QUEUE_PAIRS),
}
SETTINGS = ("adapter", "path", "memory", "waiting", "queue_pairs")


class Cell(NamedTuple):
    operation: str
    interface: str
    size: str
    load: str
    adapter: str
    path: str
    memory: str
    waiting: str
    queue_pairs: str

    def __str__(self) -> str:
        """A pattern that chooses just this cell."""
        return ",".join(self)

    def is_usual(self, *axes: str) -> bool:
        return all(getattr(self, axis) == AXES[axis][0] for axis in axes)

    def exists(self) -> bool:
        sizes = SPECIAL_SIZES.get(self.operation, USUAL_SIZES)
        if self.operation not in OPERATIONS[self.interface] or self.size not in sizes:
            return False
        if self.adapter == "usnic" and self[:2] != ("datagram", "libfabric"):
            return False
        return self.is_usual(*self._fixed_axes())

    def _fixed_axes(self) -> list[str]:
        """Those that mean nothing here, or that the measuring program cannot vary."""
        fixed = {
            "connect": ["load", "waiting"],
            "register": ["load", "waiting", "queue_pairs", "path"],
            "mpi": ["waiting", "queue_pairs"],
            "usnic": ["path"],
        }
        if self.operation not in OWN_PROGRAMS_TIME:
            # ucx_perftest can sleep for ever where arming a CQ ignores its earlier completions.
            fixed["ucx"] = ["waiting", "queue_pairs"]
            fixed["libfabric"] = ["load", "waiting", "queue_pairs"]
        return [axis for word in self for axis in fixed.get(word, [])]

    def is_quick(self) -> bool:
        """One thing at a time is unusual. Middleware starts slowly, so it has fewer cells."""
        unusual = sum(not self.is_usual(axis) for axis in SETTINGS)
        if self.interface in MIDDLEWARE:
            if self.operation not in ("datagram", *OWN_PROGRAMS_TIME):
                return not unusual and (self.size, self.load) in EXTREMES
            is_message = self.operation in ("send", "datagram")
            return unusual <= (is_message and (self.size, self.load) in EXTREMES)
        return unusual <= self.is_usual("interface")


def choose(pattern: str = EVERY_CELL, *, quick: bool = False) -> list[Cell]:
    """A pattern is words with commas between. An axis that it names keeps only those words."""
    words = set(pattern.replace(",", " ").split()) - {EVERY_CELL}
    if unknown := words.difference(*AXES.values()):
        known = "; ".join(" ".join(axis) for axis in AXES.values())
        raise ValueError(f"no cell has {', '.join(sorted(unknown))}; choose from: {known}")
    axes = ([word for word in axis if word in words] or axis for axis in AXES.values())
    cells = [cell for cell in map(Cell._make, product(*axes)) if cell.exists()]
    if quick:
        cells = [cell for cell in cells if cell.is_quick()]
    if not cells:
        raise ValueError(f"no {'quick ' if quick else ''}cell is {pattern}; leave a word out")
    return cells
