"""What a prediction must beat: plain interpolation of the fields, or of POD's coefficients."""

import numpy as np
from numpy.typing import NDArray

from studyrunner.data import series
from studyrunner.data.basis import Basis
from studyrunner.data.description import TRAINING, VALIDATION, Description
from studyrunner.data.prediction_error import Predictor
from studyrunner.data.snapshots import Snapshots
from studyrunner.statistics.interpolation import LINEAR, RBF, Method, weigher

_MOST_TRIED = 30  # held-out simulations, for a rough error


def linear_interpolation(snapshots: Snapshots) -> Predictor:
    """Of the fields themselves."""
    description, length = snapshots.description, series.common_length(snapshots.description)
    training = description.simulations(TRAINING)
    weights = weigher(Method(LINEAR), description.parameters[training])

    def fields(simulation: int) -> NDArray[np.float32]:
        values = snapshots.samples.values[series.members(description, simulation)]
        return series.resample(np.nan_to_num(values, copy=False), length)

    def predict(place: NDArray[np.float64]) -> NDArray[np.float32]:
        shares = weights(place)
        near = np.flatnonzero(shares)
        return np.asarray(sum(float(shares[each]) * fields(training[each]) for each in near))

    return predict


def _splined(description: Description, coefficients: NDArray[np.float32]) -> Predictor:
    """To (time, mode)."""
    weights = weigher(Method(RBF), description.parameters[description.simulations(TRAINING)])
    histories = series.histories(description, coefficients)

    def predict(place: NDArray[np.float64]) -> NDArray[np.float32]:
        shares = weights(place)
        return np.tensordot(shares[shares != 0], histories[shares != 0], 1).astype(np.float32)

    return predict


def pod_with_splines(description: Description, basis: Basis) -> Predictor:
    splined = _splined(description, basis.coefficients)
    return lambda place: (splined(place) @ basis.modes).reshape(-1, *description.shape)


def rough_spline_error(description: Description, coefficients: NDArray[np.float32]) -> float:
    """From the coefficients alone; 0 if the data has no parameters."""
    if not description.parameter_names:
        return 0.0
    predict, held = _splined(description, coefficients), description.simulations(VALIDATION)
    squares = spread = 0.0
    for simulation in held[:: 1 + len(held) // _MOST_TRIED]:
        found = predict(description.parameters[simulation])
        truth = series.resample(coefficients[series.members(description, simulation)], len(found))
        squares, spread = squares + ((found - truth) ** 2).sum(), spread + (truth**2).sum()
    return float(np.sqrt(squares / spread)) if spread else 0.0
