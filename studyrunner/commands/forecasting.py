"""`forecast`: the snapshots that follow those of a file, or of the study's own data."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from studyrunner.commands.coding import decoded
from studyrunner.commands.field_file import check_new, field_file
from studyrunner.commands.new_data import check_in_step, pieces_of
from studyrunner.commands.reduced_model import ReducedModel
from studyrunner.core.errors import InputError
from studyrunner.data import stretches


@dataclass(frozen=True)
class _Start:
    latents: NDArray[Any]  # of one simulation's last snapshots
    time: float  # of the last one
    step: float
    place: NDArray[np.float64]


def _end_of_study(model: ReducedModel) -> _Start:
    description, history = model.description, model.forecaster.history
    rows = stretches.stretches(description)[-1][-history:]
    place = description.parameters[description.simulation[rows[-1]]]
    step = stretches.time_step(description)
    return _Start(model.latents[rows], description.time[rows[-1]], step, place)


def _ends_of_data(model: ReducedModel, data: str, *, own_parameters: bool) -> Iterator[_Start]:
    description, history = model.description, model.forecaster.history
    pieces = pieces_of(model.origin, data, parameters=own_parameters)
    for _, simulation in groupby(pieces, lambda piece: piece.simulation):
        z, times = np.empty((0, model.latent_dim)), np.empty(0)
        for piece in simulation:
            z = np.concatenate([z, model.encode(piece.values[-history:])])[-history:]
            times = np.concatenate([times, piece.times])[-max(history, 2) :]
        check_in_step(description, times, piece)
        is_in_units = piece.has_times and "time" in description.geometry.labels
        step = stretches.time_step(description) if is_in_units else 1
        step = times[-1] - times[-2] if not is_in_units and len(times) > 1 else step
        yield _Start(z, times[-1], step, piece.parameters)


def forecast_to_file(
    model: ReducedModel,
    data: str | None,
    steps: int,
    to: Path,
    at: Mapping[str, float],
    *,
    extrapolate: bool,
) -> None:
    """Each simulation of `data` is continued. `at` takes the place of their own parameters."""
    check_new(to)
    names = model.description.parameter_names
    starts = list(_ends_of_data(model, data, own_parameters=not at)) if data else []
    starts, rollouts = starts or [_end_of_study(model)], []
    for start in starts:
        if len(start.place) < len(names) and not at:
            raise InputError(f"{data} does not give its {', '.join(names)}. Add --at NAME=VALUE.")
        values = at or dict(zip(names, start.place, strict=True))
        is_known = not (data or at)
        place = model.place(values, extrapolate=extrapolate or is_known) if values else start.place
        rollouts.append(model.rollout(start.latents, steps, place))
    several = len(starts) > 1
    axes = ({"simulation": len(starts)} if several else {}) | {"time": steps}
    with field_file(to, model.description, axes) as file:
        for index, z in enumerate(rollouts):
            for rows, fields in decoded(model, z):
                file.put((index, rows) if several else rows, fields)
        arrays = {
            "time": np.array([own.time + own.step * np.arange(1, steps + 1) for own in starts]),
            "latents": np.array(rollouts),
            "blown_up": np.maximum.accumulate(model.forecaster.is_blown_up(np.array(rollouts)), 1),
        }
        file.add({name: values if several else values[0] for name, values in arrays.items()})
        file.attributes["validation_nmse"] = model.origin.row().get("forecast_error") or np.nan
