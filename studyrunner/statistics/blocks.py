"""Cuts held-out samples into blocks that are nearly independent of each other."""

import math

import numpy as np
from numpy.typing import NDArray

FEWEST_BLOCKS = 5
_MOST_STRETCHES = 20  # more would hardly narrow an interval, and longer ones are more independent
_MOST_GROUPS = 100  # of simulations
_SHORTEST = 4  # snapshots in a stretch
_MEMORIES = 4  # autocorrelation times in a stretch


def autocorrelation_time(series: NDArray[np.float64]) -> float:
    """How many consecutive steps of (time, series) are worth one independent step.

    The series' pooled autocorrelation is summed up to its first zero, which also gives a periodic
    signal a finite time: about a third of its period.
    """
    steps = len(series)
    spectrum = np.fft.rfft(series - series.mean(axis=0), 2 * steps, axis=0)
    covariance = np.fft.irfft((abs(spectrum) ** 2).sum(axis=1))[:steps]
    if not covariance[0] > 0:
        return 1.0
    first_zero = int(np.argmax(np.r_[covariance, 0] <= 0))
    return float(1 + 2 * covariance[1:first_zero].sum() / covariance[0])


def block_starts(
    series: NDArray[np.float64], simulation: NDArray[np.int64] | None
) -> NDArray[np.intp] | None:
    """The first row of each block of (sample, series); None if there are too few blocks.

    Blocks are whole simulations, if each sample's is given. Otherwise they are stretches of time
    that are several times as long as the series' memory.
    """
    if simulation is None:
        starts = np.arange(len(series))
        length = max(_SHORTEST, math.ceil(_MEMORIES * autocorrelation_time(series)))
        count = min(len(series) // length, _MOST_STRETCHES)
    else:
        starts = np.flatnonzero(np.r_[True, simulation[1:] != simulation[:-1]])
        count = min(len(starts), _MOST_GROUPS)
    if count < FEWEST_BLOCKS:
        return None
    return starts[np.arange(count) * len(starts) // count]
