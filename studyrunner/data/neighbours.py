"""The training simulations around one that was never run, and their blend."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from studyrunner.data import series
from studyrunner.data.description import TRAINING, Description
from studyrunner.data.interpolation import enclosing_weights


def neighbours(description: Description, place: NDArray[np.float64]) -> dict[int, float]:
    """The training simulations around a place in parameter space, and their weights."""
    training = description.simulations(TRAINING)
    weights = enclosing_weights(description.parameters[training], place)
    return {int(s): float(w) for s, w in zip(training, weights, strict=True) if w}


def blend(description: Description, values: Any, near: dict[int, float]) -> NDArray[Any]:
    """The weighted mean of some simulations' per-snapshot values, at the common length."""
    length = series.common_length(description)
    return np.asarray(
        sum(
            w * series.resample(values[series.members(description, s)], length)
            for s, w in near.items()
        )
    )
