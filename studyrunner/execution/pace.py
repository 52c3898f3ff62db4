"""How long runs take, as learned from those at work and those that have ended."""

from collections import defaultdict
from dataclasses import dataclass
from statistics import fmean

from studyrunner.store.points import Point


@dataclass
class _Sums:
    epochs: float = 0
    training_seconds: float = 0
    scored: int = 0  # runs
    scoring_seconds: float = 0


class Pace:
    """Each network and recipe has its own, as they may differ a hundredfold."""

    def __init__(self) -> None:
        self._sums: dict[tuple[str | None, ...], _Sums] = defaultdict(_Sums)

    def trained(self, point: Point, epochs: float, seconds: float) -> None:
        sums = self._sums[point.kind]
        sums.epochs += epochs
        sums.training_seconds += seconds

    def scored(self, point: Point, seconds: float) -> None:
        sums = self._sums[point.kind]
        sums.scored += 1
        sums.scoring_seconds += seconds

    def knows(self, point: Point) -> bool:
        return self._sums[point.kind].epochs > 0

    def seconds(self, point: Point, epochs: float) -> float:
        """For so many epochs and the scoring. A kind not yet seen is taken for the mean of all."""
        alike = [self._sums[point.kind]] if self.knows(point) else self._sums.values()
        return fmean(
            epochs * own.training_seconds / own.epochs + own.scoring_seconds / max(own.scored, 1)
            for own in alike
            if own.epochs
        )
