"""How a point stands once it is owed no further run."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from studyrunner.search import goal
from studyrunner.store.results import TRAINED, UNSCORED, RunResult, Status

_WORST_FIRST = (Status.DIVERGED, Status.COLLAPSED, Status.STOPPED, Status.FINISHED)


@dataclass(frozen=True)
class Standing:
    status: Status  # of its worst seed; failed only if every seed failed
    scores: dict[str, float]  # means over its seeds; NaN for what could not be measured

    @classmethod
    def of(cls, results: Sequence[RunResult], objectives: Iterable[str]) -> "Standing":
        statuses = {result.status for result in results}
        scored = [result for result in results if result.status not in UNSCORED]
        scores = {
            name: _mean(np.array([result.score(name) for result in scored], float), name)
            for name in (*goal.COLUMNS, *objectives)
        }
        scores["latents"] = results[0].point.latents if results else np.nan
        return cls(next((s for s in _WORST_FIRST if s in statuses), Status.FAILED), scores)

    @property
    def sound(self) -> bool:
        return self.status in (Status.FINISHED, Status.STOPPED)


def by_point(results: Iterable[RunResult]) -> dict[int, list[RunResult]]:
    grouped: dict[int, list[RunResult]] = {}
    for result in results:
        grouped.setdefault(result.point_number, []).append(result)
    return grouped


def has_newer_runs(results: Iterable[RunResult]) -> bool:
    """Whether any was trained since format version 1, so that aligned runs are set aside."""
    return any(result.status in TRAINED and result.format_version != 1 for result in results)


def _mean(values: goal.Numbers, name: str) -> float:
    known = values[np.isfinite(values)]
    if not len(known) or (name in goal.BOUNDS and len(known) < len(values)):
        return np.nan
    return float(known.mean())
