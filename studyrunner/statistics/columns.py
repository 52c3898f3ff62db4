"""The columns that say how far a run's `rms_corr` can be trusted, and what it hides."""

import math

import numpy as np
from numpy.typing import NDArray

from studyrunner.data.description import TRAINING, Description
from studyrunner.data.sampling import Sampling
from studyrunner.statistics.correlation import rms_interval
from studyrunner.statistics.latents import Latents


def correlation_columns(
    description: Description,
    sampling: Sampling,
    z: NDArray[np.float32],
    removal_cost: NDArray[np.float64],
    needed: float,
) -> dict[str, float]:
    """For the latents that `rms_corr` is taken over; `z` has a row for each of the samples."""
    roles = sampling.roles(description)
    training, judged = z[roles == TRAINING], z[roles == sampling.judged_role]
    simulation = sampling.independent_units(description, sampling.judged_role)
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
