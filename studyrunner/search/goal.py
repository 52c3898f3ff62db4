"""What a study is after: the fewest uncorrelated latents that give up little accuracy.

The sampler, successive halving and the recommendation all ask this module (docs/methods.md).
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from studyrunner.core.families import is_custom
from studyrunner.store.folder import StudyFolder
from studyrunner.store.results import Assessment

CORRELATION = 0.15  # the largest `rms_corr` of disentangled latents, unless the study sets it
_PAIR = 0.5  # the largest correlation of any two of them, which an RMS over many pairs would hide
SMALLEST_GAIN = 0.01  # an error that is lower by a smaller share is no better in practice
GOOD_ENOUGH = 0.01  # an `nmse` below which no further latent is worth having
_ERRORS_OF_USES = ("prediction_error", "forecast_error")
BOUNDS = ("rms_corr_low", "rms_corr_high")  # a point has them only if each of its seeds has
COLUMNS = (
    "nmse", "mean_nmse", "needed", "rms_corr", "rms_corr_low", "rms_corr_high",
    "training_rms_corr", "pair_corr", "training_pair_corr",
)  # fmt: skip

Numbers = NDArray[np.float64]


class Scores(Protocol):
    """The `COLUMNS`, `latents` and the goal's error, of a run, a point or a table; or NaN."""

    def __getitem__(self, column: str, /) -> Any: ...


class Disentangled(StrEnum):
    YES = "yes"
    NO = "no"
    UNTOLD = "too few to tell"


def _column(scores: Scores, name: str) -> Numbers:
    return np.asarray(scores[name], float)


def _size(scores: Scores) -> Numbers:
    """The number of latents. Among models with as many, those that need fewer come first.

    One whose `needed` is missing or infinite comes last among them.
    """
    latents, needed = _column(scores, "latents"), _column(scores, "needed")
    return np.asarray(latents - 1 + np.fmin(needed, latents + 0.25) / latents)


@dataclass(frozen=True)
class Goal:
    error: str  # nmse; or the first objective, if that is a use's error
    error_factor: float
    variance_share: float
    correlation: float
    seeds: int
    target: float | None = None  # an `nmse` to reach

    @classmethod
    def of(cls, folder: StudyFolder) -> "Goal":
        return cls.stated(folder.manifest.study, folder.manifest.objectives)

    @classmethod
    def stated(cls, study: Mapping[str, Any], objectives: Sequence[str]) -> "Goal":
        """By a resolved study file."""
        first = objectives[0]
        return cls(
            error=first if first in _ERRORS_OF_USES or is_custom(first) else "nmse",
            error_factor=study["recommend"]["error_factor"],
            variance_share=study["recommend"]["variance_share"],
            correlation=study["recommend"].get("correlation") or CORRELATION,
            seeds=study["search"]["seeds"],
            target=study["recommend"].get("error"),
        )

    def scores_of(self, assessment: Assessment, latents: int) -> dict[str, Numbers]:
        """A run's scores, as a table of one row."""
        scores = {name: assessment.score(name) for name in (*COLUMNS, self.error)}
        return {n: np.array([value], float) for n, value in (scores | {"latents": latents}).items()}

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

    def good_enough(self, best: Scores) -> float:
        return self.target or GOOD_ENOUGH * min(float(best["mean_nmse"]), 1)

    def error_limit(self, best: Scores) -> float:
        """The highest `nmse` that gives up little; `best` is the point with the lowest."""
        lowest, mean = float(best["nmse"]), float(best["mean_nmse"])
        if self.target and lowest <= self.target:
            return self.target
        near = min(self.error_factor * lowest, mean - self.variance_share * (mean - lowest))
        return max(near, lowest, self.good_enough(best))

    def accurate(self, scores: Scores, best: Scores) -> NDArray[np.bool_]:
        """Better than the training mean, and within the limit."""
        nmse, mean_nmse = _column(scores, "nmse"), _column(scores, "mean_nmse")
        return (nmse <= self.error_limit(best)) & (nmse < (1 - SMALLEST_GAIN) * mean_nmse)

    def cost(self, scores: Scores, best: Scores) -> Numbers:
        """Lower is better; of equal costs, the lower error wins.

        From 0 to 1: accurate and uncorrelated, by their latents. From 1 to 2: accurate only,
        by correlation. From 2 to 3: the rest, by error.
        """
        error = np.nan_to_num(_column(scores, self.error), nan=1e30, posinf=1e30)
        by_error = 3 - 1 / (1 + error)
        if self.error != "nmse":
            return by_error
        size = _size(scores)
        correlation = np.nan_to_num(self.judged_correlation(scores), nan=1)
        accurate = self.accurate(scores, best)
        return np.select(
            [accurate & self.uncorrelated(scores), accurate],
            [size / (size + 5), 1 + 0.99 * correlation],
            by_error,
        )

    def smooth_cost(self, scores: Scores, best: Scores) -> Numbers:
        """`cost` with slopes in place of its steps, for a sampler that fits a surface to it."""
        nmse = np.nan_to_num(_column(scores, "nmse"), nan=1).clip(1e-300, 1e3)
        excess = np.log(nmse / np.clip(_column(best, "nmse"), 1e-300, nmse))
        correlation = np.nan_to_num(self.judged_correlation(scores), nan=1)
        too_inaccurate = np.log(np.maximum(nmse / max(self.error_limit(best), 1e-300), 1))
        too_correlated = np.log(np.maximum(correlation / self.correlation, 1))
        latents = _column(scores, "latents")
        size = np.log(latents * np.fmin(_column(scores, "needed"), latents)) / 2
        return np.asarray(size + 0.1 * excess + 3 * np.log1p(too_inaccurate + too_correlated))

    def trade_offs(self, scores: Scores) -> dict[str, Numbers]:
        """What `cost` weighs, lower being better: a point that another beats on all cannot win."""
        if self.error != "nmse":
            return {self.error: _column(scores, self.error)}
        return {
            "nmse": _column(scores, "nmse"),
            "rms_corr": np.maximum(self.judged_correlation(scores), self.correlation),
            "latents": _size(scores),
        }
