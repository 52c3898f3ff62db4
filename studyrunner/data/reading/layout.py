"""How a study file's `axes` apply to the fields of one part, and how their values are read."""

import math
from collections import Counter
from collections.abc import Mapping
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from studyrunner.core.errors import InputError, suggest
from studyrunner.data import formats
from studyrunner.data.formats.arrays import Array
from studyrunner.data.names import axis_named
from studyrunner.data.reading import flattened
from studyrunner.data.reading.parts import Part
from studyrunner.settings.data import GRID_AXES, SERIES_AXES, SPACE_AXES, Data

_AXES = ("data", "axes")
_STACKED = [[], ["simulation", "time"], ["simulation", "sample"], *([a] for a in SERIES_AXES)]


class Layout:
    """`earlier` has the axes that the dimensions' names stood for in the part before.

    It is None for a study's first part, which must be as the settings say. Others are turned.
    """

    def __init__(self, data: Data, part: Part, earlier: Mapping[str, str] | None) -> None:
        self.data, self.part = data, part
        axes = [str(axis) for axis in data.axes or ()]
        self.arrays = self._fields()
        first = next(iter(self.arrays.values()))
        self.has_rows = part.arrays.is_table  # whose points are listed, even if they fill a grid
        self.flattened = (
            {} if self.has_rows and not data.shape else flattened.lengths(data, part, first)
        )
        if self.flattened:
            self.has_rows, check = False, earlier is None
            self.arrays = flattened.spread(self.arrays, axes, self.flattened, part, check)
        elif self.has_rows:
            axes = [axis for axis in axes if axis not in SPACE_AXES] + ["point"]
        name, widest = max(self.arrays.items(), key=lambda item: len(item[1].shape))
        extra = len(axes) - len(widest.shape)
        self.outer, self.inner = axes[: max(extra, 0)], axes[max(extra, 0) :]
        may_stack = part.of or earlier is not None
        if extra < 0 or self.outer not in (_STACKED if may_stack else [[]]):
            raise InputError(self._miscounted(name, widest), _AXES)
        if self.outer and "simulation" in self.inner:
            raise InputError("with several files or groups, simulation must come first.", _AXES)
        self.dimensions = dict(earlier or {})
        for own in sorted(self.arrays, key=lambda own: own != name):
            self.arrays[own] = self._turned(own, strict=earlier is None and own == name)
        self.sizes = dict(zip(self.inner, self.arrays[name].shape, strict=True))
        self.space = tuple(axis for axis in self.inner if axis in SPACE_AXES)
        self.shape = tuple(self.sizes[axis] for axis in self.space)
        self.series = next((axis for axis in ("time", "sample") if axis in self.inner), None)
        self.length = self.sizes.get(self.series or "", 1)
        for name, array in self.arrays.items():
            self._check(name, array)

    def _fields(self) -> dict[str, Array]:
        """By their short names, and with a complex field as two real ones."""
        arrays, short = {}, self.data.rename or {}
        for name in self.data.fields or ():
            is_renamed = name in short and not self.part.find(name) and self.part.find(short[name])
            array = self.part.get(short[name] if is_renamed else name, "fields")
            if array.is_complex:
                arrays[f"{short.get(name, name)}_real"] = array.complex_part(imaginary=False)
                arrays[f"{short.get(name, name)}_imag"] = array.complex_part(imaginary=True)
            elif short.get(name, name) in arrays:
                raise InputError(
                    f"two fields would be called '{short.get(name, name)}'.", ("data", "rename")
                )
            else:
                arrays[short.get(name, name)] = array
        return arrays

    def _miscounted(self, name: str, array: Array) -> str:
        axes = self.data.axes or []
        if self.has_rows:
            return (
                f"{self.part.label} is one snapshot, with a row per point. Give a pattern of such "
                "files, or name its time column under 'coordinates'."
            )
        remedy = "Name each axis, in the order stored"
        remedy += ", after the one that the files or groups stand for." if self.part.of else "."
        if len(array.shape) < len(axes) and len(set(axes) & set(GRID_AXES)) > 1:
            remedy += " If the grid is flattened into one axis, give its lengths under 'shape'."
        return (
            f"'{name}' in {self.part.label} has shape {array.shape}, but {len(axes)} axes are "
            f"named ({', '.join(axes)}). {remedy}"
        )

    def axes_of(self, array: Array) -> list[str]:
        """A scalar field may stand beside vector fields."""
        scalar = len(array.shape) < len(self.inner)
        return [axis for axis in self.inner if not (scalar and axis == "component")]

    def _turned(self, name: str, strict: bool) -> Array:
        """The field with its axes in the stated order, where their names show another."""
        array = self.arrays[name]
        axes = self.axes_of(array)
        stored = [self.dimensions.get(dim) or axis_named(dim) or "" for dim in array.dims]
        if stored != axes and sorted(stored) == sorted(axes):
            if strict:
                raise InputError(f"the file stores '{name}' as ({', '.join(array.dims)}).", _AXES)
            array = array.transposed([stored.index(axis) for axis in axes])
        if len(set(array.dims)) == len(axes):
            self.dimensions = dict(zip(array.dims, axes, strict=True)) | self.dimensions
        return array

    def _check(self, name: str, array: Array) -> None:
        axes = self.axes_of(array)
        expected = tuple(self.sizes[axis] for axis in axes)
        if len(array.shape) != len(axes) or any(
            size != self.sizes[axis] and axis != "component"
            for axis, size in zip(axes, array.shape, strict=True)
        ):
            raise InputError(
                f"'{name}' in {self.part.label} has shape {array.shape}, and the other fields "
                f"{expected}. Fields must share their points and times.",
                ("data", "fields"),
            )
        if 0 in array.shape:
            raise InputError(f"'{name}' in {self.part.label} is empty.", ("data", "fields"))

    def _unrolled(self) -> list[tuple[str, str]]:
        fields, components = [], self.data.components
        for name, array in self.arrays.items():
            sizes = dict(zip(self.axes_of(array), array.shape, strict=True))
            labels = components or range(sizes.get("component", 0))
            if "component" not in sizes:
                fields.append((name, array.units))
            elif len(labels) != sizes["component"]:
                problem = f"'{name}' has {sizes['component']} components, not {len(labels)}."
                raise InputError(problem, ("data", "components"))
            else:
                alone = components and len(self.arrays) == 1
                fields += [(str(c) if alone else f"{name}_{c}", array.units) for c in labels]
        return fields

    def check_short_names(self) -> None:
        known = [*(self.data.fields or ()), *(name for name, _ in self._unrolled())]
        for name in sorted(set(self.data.rename or ()) - set(known)):
            problem = f"there is no field '{name}'. {suggest(name, known)}"
            raise InputError(problem, ("data", "rename"))
        for name, count in Counter(name for name, _ in self.fields()).items():
            if count > 1:
                raise InputError(f"two fields would be called '{name}'.", ("data", "rename"))

    def fields(self) -> list[tuple[str, str]]:
        """Each field's name and units, a component axis unrolled."""
        short = {
            a: b for a, b in (self.data.rename or {}).items() if a not in (self.data.fields or ())
        }
        return [(short.get(name, name), units) for name, units in self._unrolled()]

    def like_fields(self, array: Array) -> Array:
        """An array with a value per point, spread over the grid if the fields are."""
        sizes = [size for axis, size in self.flattened.items() if axis in SPACE_AXES]
        if len(sizes) < 2 or math.prod(sizes) not in array.shape:
            return array
        place = array.shape.index(math.prod(sizes))
        return flattened.unflattened(array, place, sizes, self.part.arrays.is_column_major)

    @cached_property
    def flags(self) -> dict[str, tuple[Array, list[str], str]]:
        """Each flag's array, its axes, and whether it marks what is valid or what is invalid."""
        stated: Mapping[str, str] | None = self.data.flags
        known = dict.fromkeys(self.part.hinted("valid"), "valid") | dict(self.part.arrays.flags)
        per_value = [axis for axis in self.inner if axis != "component"]
        found = {}
        for name, marks in (known if stated is None else stated).items():
            array = self.part.find(name) if stated is None else self.part.get(name, "flags")
            assert array is not None
            array = self.like_fields(array)
            for axes in (per_value, self.inner, list(self.space)):
                if array.is_real and array.shape == tuple(self.sizes[axis] for axis in axes):
                    found[name] = array, axes, marks
                    break
            if stated and name not in found:
                problem = f"'{name}' has shape {array.shape}, which is not that of the fields."
                raise InputError(problem, ("data", "flags"))
        return found

    def _slice(
        self, name: str, array: Array, axes: list[str], index: int, span: slice, fill: float | None
    ) -> NDArray[np.floating]:
        chosen: dict[str | None, int | slice] = {"simulation": index, self.series: span}
        with formats.readable(f"'{name}' in {self.part.label}"):
            values = array.read(tuple(chosen.get(axis, slice(None)) for axis in axes), fill)
        axes = ["series" if a == self.series else a for a in axes if a != "simulation"]
        for absent in {"series", "component"} - set(axes):
            values, axes = values[None], [absent, *axes]
        return values.transpose([axes.index(a) for a in ("series", "component", *self.space)])

    def read(self, index: int, span: slice) -> NDArray[np.floating]:
        """(snapshot, field, *space) of the part's simulation `index`."""
        invalid = None
        for name, (array, axes, marks) in self.flags.items():
            flag = self._slice(name, array, axes, index, span, None)
            own = ~(flag > 0) if marks == "valid" else flag != 0
            invalid = own if invalid is None else invalid | own
        fields = []
        for name, array in self.arrays.items():
            values = self._slice(
                name, array, self.axes_of(array), index, span, self.data.fill_value
            )
            if array.is_partly_written:  # the rest of a chunk that was only begun reads as zeros
                blank = ~np.nan_to_num(values).any(axis=tuple(range(1, values.ndim)), keepdims=True)
                values = np.where(blank, np.nan, values)
            if invalid is not None:
                fits = invalid.shape[1] in (1, values.shape[1])
                values = np.where(
                    invalid if fits else invalid.any(1, keepdims=True), np.nan, values
                )
            fields.append(values)
        return np.concatenate(fields, axis=1) if len(fields) > 1 else fields[0]
