"""The HDF5 file that `decode`, `predict` and `forecast` write: an array per field."""

import contextlib
import math
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import ArrayLike, NDArray

from studyrunner.core import files, machine
from studyrunner.core.errors import InputError
from studyrunner.data.description import Description


def check_new(path: Path, *suffixes: str) -> None:
    """Before any work is done for it."""
    if path.exists():
        raise InputError(f"{path} exists. Give a new file.")
    if suffixes and path.suffix.lower() not in suffixes:
        raise InputError(f"{path} should end in {' or '.join(suffixes)}.")


class FieldFile:
    def __init__(self, file: h5py.File, description: Description, axes: Mapping[str, int]) -> None:
        self._file, self._arrays, geometry = file, [], description.geometry
        self._field = -len(description.shape)  # its axis
        for name, units in zip(description.fields, description.units, strict=True):
            array = file.create_dataset(name, (*axes.values(), *geometry.shape), np.float64)
            array.attrs["units"] = units
            for dimension, axis in zip(array.dims, (*axes, *geometry.axes), strict=True):
                dimension.label = axis
            self._arrays.append(array)
        self.add(geometry.lines | {"points": geometry.points, "triangles": geometry.triangles})

    @property
    def attributes(self) -> Any:
        return self._file.attrs

    def put(self, where: Any, values: NDArray[Any]) -> None:
        """`values` end in (field, *space), and `where` indexes the axes before those."""
        for array, field in zip(self._arrays, np.moveaxis(values, self._field, 0), strict=True):
            array[where] = field

    def add(self, arrays: Mapping[str, ArrayLike | None]) -> None:
        """Coordinates and the like. One that is called as a field is gets an underscore."""
        for name, values in arrays.items():
            if values is not None:
                self._file[f"{name}_" if name in self._file else name] = values


@contextlib.contextmanager
def field_file(
    path: Path, description: Description, axes: Mapping[str, int]
) -> Iterator[FieldFile]:
    """`axes` are the sizes of those before the space axes. It is written whole or not at all."""
    with files.drafted(path) as partial:
        size = 8 * math.prod(axes.values()) * description.mean.size
        machine.check_disk(path.parent, size, "the fields", "Ask for fewer, or write elsewhere.")
        with h5py.File(partial, "w") as file:
            yield FieldFile(file, description, axes)
