"""The latents of a simulation that was never run, from those of its neighbours."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from studyrunner.core.model_spec import ModelSpec
from studyrunner.data import series
from studyrunner.data.description import TRAINING, Description
from studyrunner.data.interpolation import enclosing_weights, spherical_mean


def neighbours(about: Description, place: NDArray[np.float64]) -> dict[int, float]:
    """The training simulations around a place in parameter space, and their weights."""
    training = about.simulations(TRAINING)
    weights = enclosing_weights(about.parameters[training], place)
    return {int(s): float(w) for s, w in zip(training, weights, strict=True) if w}


def blend(about: Description, values: Any, near: dict[int, float]) -> NDArray[Any]:
    """The weighted mean of some simulations' per-snapshot values, at the common length."""
    length = series.common_length(about)
    return np.asarray(
        sum(w * series.resample(values[series.members(about, s)], length) for s, w in near.items())
    )


def predicted_latents(
    spec: ModelSpec, about: Description, latents: NDArray[np.float32], place: NDArray[np.float64]
) -> NDArray[np.float32]:
    """One row for a series model, by slerp per group; else one per time step, linearly."""
    near = neighbours(about, place)
    if not spec.takes_series:
        return blend(about, latents, near).astype(np.float32)
    groups = np.split(latents[list(near)].astype(float), np.cumsum(spec.groups)[:-1], axis=1)
    weights = np.array(list(near.values()))
    return np.concatenate([spherical_mean(g, weights) for g in groups])[None].astype(np.float32)
