"""Bounds on the RMS correlation of latents, from a jackknife over blocks."""

import numpy as np
from numpy.typing import NDArray

from studyrunner.statistics.blocks import block_starts
from studyrunner.statistics.interval import Interval

FEWEST_SAMPLES = 20  # with fewer, a correlation's error is far from normal
_LEADING = 10  # latents whose products set the blocks' length


def rms_interval(z: NDArray[np.floating], simulation: NDArray[np.int64] | None) -> Interval | None:
    """Bounds for the latents (sample, latent), each at 95%; None if there is too little data.

    Chance alone raises the measured RMS correlation above the true one. The lower bound takes that
    off. The upper bound does not, so it is never below what was measured.
    """
    if z.shape[1] < 2:
        return Interval(0.0, 0.0)
    if len(z) < FEWEST_SAMPLES:
        return None
    centred = z - z.mean(axis=0, dtype=np.float64)
    unit = centred / centred.std(axis=0)
    starts = block_starts(_influences(unit[:, :_LEADING]), simulation)
    if starts is None:
        return None
    pairs = _pairs(len(unit), unit.sum(axis=0), unit.T @ unit)
    errors = _jackknife_errors(unit, starts)
    if not np.isfinite(errors).all():  # a latent varies within one block only
        return None
    measured = float(np.sqrt((pairs**2).mean()))
    direction = pairs / np.linalg.norm(pairs) if measured else np.ones(len(pairs))
    variance = float((errors**2).sum()) / len(pairs)
    variance_along = float(((errors @ direction) ** 2).sum()) / len(pairs)
    from scipy.special import stdtrit  # here, as `status` has no need to wait for SciPy

    quantile = stdtrit(len(starts) - 1, 0.95)
    # Correlations that are small in this sample need not be in the next, so the error along them
    # counts as at least that of an average direction.
    margin = quantile * np.sqrt(max(variance_along, variance / len(pairs)))
    by_chance = max(variance - variance_along, 0)
    low = np.sqrt(max(max(measured - margin, 0) ** 2 - by_chance, 0))
    return Interval(float(low), float(min(measured + margin, 1)))


def _influences(unit: NDArray[np.float64]) -> NDArray[np.float64]:
    """What each sample adds to each pair's correlation, as (sample, pair)."""
    first, second = (unit[:, index] for index in np.triu_indices(unit.shape[1], 1))
    products = first * second
    return np.asarray(products - products.mean(axis=0) * (first**2 + second**2) / 2)


def _pairs(
    count: int, sums: NDArray[np.float64], products: NDArray[np.float64]
) -> NDArray[np.float64]:
    """Each pair's correlation, from the latents' sums and the sums of their products."""
    covariance = products - np.outer(sums, sums) / count
    variance = covariance.diagonal()
    deviation = np.sqrt(np.where(variance > 1e-9 * count, variance, np.nan))
    return np.asarray((covariance / np.outer(deviation, deviation))[np.triu_indices(len(sums), 1)])


def _jackknife_errors(unit: NDArray[np.float64], starts: NDArray[np.intp]) -> NDArray[np.float64]:
    """As (block, pair), scaled so that a pair's squares sum to its correlation's variance."""
    sums, products = unit.sum(axis=0), unit.T @ unit
    without = np.array(
        [
            _pairs(len(unit) - len(block), sums - block.sum(axis=0), products - block.T @ block)
            for block in np.split(unit, starts[1:])
        ]
    )
    return np.asarray((without - without.mean(axis=0)) * np.sqrt(1 - 1 / len(starts)))
