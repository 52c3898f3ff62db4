"""What every file format is reduced to: named arrays that are read in slices."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from studyrunner.core import machine
from studyrunner.core.errors import InputError, size_text
from studyrunner.data import names

UNNAMED = "array"
ROW = "row"  # the axis of a table's columns
INDEX = "index"  # a first column that the header leaves without a name, as pandas and R do
_SURELY_FITS = 1 << 24  # bytes; asking the system for each of thousands of files is slow
Index = tuple[int | slice, ...]


@dataclass(frozen=True)
class Options:
    """The settings that bear on how a file is opened."""

    decimal: str | None = None
    header: bool | None = None
    blocks: Sequence[str] = ()


@dataclass(frozen=True)
class View:
    """Values that are worked out for each slice."""

    shape: tuple[int, ...]
    dtype: Any
    get: Callable[[Index], Any]  # is given an entry for every axis

    def __getitem__(self, index: Any) -> Any:
        return self.get((slice(None),) * len(self.shape) if index is ... else tuple(index))


@dataclass(frozen=True)
class Array:
    values: Any  # as stored; has shape, dtype and slicing
    dims: tuple[str, ...] = ()  # the axes' names, where the file has them
    units: str = ""
    decode: Callable[[NDArray[Any]], NDArray[np.floating]] | None = None
    fill_is_packed: bool = False  # whether `data.fill_value` means the value as stored
    axis: str = ""  # that the file says it locates
    purpose: str = ""  # what the file says it is, if that is no field
    calendar: str = "standard"
    problem: str = ""  # why it cannot be read as numbers
    is_partly_written: bool = False
    note: str = ""  # for whoever models it

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.values.shape)

    @property
    def size(self) -> int:
        return int(np.prod(self.shape, dtype=object))

    @property
    def kind(self) -> str:
        """NumPy's letter for the type of the decoded values."""
        return "f" if self.decode else str(np.dtype(self.values.dtype).kind)

    @property
    def is_real(self) -> bool:
        return self.kind in "biuf"

    @property
    def is_complex(self) -> bool:
        parts = np.dtype(self.values.dtype).names
        return self.kind == "c" or parts in (("real", "imag"), ("r", "i"), ("re", "im"))

    def read(self, index: Any = ..., fill_value: float | None = None) -> NDArray[np.floating]:
        """A slice as floats, without loss of precision, with NaN for what is missing."""
        stored = self.values[index]
        raw = np.asarray(np.ma.getdata(stored))
        values: NDArray[np.floating] = (
            self.decode(raw)
            if self.decode
            else np.asarray(raw, np.result_type(raw.dtype, np.float32))
        )
        if np.ma.is_masked(stored):
            values = np.where(stored.mask, np.nan, values)
        if fill_value is not None:
            compared = values if self.decode and not self.fill_is_packed else raw
            with np.errstate(over="ignore"):  # a Python float is compared in the file's precision
                values = np.where(compared == float(fill_value), np.nan, values)
        return values

    def transposed(self, order: Sequence[int]) -> "Array":
        def get(index: Index) -> Any:
            stored = self.values[tuple(index[place] for place in np.argsort(order))]
            left = [axis for axis, at in zip(order, index, strict=True) if isinstance(at, slice)]
            return stored.transpose(np.argsort(np.argsort(left)))

        shape = tuple(self.shape[axis] for axis in order)
        dims = tuple(self.dims[axis] for axis in order) if self.dims else ()
        return replace(self, values=View(shape, self.values.dtype, get), dims=dims)

    def complex_part(self, imaginary: bool) -> "Array":
        def get(index: Index) -> Any:
            stored = self.values[index]
            if stored.dtype.names:
                return stored[stored.dtype.names[imaginary]]
            return stored.imag if imaginary else stored.real

        return replace(self, values=View(self.shape, np.float64, get))


def of_values(values: NDArray[Any], dims: tuple[str, ...] = (), units: str = "") -> Array:
    """An array in memory. Dates and durations become seconds."""
    if values.dtype.kind == "M":
        seconds = (values - np.datetime64(0, "s")) / np.timedelta64(1, "s")
        return Array(seconds, dims, "seconds since 1970-01-01", axis="time")
    if values.dtype.kind == "m":
        return Array(values / np.timedelta64(1, "s"), dims, "s", axis="time")
    return Array(values, dims, units)


Opener = Array | Callable[[], Array]


@dataclass(eq=False)
class Arrays(Mapping[str, Array]):
    """The arrays of a file or of one of its time steps, each opened when first used."""

    openers: dict[str, Opener]
    time: float | None = None
    is_table: bool = False  # if so, the arrays along `ROW` are its columns
    is_column_major: bool = False
    flags: Mapping[str, str] = field(default_factory=dict)  # as `data.flags`, by the format
    topology: Callable[[], NDArray[Any]] | None = None  # equal for meshes with the same cells
    blocks: Mapping[str, bool] = field(default_factory=dict)  # all, and whether each was read
    notes: Sequence[str] = ()

    def __getitem__(self, name: str) -> Array:
        opener = self.openers[name]
        self.openers[name] = array = opener if isinstance(opener, Array) else opener()
        return array

    def __contains__(self, name: object) -> bool:
        return name in self.openers

    def __iter__(self) -> Iterator[str]:
        return iter(self.openers)

    def __len__(self) -> int:
        return len(self.openers)

    def spelled(self, name: str) -> str:
        """A table's column may be named in either case, where that leaves no doubt."""
        if name in self or not self.is_table:
            return name
        alike = [own for own in self if own.casefold() == name.casefold()]
        return alike[0] if len(alike) == 1 else name

    def with_only(self, openers: Mapping[str, Opener]) -> "Arrays":
        return replace(self, openers=dict(openers))

    @cached_property
    def by_hint(self) -> dict[str, list[str]]:
        """The names that suggest each axis, or "id", or "valid"; the least nested first."""
        found: dict[str, list[str]] = {}
        for name in sorted(self, key=lambda name: name.count("/")):
            hints = names.axis_named(name), names.is_id(name) and "id"
            for hint in (*hints, names.marks_valid(name) and "valid"):
                if hint:
                    found.setdefault(hint, []).append(name)
        return found

    @cached_property
    def groups(self) -> dict[str, "Arrays"]:
        """The arrays under each group, at every depth; and each array as a group by itself."""
        groups: dict[str, dict[str, Opener]] = {}
        for name in self:
            parts = name.split("/")
            for depth in range(1, len(parts) + (not parts[-1].startswith("@"))):
                members = groups.setdefault("/".join(parts[:depth]), {})
                members["/".join(parts[depth:]) or UNNAMED] = partial(self.__getitem__, name)
        return {group: self.with_only(members) for group, members in groups.items()}


def as_arrays(arrays: Mapping[str, Array]) -> Arrays:
    return arrays if isinstance(arrays, Arrays) else Arrays(dict(arrays))


@dataclass(frozen=True)
class Steps:
    """A file that holds a series of snapshots, each with arrays of its own."""

    count: int
    load: Callable[[int], Arrays]


def check_fits_memory(label: object, size: int) -> None:
    """For the formats that cannot be read in slices."""
    if size > _SURELY_FITS and size > machine.memory() / 2:
        raise InputError(
            f"{label} must be loaded whole and takes {size_text(size)}, over half of the "
            f"{size_text(machine.memory())} of memory. Save it as HDF5, NetCDF or .npy, "
            "which are streamed."
        )
