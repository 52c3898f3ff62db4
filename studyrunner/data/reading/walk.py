"""Which simulation and which steps each part holds, and which of them `data.time` keeps."""

import sys
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache, partial
from itertools import groupby

import numpy as np

from studyrunner.core.errors import InputError
from studyrunner.data import numbering
from studyrunner.data.reading import files, parts
from studyrunner.data.reading.clock import Clock
from studyrunner.data.reading.files import Member
from studyrunner.data.reading.layout import Layout
from studyrunner.data.reading.locating import Locator
from studyrunner.data.reading.parts import Part
from studyrunner.settings.data import Data


@dataclass(frozen=True, kw_only=True)
class Stretch:
    """Consecutive steps of one simulation, which lie in one part."""

    part: Part
    locate: Callable[[], Locator]
    index: int  # of the simulation within the part
    simulation: int
    name: str
    start: int  # the number of the first step within the simulation
    length: int


class Walk:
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

    def stretches(self, stream: Iterator[Part]) -> Iterator[Stretch]:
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
                yield Stretch(
                    part=part,
                    locate=locate,
                    index=index,
                    simulation=simulation,
                    name=name,
                    start=step,
                    length=length,
                )
                step += length


def in_time_order(data: Data, sets: list[list[Member]], is_new: bool) -> list[list[Member]]:
    """Where no one counter in their names orders the files of a series, their own times do."""
    if turned := files.by_simulation(sets):
        stream = parts.of_files(data, sets, is_series=True)  # keeps its file open while it is held
        part = next(stream)
        if part.of == len(sets) and len(Walk(data, is_new).locator(part).layout.outer) == 2:
            return turned
    entries = [members[0].entry for members in sets]
    skeletons = {numbering.skeleton(entry.path) for entry in entries}
    is_counted = len(skeletons) == 1 and len({entry.number for entry in entries}) == len(entries)
    if is_counted or "time" not in (data.axes or ()) or "simulation" in (data.axes or ()):
        return sets
    walk, starts, clock = Walk(data, is_new), [], None
    for members in sets:
        stream = parts.of_files(data, [members], is_series=True)
        locator = walk.locator(next(stream))
        clock = clock or Clock(locator)
        if (times := clock.stated(locator)) is None:
            return sets
        starts.append(times[0, 0])
    return [sets[i] for i in np.argsort(starts)] if len(set(starts)) == len(sets) else sets


def kept_steps(
    data: Data, stretches: Callable[[], Iterator[Stretch]]
) -> Iterator[tuple[Stretch, range]]:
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
