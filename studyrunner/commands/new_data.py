"""Reads further data for a trained model, with its study's layout and onto its study's points."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain, groupby
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from studyrunner.core.errors import InputError
from studyrunner.data import formats, stretches
from studyrunner.data.description import Description
from studyrunner.data.formats import memory
from studyrunner.data.formats.arrays import Options
from studyrunner.data.guessing.finding import path_for
from studyrunner.data.origin import source_of
from studyrunner.data.reading.matching import ElsewhereError
from studyrunner.data.reading.stream import units_differ
from studyrunner.data.source import Source
from studyrunner.settings.data import Data
from studyrunner.store.saved import Saved

# Which snapshots a study takes, and how it weighs them, says nothing of how to read others.
_NO_LAYOUT = (
    "path", "builtin", "seed", "time", "validation", "test", "limit", "scaling", "weights",
)  # fmt: skip


@dataclass(frozen=True)
class Piece:
    """Consecutive snapshots of one simulation."""

    values: NDArray[Any]  # (snapshot, field, *space), with the study's fields
    label: str
    simulation: int
    times: NDArray[np.float64]  # or the steps, counted from 0
    has_times: bool
    parameters: NDArray[np.float64]  # empty unless they were asked for, and the data has them


def is_named(data: Any) -> bool:
    """Whether it is a dict of arrays or an xarray object, and not a plain array."""
    return isinstance(data, Mapping) or hasattr(data, "coords")


def one_path(given: Sequence[str]) -> str:
    """A file or a pattern, also for a folder of files or for what a shell has expanded."""
    return path_for(given, Options())[0]


def layout_of(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The part of a study's `data` section that says how a file is read."""
    layout = {k: v for k, v in settings.get("data", {}).items() if k not in _NO_LAYOUT}
    if "table" in layout.get("parameters", {}):  # its rows are the study's own simulations
        del layout["parameters"]
    return layout


def _layouts(model: Saved, *, parameters: bool) -> Iterator[dict[str, Any]]:
    """The study's, also for a lone simulation; then that of the files that this product writes."""
    description = model.description
    constant = {description.fields[index] for index in np.flatnonzero(description.scale == 0)}
    written: dict[str, Any] = {
        "fields": description.fields,
        "axes": ["time", *description.geometry.axes],
    }
    for layout in (written | layout_of(model.settings), dict(written)):
        names, axes = layout.get("rename", {}), layout["axes"]
        layout["fields"] = [n for n in layout["fields"] if names.get(n, n) not in constant]
        if parameters and "parameters" in layout:
            yield layout
        plain = layout | {"parameters": None}
        yield plain
        if "simulation" not in axes:
            yield plain | {"axes": ["simulation", *axes]}
        elif "time" in axes:
            yield plain | {"axes": [axis for axis in axes if axis != "simulation"], "groups": None}


def _open(model: Saved, data: Any, *, parameters: bool) -> Source:
    """If no layout fits, the complaint is that of the study's own."""
    is_file, problems = isinstance(data, str | os.PathLike), []
    path, arrays = (os.fspath(data), None) if is_file else (memory.IN_MEMORY, memory.wrap(data))
    for layout in _layouts(model, parameters=parameters):
        try:
            settings = Data.model_validate(layout | {"path": path})
            return source_of(settings, arrays, like=model.description.geometry)
        except ElsewhereError as error:  # a layout without coordinates would not notice
            raise InputError(str(error)) from None
        except InputError as error:
            problems.append(error)
    raise InputError(str(problems[0])) from None


def _field_places(source: Source, description: Description) -> list[int | None]:
    """Where each of the study's fields is among the source's; None for a constant one."""
    places: list[int | None] = []
    for name, units, scale in zip(
        description.fields, description.units, description.scale, strict=True
    ):
        if scale and name not in source.fields:
            raise InputError(f"the data has {source.fields}, and the model needs '{name}'.")
        places.append(place := source.fields.index(name) if scale else None)
        if place is not None and units_differ(source.units[place], units):
            raise InputError(
                f"'{name}' is in {source.units[place]}, but the model's is in {units}."
            )
    return places


def _pieces(model: Saved, data: Any, *, parameters: bool) -> Iterator[Piece]:
    source, mean = _open(model, data, parameters=parameters), model.description.mean
    places = _field_places(source, model.description)
    for simulation, blocks in groupby(source.blocks, lambda block: block.simulation):
        start = 0
        for block in blocks:
            count, values = len(block.values), block.values
            if places != list(range(len(source.fields))):
                constants = np.broadcast_to(mean, (count, *mean.shape))
                fields = [
                    constants[:, i] if p is None else values[:, p] for i, p in enumerate(places)
                ]
                values = np.stack(fields, axis=1)
            times = start + np.arange(float(count)) if block.times is None else block.times
            place = source.parameters[simulation] if source.parameters else np.empty(0)
            start += count
            # As in a study, a snapshot with no value at all is skipped.
            present = ~np.isnan(block.values).reshape(count, -1).all(axis=1)
            if present.any():
                values, has_times = (
                    values if present.all() else values[present],
                    block.times is not None,
                )
                yield Piece(values, block.label, simulation, times[present], has_times, place)


def pieces_of(
    model: Saved, data: Any, *, whole: bool = False, parameters: bool = False
) -> Iterator[Piece]:
    """From a path or from named arrays, a few snapshots at a time; or each simulation `whole`."""
    pieces = _pieces(model, data, parameters=parameters)
    if (first := next(pieces, None)) is None:
        raise InputError("every value of the data is missing.")
    pieces = chain([first], pieces)
    if not whole:
        return pieces
    return (_joined(list(own)) for _, own in groupby(pieces, lambda piece: piece.simulation))


def _joined(pieces: list[Piece]) -> Piece:
    values = np.concatenate([piece.values for piece in pieces])
    return replace(pieces[0], values=values, times=np.concatenate([p.times for p in pieces]))


def check_in_step(description: Description, times: NDArray[np.float64], piece: Piece) -> None:
    """A forecaster knows only the study's time step."""
    steps, usual = np.diff(times), stretches.time_step(description)
    if not (piece.has_times and "time" in description.geometry.labels):
        usual = steps[-1] if len(steps) else 1
    if not stretches.is_near(steps, usual).all():
        raise InputError(
            f"the last snapshots of {piece.label} are {', '.join(f'{s:.4g}' for s in steps)} apart "
            f"in time, but a forecast needs them {usual:.4g} apart."
        )


def number_columns(path: Path, needed: Iterable[str]) -> dict[str, NDArray[Any]]:
    """Those of a CSV or Parquet table. A needed one with text in it is refused by that cell."""
    with formats.open_table(path) as table:
        for name in needed:
            if name in table and table[name].problem:
                raise InputError(table[name].problem)
        return {n: a.read() for n, a in table.items() if a.is_real and len(a.shape) == 1}
