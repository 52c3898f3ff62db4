"""`predict`: a parametric model's fields at unseen parameters, as an HDF5 file."""

from collections.abc import Sequence
from pathlib import Path

import h5py

from studyrunner.commands.loading import load_model
from studyrunner.core import files
from studyrunner.core.errors import InputError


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


def predict_to_file(
    study: str | Path,
    at: dict[str, float],
    to: Path,
    run_id: str | None,
    *,
    latents: int | None,
    extrapolate: bool,
    trust: bool,
) -> None:
    """One array of (time, *space) per field, with the coordinates beside them."""
    if to.exists():
        raise InputError(f"{to} exists. Give a new file.")
    model = load_model(study, run_id, latents=latents, trust=trust)
    description, history = model.description, model.predict(at, extrapolate=extrapolate)
    geometry = description.geometry
    places = {
        "time": model.times(at),
        **geometry.lines,
        "points": geometry.points,
        "triangles": geometry.triangles,
    }
    with files.drafted(to) as partial, h5py.File(partial, "w") as file:
        for index, name in enumerate(description.fields):
            field = file.create_dataset(name, data=history[:, index])
            field.attrs["units"] = description.units[index]
            for dimension, axis in zip(field.dims, ("time", *geometry.axes), strict=True):
                dimension.label = axis
        file.update({name: v for name, v in places.items() if v is not None and name not in file})
        file.attrs.update(at)
