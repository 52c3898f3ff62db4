"""Scores predictions of held-out simulations, for models and baselines alike."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from studyrunner.data import series
from studyrunner.data.snapshots import Snapshots

Predictor = Callable[[NDArray[np.float64]], NDArray[np.floating]]  # to (time, field, *space)


def prediction_errors(
    snapshots: Snapshots, role: int, predict: Predictor
) -> tuple[float, NDArray[np.float64]]:
    """‖prediction − truth‖ / ‖truth − training mean‖, standardised: pooled, and per simulation."""
    about, sums = snapshots.description, []
    for simulation in about.simulations(role):
        predicted = predict(about.parameters[simulation])
        truth = series.resample(
            snapshots.samples.values[series.members(about, simulation)], len(predicted)
        )
        steps = [
            [
                np.nansum(values**2 * about.weight, dtype=np.float64)
                for values in (guess - true, true)
            ]
            for guess, true in zip(predicted, truth, strict=True)
        ]
        sums.append(np.sum(steps, axis=0))
    error, spread = np.transpose(sums)
    with np.errstate(divide="ignore", invalid="ignore"):
        return float(np.sqrt(error.sum() / spread.sum())), np.sqrt(error / spread)
