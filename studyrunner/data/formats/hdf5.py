"""HDF5, with the CF attributes for units, missing values and packing."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import h5py
import numpy as np

from studyrunner.data.formats.arrays import Array, Arrays


def datasets(group: h5py.Group) -> list[str]:
    """The names of all data sets under a group, linked ones included."""
    names: list[str] = []
    group.visit_links(names.append)
    return [name for name in names if isinstance(group.get(name), h5py.Dataset)]


def _array(file: h5py.File, name: str) -> Array:
    dataset = file[name]
    if dataset.shape is None:
        return Array(np.empty(0))
    attributes = {key: np.ravel(dataset.attrs.get(key, [])) for key in _ATTRIBUTES}
    labels = tuple(dim.label for dim in dataset.dims)
    return Array(
        dataset,
        dims=labels if all(labels) else (),
        units="".join(u.decode() if isinstance(u, bytes) else str(u) for u in attributes["units"]),
        missing=(*attributes["_FillValue"], *attributes["missing_value"]),
        gain=float(next(iter(attributes["scale_factor"]), 1)),
        offset=float(next(iter(attributes["add_offset"]), 0)),
    )


_ATTRIBUTES = ("units", "_FillValue", "missing_value", "scale_factor", "add_offset")


@contextmanager
def read(path: Path) -> Iterator[Mapping[str, Array]]:
    with h5py.File(path, "r", rdcc_nbytes=64 << 20) as file:
        yield Arrays({name: partial(_array, file, name) for name in datasets(file)})
