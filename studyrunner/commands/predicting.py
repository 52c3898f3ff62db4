"""`predict`: a parametric model's fields at unseen parameters, as an HDF5 file."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from studyrunner.commands.field_file import FieldFile, check_new, field_file
from studyrunner.commands.new_data import number_columns
from studyrunner.commands.reduced_model import ReducedModel
from studyrunner.core.errors import InputError, suggest


def parse_assignments(assignments: Sequence[str]) -> dict[str, float]:
    at: dict[str, float] = {}
    for assignment in assignments:
        name, _, value = assignment.rpartition("=")
        try:
            number = float(value)
        except ValueError:
            name = ""
        if not name or name in at:
            raise InputError(f"--at {assignment}: expected NAME=NUMBER, once per parameter.")
        at[name] = number
    return at


def _name_the_model(file: FieldFile, model: ReducedModel) -> None:
    predicting = model.predicting
    file.attributes["run"] = predicting.origin.row()["run_id"]
    file.attributes["latents"] = predicting.latent_dim
    file.attributes["interpolation"] = predicting.predictor.choice.method.name


def _expected_error(model: ReducedModel, at: Mapping[str, float], inside: float) -> float:
    """Nothing is known of the error outside the sampled region."""
    return inside if model.encloses(model.place(at, extrapolate=True)) else np.nan


def predict_to_file(
    model: ReducedModel, at: Mapping[str, float], to: Path, *, extrapolate: bool
) -> None:
    """One array of (time, *space) per field, with the coordinates beside them."""
    check_new(to)
    history = model.predict(at, extrapolate=extrapolate)
    with field_file(to, model.description, {"time": len(history)}) as file:
        file.put(slice(None), history)
        file.add({"time": model.times(at)})
        _name_the_model(file, model)
        file.attributes["expected_error"] = _expected_error(model, at, model.expected_error)
        file.attributes.update(at)


def _cases(model: ReducedModel, table: Path, *, extrapolate: bool) -> list[dict[str, float]]:
    """All are checked before the first is predicted."""
    names = model.description.parameter_names
    columns = number_columns(table, names)
    for name in names:
        if name not in columns:
            raise InputError(f"{table} has no column of numbers '{name}'. {suggest(name, columns)}")
    rows = zip(*(columns[name].tolist() for name in names), strict=True)
    cases = [dict(zip(names, row, strict=True)) for row in rows]
    for number, at in enumerate(cases or [{}], 1):
        try:
            model.place(at, extrapolate=extrapolate)
        except InputError as error:
            raise InputError(f"row {number} of {table}: {error}" if cases else str(error)) from None
    return cases


def predict_table_to_file(model: ReducedModel, table: Path, to: Path, *, extrapolate: bool) -> None:
    """Likewise with a row of the table as each simulation, and an array for each parameter."""
    check_new(to)
    cases, inside = _cases(model, table, extrapolate=extrapolate), model.expected_error
    times = np.array([model.times(at) for at in cases])
    with field_file(
        to, model.description, {"simulation": len(cases), "time": times.shape[1]}
    ) as file:
        for index, at in enumerate(cases):
            file.put(index, model.predict(at, extrapolate=True))
        expected = [_expected_error(model, at, inside) for at in cases]
        file.add({"time": times, "expected_error": expected})
        file.add({name: [at[name] for at in cases] for name in model.description.parameter_names})
        _name_the_model(file, model)
