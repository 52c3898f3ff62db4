"""Whole simulations as samples, resampled to one length."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from studyrunner.core import files, locks, machine
from studyrunner.data.description import TRAINING, UNUSED, Description
from studyrunner.data.snapshots import Samples, Snapshots


def members(description: Description, simulation: int) -> NDArray[np.intp]:
    """The snapshots of a simulation that the study uses. They are stored one after the other."""
    start, end = description.simulation.searchsorted([simulation, simulation + 1])
    return np.asarray(start + np.flatnonzero(description.role[start:end] != UNUSED))


def lengths(description: Description) -> NDArray[np.intp]:
    return np.bincount(
        description.simulation[description.role != UNUSED], minlength=len(description.parameters)
    )


def common_length(description: Description) -> int:
    """That of the longest training simulation, so that none of them loses a step."""
    return int(lengths(description)[description.simulations(TRAINING)].max())


def is_steady(description: Description) -> bool:
    """Whether each simulation is one snapshot."""
    return bool(description.parameter_names) and common_length(description) == 1


def histories(description: Description, values: NDArray[Any]) -> NDArray[Any]:
    """Values per snapshot, as (training simulation, step, ...) at the common length."""
    length, training = common_length(description), description.simulations(TRAINING)
    return np.array([resample(values[members(description, each)], length) for each in training])


def resample(values: NDArray[Any], length: int) -> NDArray[Any]:
    """Stretch the first axis to `length` steps, linearly."""
    if len(values) == length:
        return values
    place = np.linspace(0, len(values) - 1, length)
    before, after = np.floor(place).astype(int), np.ceil(place).astype(int)
    share = (place - before).astype(values.dtype).reshape(-1, *(1 for _ in values.shape[1:]))
    return np.asarray(values[before] * (1 - share) + values[after] * share)


def series_roles(description: Description) -> NDArray[np.int8]:
    roles = np.zeros(len(description.parameters), np.int8)
    np.maximum.at(roles, description.simulation, description.role)
    return roles


def as_series(snapshots: Snapshots) -> Samples:
    """Samples of shape (field, time, *space), kept beside the snapshots in the cache."""
    description, path = snapshots.description, snapshots.folder / "series.f32"
    length, roles = common_length(description), series_roles(description)
    shape = (len(roles), description.shape[0], length, *description.shape[1:])
    with locks.exclusive(path.with_suffix(".lock")):
        if not path.exists() or path.stat().st_size != 4 * np.prod(shape):
            machine.check_disk(
                path.parent, 4 * np.prod(shape, dtype=float), "the series", machine.MOVE_CACHE
            )
            with files.drafted(path) as partial, partial.open("wb") as file:
                for simulation, role in enumerate(roles):
                    steps = snapshots.samples.values[members(description, simulation)]
                    steps = (
                        steps
                        if role != UNUSED
                        else np.zeros((length, *description.shape), np.float32)
                    )
                    file.write(np.ascontiguousarray(resample(steps, length).swapaxes(0, 1)).data)
    values = np.asarray(np.memmap(path, np.float32, "r", shape=shape))
    return Samples(
        values,
        roles,
        description.cell_sizes[:, None],
        description.coverage * length,
        description.gaps > 0,
    )
