"""The mean of paired differences, with an interval from a block bootstrap."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from studyrunner.uncertainty.blocks import block_starts

CONFIDENCE = 0.95
_RESAMPLES = 2000


@dataclass(frozen=True)
class Interval:
    low: float
    high: float


def mean_interval(
    differences: NDArray[np.float64], simulation: NDArray[np.int64] | None
) -> Interval | None:
    """A 95% interval for the mean of one difference per sample; None with too few blocks.

    The bootstrap is studentised and symmetric, since plain percentiles are far too narrow with few
    blocks. Its seed is fixed, so the same study always gives the same interval.
    """
    starts = block_starts(differences[:, None], simulation)
    if starts is None:
        return None
    sums, sizes = np.add.reduceat(differences, starts), np.diff(starts, append=len(differences))
    mean, standard_error = _mean_and_error(sums, sizes)
    drawn = np.random.default_rng(0).integers(len(starts), size=(_RESAMPLES, len(starts)))
    means, standard_errors = _mean_and_error(sums[drawn], sizes[drawn])
    varied = standard_errors > 1e-9 * standard_error  # not one block drawn every time
    if not varied.any():
        return Interval(float(mean), float(mean))
    reach = np.quantile(abs(means - mean)[varied] / standard_errors[varied], CONFIDENCE)
    return Interval(float(mean - reach * standard_error), float(mean + reach * standard_error))


def _mean_and_error(
    sums: NDArray[np.float64], sizes: NDArray[np.intp]
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The mean over all samples and its standard error; blocks lie along the last axis."""
    total = sizes.sum(axis=-1)
    mean = sums.sum(axis=-1) / total
    residuals = sums - np.asarray(mean)[..., None] * sizes
    return mean, np.sqrt((residuals**2).sum(axis=-1)) / total
