"""How much one error exceeds another on the same samples, by a paired block bootstrap."""

import numpy as np
from numpy.typing import NDArray

from studyrunner.statistics.blocks import block_starts
from studyrunner.statistics.interval import Interval

CONFIDENCE = 0.95
ROUNDING = 1e-12  # errors below this are equally exact
_RESAMPLES = 2000


def excess_interval(
    errors: NDArray[np.float64], baseline: NDArray[np.float64], simulation: NDArray[np.int64] | None
) -> Interval | None:
    """A 95% interval for (mean error − the baseline's) / the baseline's; None with too few blocks.

    It is taken on the logarithm of their ratio, where a block that is hard for both cancels out.
    The bootstrap is studentised, since plain percentiles are far too narrow with few blocks. Its
    seed is fixed, so a study always gives the same interval.
    """
    both = np.maximum(np.stack([errors, baseline]), ROUNDING)
    relative = both / both.mean(axis=1, keepdims=True)
    starts = block_starts((relative[0] - relative[1])[:, None], simulation)
    if starts is None:
        return None
    sums = np.add.reduceat(both, starts, axis=1)
    log_ratio, standard_error = _log_ratio(sums)
    drawn = np.random.default_rng(0).integers(len(starts), size=(_RESAMPLES, len(starts)))
    log_ratios, standard_errors = _log_ratio(sums[:, drawn])
    varied = standard_errors > 1e-9 * standard_error  # not one block drawn every time
    distances = abs(log_ratios - log_ratio)[varied] / standard_errors[varied]
    reach = np.quantile(distances, CONFIDENCE) * standard_error if varied.any() else 0.0
    with np.errstate(over="ignore"):
        return Interval(float(np.expm1(log_ratio - reach)), float(np.expm1(log_ratio + reach)))


def _log_ratio(sums: NDArray[np.float64]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The logarithm of the two totals' ratio, and its standard error, from (2, ..., block)."""
    totals = sums.sum(axis=-1)
    shares = sums / totals[..., None]
    return np.log(totals[0] / totals[1]), np.sqrt(((shares[0] - shares[1]) ** 2).sum(axis=-1))
