"""Where and when a part's values are: its coordinates, ids, cells and cell sizes."""

import hashlib
import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from studyrunner.core.errors import InputError
from studyrunner.data import names
from studyrunner.data.formats.arrays import Array
from studyrunner.data.geometry import Geometry
from studyrunner.data.reading.layout import Layout
from studyrunner.data.reading.tables import grid_of
from studyrunner.settings.data import GRID_AXES, SERIES_AXES

Named = tuple[str, Array]
_UNMISTAKABLE = ("x", "y", "z", "lon", "lat", "longitude", "latitude", "time", "t", "times")
_COORDINATES = ("data", "coordinates")


def is_monotonic(values: NDArray[Any]) -> bool:
    steps = np.diff(values.ravel())
    return bool((steps > 0).all() or (steps < 0).all())


def are_ids(array: Array) -> bool:
    """Whole numbers or names, none of them twice."""
    values = np.ravel(array.values[...])
    is_whole = not array.is_real or bool((values == np.round(values.astype(float))).all())
    return is_whole and len(np.unique(values)) == len(values)


def title(name: str, array: Array) -> str:
    return names.base(name) + (f" [{array.units}]" if array.units else "")


class Locator:
    """`optional` lets new data go without arrays that the study's own data had."""

    def __init__(self, layout: Layout, optional: bool = False) -> None:
        self.layout, self._optional = layout, optional
        self._data, self._part = layout.data, layout.part
        self._stated = {str(a): name for a, name in (layout.data.coordinates or {}).items()}
        self._count = math.prod(layout.shape)

    def named(self, name: str | None, *key: str) -> Named | None:
        if name is None or (self._optional and self._part.find(name) is None):
            return None
        return name, self._part.get(name, *key)

    def _candidates(self, axis: str) -> Iterator[tuple[str, Array, bool]]:
        """With whether the file itself ties each to the axis."""
        if self._data.coordinates == {}:
            return
        group = str((self._data.fields or [""])[0]).rpartition("/")[0]
        dims = [dim for dim, own in self.layout.dimensions.items() if own == axis]
        tied = [f"{at}/{dim}".lstrip("/") for dim in dims for at in (group, "", "dimensions")]
        hinted = sorted(self._part.hinted(axis), key=names.counts_steps)
        for name in dict.fromkeys([*tied, *hinted]):
            array = self._part.find(name) if name not in (self._data.fields or ()) else None
            if array is not None:
                yield name, array, name in tied or array.axis == axis

    def _coordinate(self, axis: str) -> Named | None:
        """The array that locates an axis: as stated, or else one that is named like it and fits."""
        if found := self.named(self._stated.get(axis), "coordinates", axis):
            return found
        sizes = self.layout.sizes
        length, rival = sizes.get(axis, 1), None
        for name, array, tied in self._candidates(axis):
            if not array.is_real:
                continue
            is_sure = tied or name in _UNMISTAKABLE
            if axis == "time" or axis in sizes:
                is_vector = array.size == length == max(array.shape, default=1)
                if is_vector and (is_sure or self._could_be_line(axis, name, array)):
                    return name, array
            if self._is_spread(axis, name, self.layout.like_fields(array)):
                return name, array
            if name in _UNMISTAKABLE and axis in sizes and array.size in sizes.values():
                rival = rival or (name, array.size)
        if rival and self._data.coordinates is None:
            raise InputError(
                f"axis {axis} would have {length} entries, but the file's '{rival[0]}' has "
                f"{rival[1]}. Name the axes in the order stored, {tuple(sizes.values())}; or set "
                f"'coordinates: {{}}' if '{rival[0]}' is something else.",
                ("data", "axes"),
            )
        return None

    @staticmethod
    def _could_be_line(axis: str, name: str, array: Array) -> bool:
        if array.size == 1:
            return axis == "time" and not names.may_be_temperature(name)
        return is_monotonic(array.read())

    def _is_spread(self, axis: str, name: str, array: Array) -> bool:
        """Whether the array has a value for each point, or for each time of each simulation."""
        if axis == "time":
            series = tuple(n for a, n in self.layout.sizes.items() if a in SERIES_AXES)
            return len(series) == 2 and array.shape == series and not names.may_be_temperature(name)
        if names.is_often_field(name) and not self.layout.has_rows:
            return False
        return tuple(n for n in array.shape if n > 1) == tuple(
            n for n in self.layout.shape if n > 1
        )

    @cached_property
    def time(self) -> Named | None:
        return self._coordinate("time")

    def times(self) -> NDArray[np.float64] | None:
        """As (simulation, time), where the part has a time coordinate."""
        if self.time is None:
            return None
        (name, array), layout = self.time, self.layout
        values = array.read().astype(np.float64)
        shape = layout.sizes.get("simulation", 1), layout.length
        if values.size == shape[1]:
            return np.broadcast_to(values.ravel(), shape)
        series = [axis for axis in layout.inner if axis in SERIES_AXES]
        if values.shape == tuple(layout.sizes[axis] for axis in series):
            return values if series[0] == "simulation" else values.T
        if "time" not in self._stated or "time" not in (self._data.axes or ()):
            return None
        raise InputError(
            f"'{name}' has shape {values.shape}, but there are {shape[1]} time steps. Remove it, "
            "and give the time between snapshots as data.dt.",
            (*_COORDINATES, "time"),
        )

    def simulation_names(self) -> list[str]:
        """For the part's own simulation axis."""
        count = self.layout.sizes.get("simulation", 1)
        stated = self._part.find(self._stated.get("simulation", ""))
        for array in [stated] if stated else (own for _, own, _ in self._candidates("simulation")):
            if array.shape == (count,):
                labels = np.asarray(array.values[...]).tolist()
                return [
                    own.decode() if isinstance(own, bytes) else str(own).removesuffix(".0")
                    for own in labels
                ]
        return [""] * count

    def _per_point(self, name: str, array: Array, *key: str) -> NDArray[np.float64]:
        shape = self.layout.shape
        values = np.squeeze(self.layout.like_fields(array).read()).astype(np.float64)
        if values.shape != tuple(size for size in shape if size > 1):
            problem = f"'{name}' has shape {array.shape}, but a snapshot has {shape}."
            raise InputError(problem, ("data", *key))
        return values.reshape(shape)

    def cell_sizes(self) -> NDArray[np.float64]:
        found = self.named(self._data.weights, "weights")
        if found is None:
            return np.ones(self.layout.shape)
        values = self._per_point(*found, "weights")
        if not (np.isfinite(values).all() and values.min() >= 0 and values.any()):
            problem = f"'{found[0]}' must be finite, not negative, and somewhere above zero."
            raise InputError(problem, ("data", "weights"))
        return values

    @cached_property
    def _axes(self) -> dict[str, Named]:
        """The arrays that hold one coordinate each."""
        grid = [str(axis) for axis in self._data.axes or () if axis in GRID_AXES]
        if not grid:
            is_located = self._points is not None and self._points.shape[1] > 1
            grid = [axis for axis in GRID_AXES if axis in self._stated]
            grid = grid or ([] if is_located else list(GRID_AXES))
        return {axis: found for axis in grid if (found := self._coordinate(axis))}

    def _as_points(self, array: Array) -> NDArray[np.float64] | None:
        shape = self.layout.shape
        if not array.is_real or array.size not in (self._count * n for n in (1, 2, 3)):
            return None
        if len(array.shape) == 2 and array.shape[1] == self._count != array.shape[0]:
            array = array.transposed((1, 0))
        array = self.layout.like_fields(array)
        if array.shape[: len(shape)] != shape:
            return None
        return array.read().astype(np.float64).reshape(self._count, -1)

    @cached_property
    def _points(self) -> NDArray[np.float64] | None:
        """From an array that holds all the coordinates."""
        stated = self._part.find(self._stated.get("point", ""))
        if stated and stated.size == self._count and not stated.is_real:
            return None
        if found := self.named(self._stated.get("point"), "coordinates", "point"):
            points = self._as_points(found[1])
            if points is None:
                problem = f"'{found[0]}' has shape {found[1].shape}, but a snapshot has "
                raise InputError(f"{problem}{self.layout.shape}.", (*_COORDINATES, "point"))
            return points
        if self._stated.keys() & set(GRID_AXES):
            return None
        for name, array, tied in self._candidates("point"):
            is_position = array.kind == "f" and (
                tied or not (names.is_id(name) or names.is_connectivity(name))
            )
            if is_position and (points := self._as_points(array)) is not None:
                return points
        return None

    @property
    def has_stated_ids(self) -> bool:
        return "point" in self._stated and self._ids is not None

    @cached_property
    def _ids(self) -> NDArray[Any] | None:
        if self._data.coordinates == {} or len(self.layout.shape) > 1:
            return None
        tied = [name for name, _, is_tied in self._candidates("point") if is_tied]
        is_unlocated = self.layout.has_rows and not self._axes
        columns: Mapping[str, Array] = self._part.arrays if is_unlocated else {}
        texts = (name for name in columns if columns[name].kind in "OU")  # which may name the rows
        for name in chain([self._stated.get("point", "")], self._part.hinted("id"), tied, texts):
            array = self._part.find(name) if name not in (self._data.fields or ()) else None
            if array and array.size == self._count and not array.is_complex and are_ids(array):
                return np.ravel(array.values[...]).astype(np.int64 if array.is_real else str)
        return None

    @cached_property
    def places(self) -> Geometry:
        """What it takes to match the part's points to another's."""
        layout, lines, spread = self.layout, {}, {}
        for axis, (name, array) in self._axes.items():
            if axis in layout.space and array.size == layout.sizes[axis]:
                lines[axis] = array.read().astype(np.float64).ravel()
                continue
            spread[axis] = self._per_point(name, array, "coordinates", axis)
            if axis in layout.space:  # as from meshgrid, unless the grid is curved
                rows = np.moveaxis(spread[axis], layout.space.index(axis), -1)
                rows = rows.reshape(-1, layout.sizes[axis])
                if np.ptp(rows, axis=0).max() <= 1e-4 * np.ptp(rows):
                    lines[axis] = rows[0]
        points = self._points
        if spread.keys() - lines.keys() and (points is None or points.shape[1] == 1):
            points = np.column_stack([spread[axis].ravel() for axis in sorted(spread)])
        for values in (*lines.values(), *(() if points is None else (points,))):
            if not np.isfinite(values).all():
                remedy = " Is a row a total? Remove it." if layout.has_rows else ""
                problem = f"{self._part.label}: some coordinates are missing or not finite.{remedy}"
                raise InputError(problem, _COORDINATES)
        labels = {axis: title(*found) for axis, found in self._axes.items()}
        return Geometry(layout.space, layout.shape, lines, points, labels=labels, ids=self._ids)

    def topology(self) -> str:
        """Equal for parts whose points are joined alike, wherever they lie."""
        cells: Any = None
        if self._part.arrays.topology:
            cells = self._part.arrays.topology()
        elif found := self.named(self._data.cells, "cells"):
            cells = found[1].read()
        elif len(self.layout.shape) > 1:
            return "grid"
        if cells is None or not np.size(cells):
            return ""
        return hashlib.sha256(np.asarray(cells, np.int64).tobytes()).hexdigest()[:16]

    def geometry(self) -> Geometry:
        """A study's, if this is its first part. A table's points become the grid that they fill."""
        places = replace(self.places, topology=self.topology())
        if self.layout.has_rows:
            self._refuse_several_snapshots(places)
        return self._as_grid(places) or replace(
            places, points=_flat_where_level(places.points), triangles=self._triangles()
        )

    def _refuse_several_snapshots(self, places: Geometry) -> None:
        if places.points is None or places.ids is not None or places.topology:
            return
        counts = np.unique(places.points, axis=0, return_counts=True)[1]
        if counts.min() == counts.max() > 1:
            raise InputError(
                f"{self._part.label}: every point has {counts[0]} rows. If the table holds several "
                "snapshots, name its time column too; else a coordinate or an id is not named.",
                _COORDINATES,
            )

    def _as_grid(self, places: Geometry) -> Geometry | None:
        if not self.layout.has_rows:
            return None
        stated = [str(axis) for axis in self._data.axes or () if axis in GRID_AXES]
        for axis in sorted(set(stated) - set(self._axes)):
            raise InputError(f"name the column for axis {axis}.", _COORDINATES)
        columns = {axis: array.read() for axis, (_, array) in self._axes.items()}
        allowed = self._stated if self._data.coordinates is not None else columns
        axes = stated or [
            axis for axis in columns if axis in allowed and np.ptp(columns[axis]) != 0
        ]
        if len(axes) < 2 and not stated:
            return None
        grid = grid_of(np.column_stack([columns[axis] for axis in axes]))
        if grid is None and stated:
            problem = (
                f"the points of {self._part.label} fill no grid. Use the axis 'point' instead."
            )
            raise InputError(problem, ("data", "axes"))
        if grid is None:
            return None
        lines = {axis: line.astype(np.float64) for axis, line in zip(axes, grid[0], strict=True)}
        ids = None if places.ids is None else places.ids[grid[1].ravel()]
        if places.topology:  # the mesh may move, and then only its points' numbers find them
            ids = grid[1].ravel() if ids is None else ids
        return Geometry(
            tuple(axes),
            grid[1].shape,
            lines,
            labels=places.labels,
            ids=ids,
            topology=places.topology,
        )

    def _triangles(self) -> NDArray[np.int64] | None:
        found, count = self.named(self._data.cells, "cells"), self._count
        if found is None:
            return None
        cells = found[1].read().astype(np.int64)
        cells = cells.T if cells.ndim == 2 and cells.shape[1] > 4 else cells
        if cells.size and cells.min() == 1 and cells.max() == count:  # MATLAB and Fortran
            cells = cells - 1
        if cells.shape[1:] not in ((3,), (4,)) or not ((cells >= 0) & (cells < count)).all():
            problem = f"'{found[0]}' must list 3 or 4 of the {count} points per cell."
            raise InputError(problem, ("data", "cells"))
        return cells if cells.shape[1] == 3 else np.vstack([cells[:, :3], cells[:, [0, 2, 3]]])


def _flat_where_level(points: NDArray[np.float64] | None) -> NDArray[np.float64] | None:
    """The centres of one layer of cells differ in height by their rounding alone."""
    if points is None:
        return None
    extent = np.ptp(points, axis=0)
    return np.where(extent <= 1e-6 * extent.max(), points[0], points)
