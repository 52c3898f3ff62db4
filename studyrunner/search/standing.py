"""How a point stands once it is owed no further run."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from studyrunner.search import goal
from studyrunner.store.table import Row

_WORST_FIRST = ("diverged", "collapsed", "stopped", "finished")


@dataclass(frozen=True)
class Standing:
    status: str  # of its worst seed; `failed` only if every seed failed
    scores: dict[str, float]  # means over its seeds; NaN for what could not be measured

    @classmethod
    def of(cls, rows: Sequence[Row], objectives: Iterable[str]) -> "Standing":
        statuses = {row["status"] for row in rows}
        scored = [row for row in rows if row["status"] not in ("failed", "diverged")]
        scores = {
            name: _mean(np.array([row.get(name) for row in scored], float), name)
            for name in (*goal.COLUMNS, *objectives)
        }
        return cls(next((s for s in _WORST_FIRST if s in statuses), "failed"), scores)

    @property
    def sound(self) -> bool:
        return self.status in ("finished", "stopped")


def by_point(rows: Iterable[Row]) -> dict[int, list[Row]]:
    grouped: dict[int, list[Row]] = {}
    for row in rows:
        grouped.setdefault(row["point"], []).append(row)
    return grouped


def has_newer_runs(rows: Iterable[Row]) -> bool:
    """Whether any was trained since format version 1, so that aligned runs are set aside."""
    trained = (row for row in rows if row["status"] in ("finished", "collapsed"))
    return any(row["format_version"] > 1 for row in trained)


def _mean(values: goal.Numbers, name: str) -> float:
    known = values[np.isfinite(values)]
    if not len(known) or (name in goal.BOUNDS and len(known) < len(values)):
        return np.nan
    return float(known.mean())
