"""Walks through a data set's parts, and yields their snapshots simulation by simulation."""

import math
import re
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import chain, groupby

import numpy as np

from studyrunner.core.errors import InputError, suggest
from studyrunner.data import numbering
from studyrunner.data.formats.arrays import Array
from studyrunner.data.geometry import Geometry
from studyrunner.data.reading import files, parts
from studyrunner.data.reading.clock import Clock
from studyrunner.data.reading.files import Member
from studyrunner.data.reading.layout import Layout
from studyrunner.data.reading.locating import Locator
from studyrunner.data.reading.matching import Matcher
from studyrunner.data.reading.parameters import parameter_row
from studyrunner.data.reading.parts import Part
from studyrunner.data.snapshots import BLOCK_VALUES
from studyrunner.data.source import Block, Source
from studyrunner.settings.data import Data


@dataclass(frozen=True, kw_only=True)
class _Stretch:
    """Consecutive steps of one simulation, which lie in one part."""

    part: Part
    locate: Callable[[], Locator]
    index: int  # of the simulation within the part
    simulation: int
    name: str
    start: int  # the number of the first step within the simulation
    length: int


class _Walk:
    """Finds where each simulation begins. `is_new` is for data that comes to an existing study."""

    def __init__(self, data: Data, is_new: bool) -> None:
        self._data, self._is_new = data, is_new
        self._dimensions: Mapping[str, str] | None = {} if is_new else None
        self._end: float | None = None  # the last time of the part before

    def locator(self, part: Part) -> Locator:
        layout = Layout(self._data, part, self._dimensions)
        self._dimensions = layout.dimensions
        if layout.flattened and not self._data.shape:
            self._data = self._data.model_copy(update={"shape": layout.flattened})
        return Locator(layout, optional=self._is_new)

    def _carries_on(self, locator: Locator) -> bool:
        """Whether a file's times follow those of the one before, as after a restart."""
        times, end = locator.times(), self._end
        self._end = None if times is None else float(times[0, -1])
        return times is not None and end is not None and bool(times[0, 0] >= end < times[0, -1])

    def stretches(self, stream: Iterator[Part]) -> Iterator[_Stretch]:
        axes = self._data.axes or ()
        simulation, step, family, name = -1, 0, None, ""
        ended: set[str | None] = set()
        for part in stream:
            locate = cache(partial(self.locator, part))
            # A step of a solver's output is not opened unless it is kept.
            layout = None if part.is_step and "time" in axes else locate().layout
            if "simulation" not in axes:
                names, continues = [""], True
            elif layout is None or len(layout.outer) == 2:
                names, continues = [part.family], part.family == family
                if not continues and part.family in ended:
                    raise InputError(f"{part.label} belongs to '{part.family}', which has ended.")
            elif layout.outer:
                in_pieces = (
                    bool(part.family) and part.family != part.name and layout.series == "time"
                )
                names = [part.name]
                continues = in_pieces and self._carries_on(locate()) and part.family == family
            else:
                names, continues = locate().simulation_names(), False
            ended.add(family := part.family)
            for index, own in enumerate(names):
                if simulation < 0 or not continues:
                    simulation, step, name = simulation + 1, 0, own
                elif "simulation" in axes:
                    name = part.family
                length = layout.length if layout else 1
                yield _Stretch(
                    part=part,
                    locate=locate,
                    index=index,
                    simulation=simulation,
                    name=name,
                    start=step,
                    length=length,
                )
                step += length


def _in_time_order(data: Data, sets: list[list[Member]], is_new: bool) -> list[list[Member]]:
    """Where no one counter in their names orders the files of a series, their own times do."""
    if turned := files.by_simulation(sets):
        stream = parts.of_files(data, sets, is_series=True)
        part = next(stream)
        if part.of == len(sets) and len(_Walk(data, is_new).locator(part).layout.outer) == 2:
            return turned
    entries = [members[0].entry for members in sets]
    skeletons = {numbering.skeleton(entry.path) for entry in entries}
    is_counted = len(skeletons) == 1 and len({entry.number for entry in entries}) == len(entries)
    if is_counted or "time" not in (data.axes or ()) or "simulation" in (data.axes or ()):
        return sets
    walk, starts, clock = _Walk(data, is_new), [], None
    for members in sets:
        stream = parts.of_files(data, [members], is_series=True)
        locator = walk.locator(next(stream))
        clock = clock or Clock(locator)
        if (times := clock.stated(locator)) is None:
            return sets
        starts.append(times[0, 0])
    return [sets[i] for i in np.argsort(starts)] if len(set(starts)) == len(sets) else sets


