"""What every file format is reduced to: named arrays that are read in slices."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from studyrunner.core import machine
from studyrunner.core.errors import InputError, size_text

UNNAMED = "array"


@dataclass(frozen=True)
class Array:
    values: Any  # has shape, dtype and slicing
    dims: tuple[str, ...] = ()  # the axes' names, where the file has them
    units: str = ""
    missing: tuple[float, ...] = ()
    gain: float = 1.0
    offset: float = 0.0

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.values.shape)

    @property
    def is_real(self) -> bool:
        return np.dtype(self.values.dtype).kind in "biuf"

    def read(self, index: Any = ..., fill_value: float | None = None) -> NDArray[np.floating]:
        """A slice as floats, without loss of precision, with NaN for what is missing."""
        stored = self.values[index]
        raw = np.ma.getdata(stored)
        values: NDArray[np.floating] = np.asarray(raw, np.result_type(raw.dtype, np.float32))
        if np.ma.is_masked(stored):
            values = np.where(stored.mask, np.nan, values)
        for marker in (*self.missing, *(() if fill_value is None else (fill_value,))):
            with np.errstate(over="ignore"):  # a Python float is compared in the file's precision
                values = np.where(raw == float(marker), np.nan, values)
        if (self.gain, self.offset) != (1, 0):
            values = values.astype(np.float64) * self.gain + self.offset
        return values


class Arrays(Mapping[str, Array]):
    """A file's arrays, each opened when first used."""

    def __init__(self, openers: Mapping[str, Callable[[], Array]]) -> None:
        self._openers = openers
        self._opened: dict[str, Array] = {}

    def __getitem__(self, name: str) -> Array:
        if name not in self._opened:
            self._opened[name] = self._openers[name]()
        return self._opened[name]

    def __contains__(self, name: object) -> bool:
        return name in self._openers

    def __iter__(self) -> Iterator[str]:
        return iter(self._openers)

    def __len__(self) -> int:
        return len(self._openers)


def readable(arrays: Mapping[str, Array]) -> dict[str, Array]:
    """Without those that cannot be opened, such as pickled objects beside the data."""
    found = {}
    for name in arrays:
        with suppress(InputError):
            found[name] = arrays[name]
    return found


def by_group(arrays: Mapping[str, Array]) -> dict[str, Arrays]:
    """The arrays under each group, at every depth; and each array as a group by itself."""
    groups: dict[str, dict[str, Callable[[], Array]]] = {}
    for name in arrays:
        parts = name.split("/")
        for depth in range(1, len(parts) + 1):
            members = groups.setdefault("/".join(parts[:depth]), {})
            members["/".join(parts[depth:]) or UNNAMED] = partial(arrays.__getitem__, name)
    return {group: Arrays(members) for group, members in groups.items()}


def check_fits_memory(label: object, size: int) -> None:
    """For the formats that cannot be read in slices."""
    if size > machine.memory() / 2:
        raise InputError(
            f"{label} must be loaded whole and takes {size_text(size)}, over half of the "
            f"{size_text(machine.memory())} of memory. Save it as HDF5, NetCDF or .npy, "
            "which are streamed."
        )
