"""What a study is after: the fewest uncorrelated latents that give up little accuracy.

The sampler, successive halving and the recommendation all ask this module (docs/methods.md).
"""

from dataclasses import dataclass
from enum import StrEnum
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from studyrunner.store.folder import StudyFolder
from studyrunner.store.results import Assessment

CORRELATION = 0.15  # the largest `rms_corr` of disentangled latents, unless the study sets it
_PAIR = 0.5  # the largest correlation of any two of them, which an RMS over many pairs would hide
SMALLEST_GAIN = 0.01  # an error that is lower by a smaller share is no better in practice
BOUNDS = ("rms_corr_low", "rms_corr_high")  # a point has them only if each of its seeds has
COLUMNS = (
    "nmse", "mean_nmse", "prediction_error", "needed", "rms_corr", "rms_corr_low", "rms_corr_high",
    "training_rms_corr", "pair_corr", "training_pair_corr",
)  # fmt: skip

Numbers = NDArray[np.float64]


class Scores(Protocol):
    """The `COLUMNS` of one run or point, or of a table of them. NaN where one was not measured."""

    def __getitem__(self, column: str, /) -> Any: ...


class Disentangled(StrEnum):
    YES = "yes"
    NO = "no"
    UNTOLD = "too few to tell"


def scores_of(assessment: Assessment) -> dict[str, Numbers]:
    """A run's scores, as a table of one row."""
    return {name: np.array([assessment.score(name)], float) for name in COLUMNS}


def _column(scores: Scores, name: str) -> Numbers:
    return np.asarray(scores[name], float)


@dataclass(frozen=True)
class Goal:
    error: str  # nmse, or prediction_error where that is what the study minimises
    error_factor: float
    variance_share: float
    correlation: float
    seeds: int

    @classmethod
    def of(cls, folder: StudyFolder) -> "Goal":
        study, predicts = folder.manifest.study, folder.manifest.objectives[0]
        return cls(
            error="prediction_error" if predicts == "prediction_error" else "nmse",
            error_factor=study["recommend"]["error_factor"],
            variance_share=study["recommend"]["variance_share"],
            correlation=study["recommend"].get("correlation") or CORRELATION,
            seeds=study["search"]["seeds"],
        )

    @property
    def pair_correlation(self) -> float:
        return max(_PAIR, self.correlation)

    def disentangled(self, scores: Scores) -> NDArray[np.str_]:
        """Yes or no only if the held-out data puts `rms_corr` on one side of the threshold.

        One strongly correlated pair rules out a yes, and is a no if the training data shows it too.
        """
        low, high = (_column(scores, name) for name in BOUNDS)
        pair = _column(scores, "pair_corr") > self.pair_correlation
        confirmed = pair & (_column(scores, "training_pair_corr") > self.pair_correlation)
        return np.select(
            [
                (high <= self.correlation) & ~pair,
                (low > self.correlation) | (confirmed & (low >= 0)),
            ],
            [Disentangled.YES, Disentangled.NO],
            Disentangled.UNTOLD,
        )

    def judged_correlation(self, scores: Scores) -> Numbers:
        """`rms_corr`; where held-out data is too scarce to tell, that on the training data.

        It is raised above the threshold if a single pair is above its own.
        """
        held_out, training = (
            np.fmax(
                _column(scores, f"{split}rms_corr"),
                _column(scores, f"{split}pair_corr") / self.pair_correlation * self.correlation,
            )
            for split in ("", "training_")
        )
        untold = (self.disentangled(scores) == Disentangled.UNTOLD) & ~np.isnan(training)
        return np.where(untold, training, held_out)

    def uncorrelated(self, scores: Scores) -> NDArray[np.bool_]:
        """Disentangled, or likely to be: as far as the data goes."""
        return self.judged_correlation(scores) <= self.correlation

    def accurate(self, scores: Scores, best: Scores) -> NDArray[np.bool_]:
        """Better than the training mean, and close to the point with the lowest `nmse`."""
        nmse, mean_nmse = _column(scores, "nmse"), _column(scores, "mean_nmse")
        lowest = _column(best, "nmse")
        explains = mean_nmse - nmse >= self.variance_share * (_column(best, "mean_nmse") - lowest)
        close = (nmse <= self.error_factor * lowest) & explains
        return (close | (nmse <= lowest)) & (nmse < (1 - SMALLEST_GAIN) * mean_nmse)

    def cost(self, scores: Scores, best: Scores) -> Numbers:
        """Lower is better; of equal costs, the lower error wins.

        From 0 to 1: accurate and uncorrelated, by the latents needed. From 1 to 2: accurate only,
        by correlation. From 2 to 3: the rest, by error.
        """
        error = np.nan_to_num(_column(scores, self.error), nan=1e30, posinf=1e30)
        by_error = 3 - 1 / (1 + error)
        if self.error != "nmse":
            return by_error
        needed = np.nan_to_num(_column(scores, "needed"), nan=1e9)
        correlation = np.nan_to_num(self.judged_correlation(scores), nan=1)
        accurate = self.accurate(scores, best)
        return np.select(
            [accurate & self.uncorrelated(scores), accurate],
            [needed / (needed + 5), 1 + 0.99 * correlation],
            by_error,
        )

    def smooth_cost(self, scores: Scores, best: Scores) -> Numbers:
        """`cost` with slopes in place of its steps, for a sampler that fits a surface to it."""
        nmse = np.nan_to_num(_column(scores, "nmse"), nan=1).clip(1e-300, 1e3)
        excess = np.log(nmse / np.clip(_column(best, "nmse"), 1e-300, nmse))
        correlation = np.nan_to_num(self.judged_correlation(scores), nan=1)
        too_inaccurate = np.maximum(excess - np.log(self.error_factor), 0)
        too_correlated = np.log(np.maximum(correlation / self.correlation, 1))
        needed = np.log(np.nan_to_num(_column(scores, "needed"), nan=1))
        return np.asarray(needed + 0.1 * excess + 3 * np.log1p(too_inaccurate + too_correlated))

    def trade_offs(self, scores: Scores) -> dict[str, Numbers]:
        """What `cost` weighs, lower being better: a point that another beats on all cannot win."""
        if self.error != "nmse":
            return {self.error: _column(scores, self.error)}
        return {
            "nmse": _column(scores, "nmse"),
            "rms_corr": np.maximum(self.judged_correlation(scores), self.correlation),
            "needed": _column(scores, "needed"),
        }
