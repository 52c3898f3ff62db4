"""Names the axes of the largest field: by the file's own names, by other arrays, by elimination."""

import math
from collections import Counter
from collections.abc import Mapping
from itertools import pairwise

import numpy as np

from studyrunner.data import names
from studyrunner.data.formats.arrays import Array
from studyrunner.data.guessing.evidence import Evidence, Guess, Level, excerpt
from studyrunner.data.reading import flattened
from studyrunner.data.reading.locating import is_monotonic
from studyrunner.settings.data import GRID_AXES, SPACE_AXES, UNSETTLED

MOST_COMPONENTS = 4  # of an axis that nothing else explains
MOST_TENSOR_COMPONENTS = 9


def is_vector(array: Array) -> bool:
    return array.is_real and array.size == max(array.shape, default=1)


def is_point_list(name: str, array: Array) -> bool:
    """(point, dimension) or the other way round; or (*grid, dimension) for a curved grid."""
    if array.axis == "point" or array.kind != "f" or len(array.shape) < 2:
        return array.axis == "point"
    width = min(array.shape) if len(array.shape) == 2 else array.shape[-1]
    if names.axis_named(name) == "x":  # as a vector
        return len(array.shape) == 2 and width in (2, 3) and array.size > 9
    return width <= 3 and names.axis_named(name) == "point" and not names.is_connectivity(name)


