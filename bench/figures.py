"""A measured figure, its peer and its target, and how they are printed."""

import operator
from dataclasses import asdict, dataclass
from typing import Literal

RELATIONS = {"<": operator.lt, "<=": operator.le, ">=": operator.ge}


@dataclass(frozen=True)
class Peer:
    name: str
    value: float


@dataclass(frozen=True)
class Target:
    """A bound on the ratio to the peer, or on the value itself for a figure with no peer."""

    relation: Literal["<", "<=", ">="]
    bound: float


@dataclass(frozen=True)
class Figure:
    name: str
    value: float
    unit: str
    peer: Peer | None = None
    target: Target | None = None

    @property
    def ratio(self) -> float | None:
        return self.value / self.peer.value if self.peer else None

    @property
    def is_met(self) -> bool | None:
        if not self.target:
            return None
        judged = self.value if self.ratio is None else self.ratio
        return bool(RELATIONS[self.target.relation](judged, self.target.bound))

    def as_json(self) -> dict[str, object]:
        return {**asdict(self), "ratio": self.ratio, "met": self.is_met}


def _amount(value: float, unit: str) -> str:
    return f"{value:,.0f} {unit}" if value >= 100 else f"{value:.3g} {unit}"


def _cells(figure: Figure) -> list[str]:
    peer, target = figure.peer, figure.target
    cells = [figure.name, _amount(figure.value, figure.unit), "", "", "", "", ""]
    if peer:
        style = ".2f" if figure.value >= peer.value / 10 else ".2g"
        cells[2:5] = peer.name, _amount(peer.value, figure.unit), f"{figure.ratio:{style}} x"
    if target:
        cells[5] = f"{target.relation} {_amount(target.bound, 'x' if peer else figure.unit)}"
        cells[6] = "met" if figure.is_met else "MISSED"
    return cells


def print_table(title: str, figures: list[Figure]) -> None:
    heading = [title.upper(), "measured", "peer", "", "ratio", "target", ""]
    rows = [heading, *map(_cells, figures)]
    columns = [column for column in zip(*rows, strict=True) if any(column[1:])]
    widths = [max(map(len, column)) for column in columns]
    print()
    for row in zip(*columns, strict=True):
        print("  ".join(map(str.ljust, row, widths)).rstrip(), flush=True)
