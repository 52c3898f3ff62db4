"""A model's error against a baseline's on the same held-out data: better, worse, or a tie."""

from dataclasses import dataclass
from enum import StrEnum

import numpy as np
from numpy.typing import NDArray

from studyrunner.search.goal import SMALLEST_GAIN
from studyrunner.statistics.bootstrap import ROUNDING, excess_interval
from studyrunner.statistics.interval import Interval

_PLAIN_GAIN = 0.5  # with no interval, only a gain of this share speaks for a model


class Outcome(StrEnum):
    BETTER = "better"
    TIE = "tie"
    WORSE = "worse"
    AHEAD = "ahead, no interval"
    NOT_AHEAD = "not ahead, no interval"


@dataclass(frozen=True)
class Contest:
    error: float
    baseline: float
    interval: Interval | None = None  # of `excess`
    recorded: bool = False  # whether both errors are known for each sample

    @classmethod
    def of_samples(
        cls,
        errors: NDArray[np.float64],
        baseline: NDArray[np.float64],
        simulation: NDArray[np.int64] | None,
    ) -> "Contest":
        interval = excess_interval(errors, baseline, simulation)
        return cls(float(errors.mean()), float(baseline.mean()), interval, recorded=True)

    @property
    def excess(self) -> float:
        """Model minus baseline, as a share of the baseline's error."""
        return max(self.error, ROUNDING) / max(self.baseline, ROUNDING) - 1

    @property
    def outcome(self) -> Outcome:
        if self.interval is None:
            return Outcome.AHEAD if self.excess < -SMALLEST_GAIN else Outcome.NOT_AHEAD
        if abs(self.excess) <= SMALLEST_GAIN or self.interval.low <= 0 <= self.interval.high:
            return Outcome.TIE
        return Outcome.BETTER if self.excess < 0 else Outcome.WORSE

    @property
    def model_wins(self) -> bool:
        """The baseline is simpler, so the model has to show that it is better."""
        if self.interval is None:
            return self.excess < -_PLAIN_GAIN
        return self.outcome == Outcome.BETTER

    @property
    def model_may_win(self) -> bool:
        """It wins, or it is ahead and there is no interval to doubt that by."""
        return self.outcome in (Outcome.BETTER, Outcome.AHEAD)
