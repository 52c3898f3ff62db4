"""Any data set as one stream of blocks of snapshots, on one geometry and in its own units."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain

import numpy as np

from studyrunner.core.errors import InputError
from studyrunner.data.formats.arrays import Array
from studyrunner.data.geometry import Geometry
from studyrunner.data.reading import files, parts
from studyrunner.data.reading.clock import Clock
from studyrunner.data.reading.layout import Layout
from studyrunner.data.reading.matching import Matcher
from studyrunner.data.reading.parameters import parameter_row
from studyrunner.data.reading.walk import Stretch, Walk, in_time_order, kept_steps
from studyrunner.data.snapshots import BLOCK_VALUES
from studyrunner.data.source import Block, Source
from studyrunner.settings.data import Data


def _check_alike(source: Source, first: Layout, layout: Layout) -> None:
    known, own = list(zip(source.fields, source.units, strict=True)), layout.fields()
    if len(known) != len(own):
        raise InputError(
            f"{layout.part.label} has {len(own)} fields, but {first.part.label} has {len(known)}. "
            "All must be alike."
        )
    for (name, units), (_, others) in zip(known, own, strict=True):
        if units_differ(units, others):
            raise InputError(
                f"'{name}' is in {others} in {layout.part.label}, but in {units} in "
                f"{first.part.label}. Convert one."
            )


def units_differ(one: str, other: str) -> bool:
    """`m/s` and `m s-1` do not."""
    letters = [re.sub(r"[\W\d_]", "", units).lower() for units in (one, other)]
    return all(letters) and letters[0] != letters[1]


def _notes_on(layout: Layout) -> Iterator[str]:
    arrays = layout.part.arrays
    yield from arrays.notes
    yield from (array.note for array in layout.arrays.values() if array.note)
    if layout.flags:
        yield f"Values that are flagged by {' or '.join(layout.flags)} count as missing."
    if any(array.is_partly_written for array in layout.arrays.values()):
        yield "Parts of the data were never written, and count as missing."
    if not layout.data.block and not all(arrays.blocks.values()):
        read = [name for name, is_read in arrays.blocks.items() if is_read]
        listed = ", ".join(read if len(read) < 6 else [*read[:5], "..."])
        yield f"Of {len(arrays.blocks)} blocks, these are read: {listed}."


def _gaps_in(numbers: Sequence[tuple[int, float]]) -> Iterator[str]:
    simulation, number = np.reshape(numbers, (-1, 2)).T
    gaps = np.diff(number)[np.diff(simulation) == 0]
    if len(gaps) and gaps.max() > 1.5 * gaps.min() > 0:
        yield (
            f"The numbers in the steps' names jump by {gaps.min():g} to {gaps.max():g}, but the "
            "steps are taken as evenly spaced. Are some missing?"
        )


def _blocks(
    kept: Iterator[tuple[Stretch, range]],
    source: Source,
    first: Layout,
    clock: Clock,
    matcher: Matcher,
    is_new: bool,
) -> Iterator[Block]:
    most = max(1, BLOCK_VALUES // (len(source.fields) * math.prod(first.shape)))
    numbers = []
    for stretch, steps in kept:
        locator, simulation = stretch.locate(), stretch.simulation
        layout, label = locator.layout, stretch.part.label
        _check_alike(source, first, layout)
        if simulation == len(source.simulation_names):
            source.simulation_names.append(stretch.name)
            source.simulation_labels.append(label)
            if (row := parameter_row(layout, stretch.index, simulation, is_new)) is not None:
                source.parameters.append(row)
        source.simulation_names[simulation] = stretch.name
        if stretch.start and layout.outer == ["simulation"]:
            source.notes.append("Files whose times follow each other count as one simulation.")
        arranged = matcher.arranger(locator)
        times = clock.times(locator, stretch.index, simulation, stretch.start)
        is_counted = times is None or bool(layout.data.dt)
        if is_counted and "time" in layout.outer and stretch.part.number is not None:
            numbers.append((simulation, stretch.part.number))
        if times is None and layout.data.time:
            times = stretch.start + np.arange(stretch.length, dtype=np.float64)
        for start in steps[::most]:
            span = slice(start, min(start + most, steps.stop))
            values = arranged(layout.read(stretch.index, span))
            yield Block(values, simulation, None if times is None else times[span], label)
        source.notes[:] = dict.fromkeys([*source.notes, *_notes_on(layout)])
    source.notes.extend(_gaps_in(numbers))


def _as_simulations(data: Data) -> Data:
    """Samples with parameters are steady simulations."""
    if not data.parameters or "simulation" in (data.axes or ()):
        return data
    axes = ["simulation" if axis == "sample" else axis for axis in data.axes or ()]
    return data.model_copy(update={"axes": axes})


def _for_new_arrays(data: Data, arrays: Mapping[str, Array], like: Geometry) -> Data:
    """Arrays from Python need not imitate the groups, blocks, rows and flags of a study's files."""
    short, axes = data.rename or {}, [str(axis) for axis in data.axes or ()]
    fields = [arrays.get(name) or arrays.get(short.get(name, name)) for name in data.fields or ()]
    are_listed = fields[0] is None or math.prod(like.shape) in fields[0].shape
    if like.is_grid and "point" in axes and not are_listed:
        axes[axes.index("point") : axes.index("point") + 1] = like.axes
    flags = data.flags and {name: marks for name, marks in data.flags.items() if name in arrays}
    groups = None if all(fields) else data.groups
    return data.model_copy(update={"axes": axes, "block": None, "flags": flags, "groups": groups})


def open_source(
    data: Data, path: str, arrays: Mapping[str, Array] | None, like: Geometry | None
) -> Source:
    data, is_new = _as_simulations(data), like is not None
    if like and arrays is not None:
        data = _for_new_arrays(data, arrays, like)
    sets = in_time_order(data, parts.file_sets(data, path), is_new) if arrays is None else []

    def stretches() -> Iterator[Stretch]:
        if arrays is not None:
            return Walk(data, is_new).stretches(parts.of_arrays(data, arrays))
        return Walk(data, is_new).stretches(parts.of_files(data, sets, files.is_series(path)))

    kept = kept_steps(data, stretches)
    stretch, steps = next(kept)
    first, notes = stretch.locate(), list[str]()
    layout, clock = first.layout, Clock(first)
    if not is_new:
        layout.check_short_names()
    geometry = like or first.geometry()
    whose, stride = ("the study's data", data.stride) if like else (stretch.part.label, None)
    matcher = Matcher(geometry, whose, stride or 1, notes)
    labels = {axis: label for axis, label in geometry.labels.items() if axis != "time"}
    cell_sizes = matcher.arranger(first)(first.cell_sizes())
    count = len(steps) * layout.sizes.get("simulation", 1) * max(stretch.part.of, 1)
    if "simulation" not in (data.axes or ()):
        count = len(range(layout.length * max(stretch.part.of, 1))[data.steps])
    source = Source(
        fields=[name for name, _ in layout.fields()],
        units=[units for _, units in layout.fields()],
        geometry=replace(geometry, labels=labels | ({"time": clock.title} if clock.title else {})),
        cell_sizes=cell_sizes / float(cell_sizes.mean()),
        count=count,
        blocks=iter(()),
        parameters=[],
        parameter_names=data.parameters.names if data.parameters else [],
        notes=notes,
    )
    blocks = _blocks(chain([(stretch, steps)], kept), source, layout, clock, matcher, is_new)
    return replace(source, blocks=blocks)
