"""The columns that say how far a run's `rms_corr` can be trusted, and what it hides."""

import math

import numpy as np
from numpy.typing import NDArray

from studyrunner.data import series
from studyrunner.data.description import TRAINING, VALIDATION, Description
from studyrunner.statistics.correlation import rms_interval
from studyrunner.statistics.latents import Latents


def correlation_columns(
    about: Description,
    z: NDArray[np.float32],
    removal_cost: NDArray[np.float64],
    needed: float,
    *,
    takes_series: bool,
) -> dict[str, float]:
    """For the latents that `rms_corr` is taken over; `z` has a row for each of the samples."""
    if takes_series:
        training = judged = z[series.series_roles(about) == TRAINING]
        simulation: NDArray[np.int64] | None = np.arange(len(training))
    else:
        training, judged = z[about.role == TRAINING], z[about.role == VALIDATION]
        simulation = about.independent_simulations(VALIDATION)
    ranking = np.argsort(-removal_cost, kind="stable")
    count = int(np.fmax(2, needed))
    held_out, trained = Latents.of(judged), Latents.of(training)
    chosen = held_out.first_varying(ranking, count)
    bounds = rms_interval(judged[:, chosen], simulation) if len(chosen) else None
    return {
        "rms_corr_low": bounds.low if bounds else math.nan,
        "rms_corr_high": bounds.high if bounds else math.nan,
        "training_rms_corr": trained.rms_correlation(chosen, count),
        "pair_corr": held_out.largest_correlation(chosen),
        "training_pair_corr": trained.largest_correlation(chosen),
    }
