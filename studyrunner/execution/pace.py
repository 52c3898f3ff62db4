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
    run_epochs: int = 0  # of the latest run

    def seconds(self, epochs: float) -> float:
        scoring = self.scoring_seconds / max(self.scored, 1)
        return epochs * self.training_seconds / self.epochs + scoring


class Pace:
    """Each network and recipe has its own, as they may differ a hundredfold."""

    def __init__(self) -> None:
        self._sums: dict[tuple[str | None, ...], _Sums] = defaultdict(_Sums)

    def trained(self, point: Point, epochs: float, seconds: float) -> None:
        sums = self._sums[point.kind]
        sums.run_epochs = point.epochs
        sums.epochs += epochs
        sums.training_seconds += seconds

    def scored(self, point: Point, seconds: float) -> None:
        sums = self._sums[point.kind]
        sums.scored += 1
        sums.scoring_seconds += seconds

    def knows(self, point: Point) -> bool:
        return self._sums[point.kind].epochs > 0

    def seconds(self, point: Point, epochs: float) -> float:
        """For so many epochs and the scoring.

        A whole run of a kind not yet seen is taken to last as long as those of the others.
        """
        if self.knows(point):
            return self._sums[point.kind].seconds(epochs)
        runs = (own.seconds(own.run_epochs) for own in self._sums.values() if own.epochs)
        return fmean(runs) * epochs / point.epochs
