"""Finds the error of POD with as many modes as a model has latents, in the saved baselines."""

from collections.abc import Mapping
from typing import Any

from studyrunner.core.families.family import Settings
from studyrunner.data.description import TRAINING, Description
from studyrunner.data.sampling import sampling_of
from studyrunner.store.points import Point


def latent_count(model: str, settings: Settings) -> int:
    """All its latents, in whatever groups."""
    return Point(model, settings).latents


def pod_index(model: str, settings: Settings, length: int, description: Description) -> int | None:
    """The place with that many modes in a curve of POD's errors, if the curve is that long."""
    modes, sampling = latent_count(model, settings), sampling_of(model)
    if modes >= length and sampling.spans_time:
        modes = len(description.simulations(TRAINING))  # there are no more
    return modes if modes < length else None


def pod_nmse(
    model: str, settings: Settings, baselines: Mapping[str, Any], description: Description
) -> float | None:
    curve = baselines.get(sampling_of(model).pod_name, ())
    index = pod_index(model, settings, len(curve), description) if curve else None
    return None if index is None else float(curve[index])