def _kept(
    data: Data, stretches: Callable[[], Iterator[_Stretch]]
) -> Iterator[tuple[_Stretch, range]]:
    """Each stretch that `data.time` keeps something of, and which of its steps."""
    lengths: Counter[int] = Counter()
    if any(end < 0 for end in (data.time or {}).values()):  # which counts from a simulation's end
        for stretch in stretches():
            lengths[stretch.simulation] += stretch.length
    for _, own in groupby(stretches(), key=lambda stretch: stretch.simulation):
        is_empty = True
        for stretch in own:
            wanted = range(lengths[stretch.simulation] or sys.maxsize)[data.steps]
            start, stop = wanted.start - stretch.start, wanted.stop - stretch.start
            if steps := range(max(start, 0), min(stop, stretch.length)):
                is_empty = False
                yield stretch, steps
        if is_empty:
            total, name = stretch.start + stretch.length, stretch.name or stretch.part.label
            raise InputError(f"this keeps none of the {total} steps of {name}.", ("data", "time"))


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
    kept: Iterator[tuple[_Stretch, range]],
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


def _settled(data: Data, arrays: Mapping[str, Array] | None, like: Geometry | None) -> Data:
    """The settings as they apply to this data."""
    axes = [str(axis) for axis in data.axes or ()]
    changes: dict[str, object] = {}
    if data.parameters and "simulation" not in axes:  # each sample is a steady simulation
        axes[axes.index("sample")] = "simulation"
    if like and arrays is not None:  # which need not imitate the files' way of storing them
        held = [
            arrays.get(n) or arrays.get((data.rename or {}).get(n, n)) for n in data.fields or ()
        ]
        changes = {"block": None} | ({"groups": None} if all(held) else {})
        if (
            like.is_grid
            and "point" in axes
            and held[0]
            and math.prod(like.shape) not in held[0].shape
        ):
            axes[axes.index("point") : axes.index("point") + 1] = like.axes
        changes["flags"] = data.flags and {
            n: marks for n, marks in data.flags.items() if n in arrays
        }
    return data.model_copy(update=changes | {"axes": axes})


def _check_renamed(data: Data, first: Layout) -> None:
    plain = data.model_copy(
        update={
            "rename": {n: s for n, s in (data.rename or {}).items() if n in (data.fields or ())}
        }
    )
    known = [*(data.fields or ()), *(name for name, _ in Layout(plain, first.part, {}).fields())]
    for name in set(data.rename or ()) - set(known):
        raise InputError(f"there is no field '{name}'. {suggest(name, known)}", ("data", "rename"))
    final = [name for name, _ in first.fields()]
    for name in {name for name in final if final.count(name) > 1}:
        raise InputError(f"two fields would be called '{name}'.", ("data", "rename"))


def open_source(
    data: Data, path: str, arrays: Mapping[str, Array] | None, like: Geometry | None
) -> Source:
    data, is_new = _settled(data, arrays, like), like is not None
    sets = _in_time_order(data, parts.file_sets(data, path), is_new) if arrays is None else []

    def stretches() -> Iterator[_Stretch]:
        if arrays is not None:
            return _Walk(data, is_new).stretches(parts.of_arrays(data, arrays))
        return _Walk(data, is_new).stretches(parts.of_files(data, sets, files.is_series(path)))

    kept = _kept(data, stretches)
    stretch, steps = next(kept)
    first, notes = stretch.locate(), list[str]()
    layout, clock = first.layout, Clock(first)
    if data.rename and not is_new:
        _check_renamed(data, layout)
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
