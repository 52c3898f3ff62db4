"""Scores predictions of held-out simulations, for models and baselines alike."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from studyrunner.data import series
from studyrunner.data.description import Description
from studyrunner.data.snapshots import Snapshots, chunks

Predictor = Callable[[NDArray[np.float64]], NDArray[np.floating]]  # to (time, field, *space)


@dataclass(frozen=True)
class PredictionErrors:
    """‖prediction − truth‖ / ‖truth − training mean‖, standardised, from sums per simulation."""

    squares: NDArray[np.float64]
    spread: NDArray[np.float64]

    @property
    def pooled(self) -> float:
        return float(np.sqrt(self.shares.mean()))

    @property
    def per_simulation(self) -> NDArray[np.float64]:
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.sqrt(self.squares / self.spread)

    @property
    def shares(self) -> NDArray[np.float64]:
        """Per simulation, such that their mean is the pooled error's square."""
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.asarray(self.squares / self.spread.mean())


def _squares(steps: NDArray[np.floating], description: Description) -> float:
    parts = chunks(np.arange(len(steps)), steps[0].size)
    cells = description.cell_sizes
    return float(sum(np.nansum(steps[part] ** 2 * cells, dtype=np.float64) for part in parts))


def prediction_errors(snapshots: Snapshots, role: int, predict: Predictor) -> PredictionErrors:
    description, sums = snapshots.description, []
    for simulation in description.simulations(role):
        predicted = predict(description.parameters[simulation])
        truth = series.resample(
            snapshots.samples.values[series.members(description, simulation)], len(predicted)
        )
        sums.append([_squares(predicted - truth, description), _squares(truth, description)])
    return PredictionErrors(*np.transpose(sums))
