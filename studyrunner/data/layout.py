"""How a study file's `axes` apply to the arrays of one part, and what its geometry is."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from studyrunner.core.errors import InputError
from studyrunner.data.formats.arrays import Array
from studyrunner.data.geometry import Geometry
from studyrunner.data.names import ALIASES, axis_named
from studyrunner.data.parts import Part
from studyrunner.settings.data import GRID_AXES, SERIES_AXES, SPACE_AXES, Data

_AXES = ("data", "axes")


class Layout:
    def __init__(self, data: Data, part: Part) -> None:
        self._data, self._part = data, part
        axes = [str(axis) for axis in data.axes or ()]
        self.arrays = {name: part.get(name, "fields") for name in data.fields or ()}
        name, widest = max(self.arrays.items(), key=lambda item: len(item[1].shape))
        extra = len(axes) - len(widest.shape)
        self.outer, self.inner = axes[: max(extra, 0)], axes[max(extra, 0) :]
        stacked: list[list[str]] = [[], ["simulation", "time"]]
        stacked += [[axis] for axis in SERIES_AXES]
        if extra < 0 or self.outer not in (stacked if part.of else [[]]):
            raise InputError(
                f"'{name}' in {part.label} has shape {widest.shape}, but {len(axes)} axes are "
                f"named ({', '.join(axes)}). Name each axis, in the order stored"
                + (", after the one that the files or groups stand for." if part.of else "."),
                _AXES,
            )
        if self.outer and "simulation" in self.inner:
            raise InputError("with several files or groups, simulation must come first.", _AXES)
        self.sizes = dict(zip(self.inner, widest.shape, strict=True))
        self.space = tuple(axis for axis in self.inner if axis in SPACE_AXES)
        self.shape = tuple(self.sizes[axis] for axis in self.space)
        self.series = next((axis for axis in ("time", "sample") if axis in self.inner), None)
        for name, array in self.arrays.items():
            self._check(name, array)

    def axes_of(self, array: Array) -> list[str]:
        """A scalar field may stand beside vector fields."""
        scalar = len(array.shape) < len(self.inner)
        return [axis for axis in self.inner if not (scalar and axis == "component")]

    def _check(self, name: str, array: Array) -> None:
        axes = self.axes_of(array)
        expected = tuple(self.sizes[axis] for axis in axes)
        if len(array.shape) != len(axes) or any(
            size != self.sizes[axis] and axis != "component"
            for axis, size in zip(axes, array.shape, strict=True)
        ):
            raise InputError(
                f"'{name}' in {self._part.label} has shape {array.shape}, and the other fields "
                f"{expected}. Fields must share their points and times.",
                ("data", "fields"),
            )
        if 0 in array.shape:
            raise InputError(f"'{name}' in {self._part.label} is empty.", ("data", "fields"))
        stored = [axis_named(dim) for dim in array.dims]
        if stored != axes and sorted(map(str, stored)) == sorted(axes):
            raise InputError(f"the file stores '{name}' as ({', '.join(array.dims)}).", _AXES)

    def fields(self) -> list[tuple[str, str]]:
        """Each field's name and units, a component axis unrolled."""
        fields = []
        for name, array in self.arrays.items():
            sizes = dict(zip(self.axes_of(array), array.shape, strict=True))
            labels = self._data.components or range(sizes.get("component", 0))
            if "component" not in sizes:
                fields.append((name, array.units))
            elif len(labels) != sizes["component"]:
                problem = f"'{name}' has {sizes['component']} components, not {len(labels)}."
                raise InputError(problem, ("data", "components"))
            else:
                alone = self._data.components and len(self.arrays) == 1
                fields += [(str(c) if alone else f"{name}_{c}", array.units) for c in labels]
        return fields

    def coordinate(self, axis: str) -> tuple[str, Array] | None:
        """The array that locates an axis: as named, or else one called like the axis that fits."""
        if self._data.coordinates is not None:
            name = {str(k): v for k, v in self._data.coordinates.items()}.get(axis)
            return None if name is None else (name, self._part.get(name, "coordinates", axis))
        for alias in ALIASES[axis][:3]:
            array = self._part.find(alias)
            if array is None or alias in self.arrays or not array.is_real or not array.shape:
                continue
            length = array.shape[0] if axis == "point" else int(np.prod(array.shape))
            if length == self.sizes.get(axis, 1):
                return alias, array
            if axis in self.sizes and length in self.sizes.values():
                raise InputError(
                    f"axis {axis} would have {self.sizes[axis]} entries, but the file's '{alias}' "
                    f"has {length}. Name the axes in the order stored, {tuple(self.sizes.values())}"
                    f"; or set 'coordinates: {{}}' if '{alias}' is something else.",
                    _AXES,
                )
        return None

    def times(self) -> NDArray[np.float64] | None:
        """As (simulation, time), where the file has them."""
        found = self.coordinate("time")
        if found is None:
            return None
        values = found[1].read().astype(np.float64)
        shape = self.sizes.get("simulation", 1), self.sizes.get(self.series or "", 1)
        if values.size == shape[1]:
            return np.broadcast_to(values.ravel(), shape)
        series = [axis for axis in self.inner if axis in SERIES_AXES]
        if values.shape == tuple(self.sizes[axis] for axis in series):
            return values if series[0] == "simulation" else values.T
        problem = f"'{found[0]}' has shape {values.shape}, but there are {shape[1]} time steps."
        raise InputError(problem, ("data", "coordinates", "time"))

    def _per_point(self, name: str, array: Array, *key: str) -> NDArray[np.float64]:
        values = np.squeeze(array.read()).astype(np.float64)
        if values.shape != tuple(size for size in self.shape if size > 1):
            problem = f"'{name}' has shape {array.shape}, but a snapshot has {self.shape}."
            raise InputError(problem, ("data", *key))
        return values.reshape(self.shape)

    def cell_sizes(self) -> NDArray[np.float64]:
        name = self._data.weights
        if name is None:
            return np.ones(self.shape)
        values = self._per_point(name, self._part.get(name, "weights"), "weights")
        if not (np.isfinite(values).all() and values.min() >= 0 and values.any()):
            problem = f"'{name}' must be finite, not negative, and somewhere above zero."
            raise InputError(problem, ("data", "weights"))
        return values / float(values.mean())

    def geometry(self) -> Geometry:
        names = self.space if self.space != ("point",) else GRID_AXES
        found = {axis: pair for axis in (*names, "time") if (pair := self._located(axis))}
        labels = {a: n + (f" [{v.units}]" if v.units else "") for a, (n, v) in found.items()}
        found.pop("time", None)
        lines, spread = {}, {}
        for axis, (name, array) in found.items():
            if axis in self.space and np.prod(array.shape) == self.sizes[axis]:
                lines[axis] = array.read().astype(np.float64).ravel()
                continue
            spread[axis] = self._per_point(name, array, "coordinates", axis)
            if axis in self.space:  # as from meshgrid, unless the grid is curved
                rows = np.moveaxis(spread[axis], self.space.index(axis), -1)
                rows = rows.reshape(-1, self.sizes[axis])
                if np.ptp(rows, axis=0).max() <= 1e-4 * np.ptp(rows):
                    lines[axis] = rows[0]
        points = self._points()
        if points is None and spread.keys() - lines.keys():
            points = np.column_stack([spread[axis].ravel() for axis in sorted(spread)])
        for values in (*lines.values(), *(() if points is None else (points,))):
            if not np.isfinite(values).all():
                raise InputError("some coordinates are not finite.", ("data", "coordinates"))
        return Geometry(self.space, self.shape, lines, points, self._triangles(), labels)

    def _located(self, axis: str) -> tuple[str, Array] | None:
        if self._data.coordinates is None and axis not in (*self.space, "time"):
            array = self._part.find(axis)
            fits = array and axis not in self.arrays and np.prod(array.shape) == self.shape[0]
            return (axis, array) if array and fits else None
        return self.coordinate(axis)

    def _points(self) -> NDArray[np.float64] | None:
        named = self._data.coordinates is not None or "point" in self.space
        found = self.coordinate("point") if named else None
        if found is None:
            return None
        values: NDArray[Any] = found[1].read().astype(np.float64)
        count = int(np.prod(self.shape))
        if values.ndim == 2 and values.shape[1] == count != values.shape[0]:
            values = values.T
        if values.shape[: len(self.shape)] != self.shape or values.size > 3 * count:
            problem = f"'{found[0]}' has shape {found[1].shape}, but a snapshot has {self.shape}."
            raise InputError(problem, ("data", "coordinates", "point"))
        return values.reshape(count, -1)

    def _triangles(self) -> NDArray[np.int64] | None:
        name, count = self._data.cells, int(np.prod(self.shape))
        if name is None:
            return None
        cells = self._part.get(name, "cells").read().astype(np.int64)
        cells = cells.T if cells.ndim == 2 and cells.shape[1] > 4 else cells
        if cells.size and cells.min() == 1 and cells.max() == count:  # MATLAB and Fortran
            cells = cells - 1
        if cells.shape[1:] not in ((3,), (4,)) or not ((cells >= 0) & (cells < count)).all():
            problem = f"'{name}' must list 3 or 4 of the {count} points per cell."
            raise InputError(problem, ("data", "cells"))
        return cells if cells.shape[1] == 3 else np.vstack([cells[:, :3], cells[:, [0, 2, 3]]])