class Axes:
    """`others` are the arrays that cannot be fields."""

    def __init__(
        self, lead: Array, others: Mapping[str, Array], evidence: Evidence, found: Guess
    ) -> None:
        self._lead, self._others, self._evidence, self._found = lead, others, evidence, found
        self.shape = list(lead.shape)
        self.names: list[str | None] = [None] * len(self.shape)
        self.outer: list[str] = []
        self._lines: dict[int, str] = {}  # by place: coordinates of an axis that has no name yet
        self._by_dimensions()
        self._by_point_lists()
        self._by_meshgrids()
        self._by_vectors()
        self._by_shapes()
        self._by_flattening()
        self._by_elimination()
        self._locate_the_rest()
        self._name_outer_axes()

    def _free(self, size: int | None = None) -> list[int]:
        return [i for i, n in enumerate(self.shape) if self.names[i] is None and size in (None, n)]

    def _name(self, place: int, axis: str, coordinates: str | None = None) -> None:
        self.names[place] = axis
        if coordinates and axis not in ("component", "sample"):
            self._found.locate(axis, coordinates)

    def _is_located(self, axis: str) -> bool:
        return axis in self._found.settings.get("coordinates", ())

    def _hinted(self, axis: str) -> list[tuple[str, Array]]:
        own = [(n, a) for n, a in self._others.items() if (a.axis or names.axis_named(n)) == axis]
        return sorted(own, key=lambda pair: (names.counts_steps(pair[0]), pair[0].count("/")))

    def _by_dimensions(self) -> None:
        for place, dim in enumerate(self._lead.dims):
            fitting = (
                n for n, a in self._others.items() if a.shape == (self.shape[place],) and a.is_real
            )
            line = next((name for name in fitting if names.base(name) == dim), None)
            axis = (line and self._others[line].axis) or names.axis_named(dim)
            if axis and axis not in self.names:
                self._name(place, axis, None if axis == "point" else line)
            elif line:
                self._lines[place] = line

    def _by_point_lists(self) -> None:
        for name, array in self._others.items():
            if not is_point_list(name, array) or self._is_located("point"):
                continue
            if array.dims and self._lead.dims and array.dims[0] not in self._lead.dims:
                continue
            grid = list(array.shape[:-1])
            if len(grid) > 1 and (start := self._place_of(grid)) is not None:  # a curved grid
                for place, axis in enumerate(GRID_AXES[: len(grid)], start):
                    self.names[place] = self.names[place] or axis
                self._found.locate("point", name)
            elif len(grid) == 1:
                self._name_points(max(array.shape), {"point": name})
        scattered = {
            a: own[0] for a in GRID_AXES if (own := [p for p in self._hinted(a) if is_vector(p[1])])
        }
        sizes = {array.size for _, array in scattered.values()}
        is_listed = len(scattered) > 1 or "point" in self.names
        if (
            is_listed
            and len(sizes) == 1
            and self.shape.count(size := sizes.pop()) == 1
            and not self._is_located("point")
        ):
            self._name_points(size, {axis: name for axis, (name, _) in scattered.items()})

    def _name_points(self, count: int, coordinates: Mapping[str, str]) -> None:
        places = [i for i, a in enumerate(self.names) if a == "point" and self.shape[i] == count]
        places = places or ([] if set(self.names) & set(SPACE_AXES) else self._free(count))
        if len(places) == 1:
            self.names[places[0]] = "point"
            for axis, name in coordinates.items():
                self._found.locate(axis, name)

    def _place_of(self, sizes: list[int]) -> int | None:
        """Where these lengths stand together in the field's shape, if only once."""
        starts = [i for i in range(len(self.shape)) if self.shape[i : i + len(sizes)] == sizes]
        return starts[0] if len(starts) == 1 else None

    def _by_meshgrids(self) -> None:
        spread = {
            a: own[0]
            for a in GRID_AXES
            if (own := [p for p in self._hinted(a) if not is_vector(p[1])])
        }
        shapes = {spread[axis][1].shape for axis in "xy" if axis in spread}
        if len(shapes) != 1 or "y" not in spread or "point" in self.names:
            return
        (shape,) = shapes
        start, used = (
            self._place_of(list(shape)),
            [a for a in spread if spread[a][1].shape == shape],
        )
        if start is None or len(used) < len(shape):
            return
        places = list(range(len(shape)))
        for axis in used[: len(shape)]:
            name, array = spread[axis]
            along = max(places, key=lambda place: np.ptp(array.read(), axis=place).mean())
            places.remove(along)
            if axis not in self.names and self.names[start + along] is None:
                self.names[start + along] = axis
            self._found.locate(axis, name)

    def _line(self, axis: str) -> tuple[str, int] | None:
        """A vector that is named like the axis, and as long as one that is free."""
        for name, array in self._hinted(axis):
            named = [self.shape[i] for i, own in enumerate(self.names) if own == axis]
            fits = array.size in named if named else bool(self._free(array.size))
            if fits and is_vector(array) and array.size > 1:
                is_plain = names.base(name) in (axis, axis[0]) and axis != "simulation"
                if is_plain or is_monotonic(array.read()):
                    return name, array.size
        return None

    def _by_vectors(self) -> None:
        wanted = ["time", "simulation", *(() if "point" in self.names else GRID_AXES)]
        lines = {a: line for a in wanted if not self._is_located(a) and (line := self._line(a))}
        claims = Counter(size for axis, (_, size) in lines.items() if axis not in self.names)
        for axis, (name, size) in lines.items():
            rivals = {other for other, (_, own) in lines.items() if own == size}
            only_space = rivals <= set(GRID_AXES) and claims[size] == self.shape.count(size)
            free = self._free(size)
            if axis in self.names:
                self._found.locate(axis, name)
            elif (len(free), claims[size]) == (1, 1) or only_space:
                self._name(free[0], axis, name)
                if claims[size] > 1:
                    self._found.comments["axes"] = (
                        "axes of equal length may be swapped, which only turns the pictures"
                    )

    def _by_shapes(self) -> None:
        """Parameters have a row per simulation, and a mean lacks the time."""
        for name, array in self._others.items():
            if not array.is_real or not array.shape:
                continue
            if "param" in name.lower() and len(array.shape) <= 2:
                if "simulation" not in self.names and len(free := self._free(array.shape[0])) == 1:
                    self.names[free[0]] = "simulation"
            elif names.base(name).lower() == "mean" and len(array.shape) == len(self.shape):
                lacking = [i for i, size in enumerate(self.shape) if array.shape[i] != size]
                if len(lacking) == 1 and array.shape[lacking[0]] == 1 and "time" not in self.names:
                    self.names[lacking[0]] = self.names[lacking[0]] or "time"
        for name, array in () if self._is_located("time") else self._hinted("time"):
            if (
                len(self.shape) > 2
                and list(array.shape) == self.shape[:2]
                and not any(self.names[:2])
            ):
                self._name(0, "simulation")
                self._name(1, "time", name)
            elif is_vector(array) and array.size > 3:
                self._by_one_time_more(name, array)

    def _by_one_time_more(self, name: str, array: Array) -> None:
        places = [i for i, axis in enumerate(self.names) if axis == "time"] or self._free(
            array.size - 1
        )
        gaps = np.diff(array.read().ravel())
        is_even = gaps.min() > 0 and np.ptp(gaps) < 1e-3 * gaps.mean()
        if len(places) == 1 and self.shape[places[0]] == array.size - 1 and is_even:
            self.names[places[0]] = "time"
            self._found.settings["dt"] = float(f"{gaps.mean():.6g}")
            self._found.roles[name] = "gives dt: it has one entry more than there are steps"

    def _flat_lengths(self) -> dict[str, tuple[int, str | int]]:
        """For each axis of a grid: its length, and how the settings would give it."""
        found: dict[str, tuple[int, str | int]] = {}
        for axis in GRID_AXES[::-1]:
            for _, array in self._hinted(axis):
                if is_vector(array) and array.size > 1 and is_monotonic(array.read()):
                    found.setdefault(axis, (array.size, array.size))
            for name in flattened.length_names(axis):
                length = self._evidence.arrays.get(name)
                if length and length.is_real and length.size == 1 and length.read().flat[0] > 1:
                    found[axis] = int(length.read().flat[0]), name
        return found

    def _by_flattening(self) -> None:
        lengths = self._flat_lengths()
        sizes = [size for size, _ in lengths.values()]
        free = self._free(math.prod(sizes))
        if len(sizes) < 2 or len(free) != 1 or set(self.names) & set(SPACE_AXES):
            return
        place, order = free[0], self._evidence.is_column_major
        lead = self._lead.complex_part(imaginary=False) if self._lead.is_complex else self._lead
        if flattened.is_scrambled(lead, place, sizes, order):
            lengths = dict(reversed(lengths.items()))
        elif not flattened.is_scrambled(lead, place, sizes[::-1], order) and len(set(sizes)) > 1:
            self._found.doubt(
                "axes", f"the values do not show whether {' or '.join(lengths)} comes first"
            )
        self.shape[place : place + 1] = [size for size, _ in lengths.values()]
        self.names[place : place + 1] = lengths
        self._found.settings["shape"] = {axis: given for axis, (_, given) in lengths.items()}
        for axis, (_, given) in lengths.items():
            if isinstance(given, str):
                self._found.roles[given] = f"the length of axis {axis}"
            if line := self._line(axis):
                self._found.locate(axis, line[0])

    def _name_components(self) -> None:
        if "component" in self.names or len(self.shape) <= 2 - bool(self._evidence.levels):
            return
        small = [
            i for i in self._free() if self.shape[i] <= MOST_COMPONENTS and i not in self._lines
        ]
        last = len(self.shape) - 1
        has_scalars = any(a.shape == self._lead.shape[:-1] for a in self._evidence.arrays.values())
        is_tensor = last in self._free() and self.shape[last] <= MOST_TENSOR_COMPONENTS
        follows_points = "point" in self.names and (self._is_timed() or bool(self._evidence.levels))
        if last in small or (is_tensor and (has_scalars or follows_points)):
            self.names[last] = "component"
            if self.shape[last] > 3 and not (has_scalars or set(self.names) & set(SPACE_AXES)):
                self._found.doubt(
                    "axes", f"the last axis, of {self.shape[last]}, may be one in space"
                )
        elif len(small) == 1:
            self.names[small[0]] = "component"
            if small[0] == 0 and self.shape[0] > 1:
                self._found.doubt("axes", f"the first axis, of {self.shape[0]}, may be simulations")

    def _is_timed(self) -> bool:
        return bool({"time", "sample"} & set(self.names))

    def _by_elimination(self) -> None:
        self._name_components()
        free, has_levels = self._free(), bool(self._evidence.levels)
        is_spatial = bool(set(self.names) & set(SPACE_AXES))
        series = next((i for i, axis in enumerate(self.names) if axis in ("time", "sample")), None)
        if series is None and len(free) == 1 and is_spatial:
            if not has_levels or "point" in self.names:
                self.names[free[0]] = "time"
                self._found.comments["axes"] = (
                    "name it sample instead of time if they have no order"
                )
        elif series is None and free and has_levels and not is_spatial:
            if len(free) == 1 or Level.STEPS in self._evidence.levels or self.step_time():
                self._name_space(free)
        elif series is not None:
            before = [p for p in free if p < series and (is_spatial or p not in self._lines)]
            is_whole = is_spatial and len(free) == 1
            if before and is_whole and "simulation" not in self.names:
                self.names[before[0]] = "simulation"
                if line := self._lines.get(before[0]):
                    self._found.doubt(
                        "axes", f"'{line}' is taken to tell simulations apart, not places"
                    )
            elif free and not before:
                self._name_space(free)

    def _name_space(self, free: list[int]) -> None:
        unused = [axis for axis in GRID_AXES if axis not in self.names]
        if (
            len(free) == 1
            and len(unused) == 3
            and "point" not in self.names
            and free[0] not in self._lines
        ):
            self.names[free[0]] = "point"
        elif len(free) <= len(unused) and "point" not in self.names:
            for place, axis in zip(free, unused, strict=False):
                self.names[place] = axis
            self._found.comments["axes"] = (
                "the file does not say which of these is x, which only turns the pictures"
            )

    def step_time(self) -> str | None:
        """The array with the time of a part that is one step."""
        for name, array in self._hinted("time"):
            is_number = array.is_real and array.size == 1 and not names.may_be_temperature(name)
            if is_number and self._evidence.changes(name):
                return name
        return None

    def _locate_the_rest(self) -> None:
        for place, axis in enumerate(self.names):
            if axis in GRID_AXES and not self._is_located(axis) and not self._is_located("point"):
                unused = [
                    name
                    for name, array in self._others.items()
                    if is_vector(array) and array.size == self.shape[place] > 2
                    if name not in self._found.roles and is_monotonic(array.read())
                ]
                is_sure = len(unused) == 1 and self.shape.count(self.shape[place]) == 1
                if line := self._lines.get(place, unused[0] if is_sure else None):
                    self._found.locate(axis, line)

    def _are_stretches_of_time(self) -> bool | None:
        """Whether the parts cover different times; None if they have none."""
        name = self._found.settings.get("coordinates", {}).get("time")
        if name is None or not any(name in part for part in self._evidence.later):
            return None
        times = [
            part[name] for part in (self._evidence.arrays, *self._evidence.later) if name in part
        ]
        if len({time.units for time in times}) > 1:
            return True
        spans = sorted((np.min(values), np.max(values)) for values in map(excerpt, times))
        return all(one[1] <= other[0] and one != other for one, other in pairwise(spans))

    def _name_outer_axes(self) -> None:
        levels = list(self._evidence.levels)
        if not levels or "simulation" in self.names:
            return
        if self._is_timed():
            stretches = self._are_stretches_of_time()
            is_open = levels == [Level.EITHER]
            self.outer = [] if stretches and is_open else ["simulation"]
            if stretches is None and is_open:
                self._found.doubt(
                    "axes", "if the parts are stretches of one series, remove simulation"
                )
        elif self._free():
            self.outer = [UNSETTLED]
        else:
            self.outer = series_of(levels, self._found)
            if "time" in self.outer and (name := self.step_time()):
                self._found.locate("time", name)


def series_of(levels: list[Level], found: Guess) -> list[str]:
    """The axes that a series of single snapshots stands for."""
    found.is_stepwise = True
    if levels == [Level.SIMULATIONS]:
        found.doubt("axes", "by their names these are steady simulations; else write time")
        return ["simulation"]
    if len(levels) > 1 and levels[0] == Level.EITHER:
        found.doubt("axes", "if the files are stretches of one series, remove simulation")
    return ["simulation", "time"][-min(len(levels), 2) :]
