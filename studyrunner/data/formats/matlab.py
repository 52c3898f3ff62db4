"""MATLAB v5 and v7.3, with axes as MATLAB shows them. Structs and cell arrays become groups."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import scipy.io

from studyrunner.data.formats.arrays import Array, Arrays, Options, check_fits_memory
from studyrunner.data.formats.hdf5 import CHUNK_CACHE


def _walk_v73(item: h5py.HLObject, name: str) -> Iterator[tuple[str, Array]]:
    if isinstance(item, h5py.Group):
        for key in item:
            member = item[key]
            if key.startswith("#") or "MATLAB_sparse" in member.attrs:
                continue
            bare = isinstance(member, h5py.Dataset) and "MATLAB_class" not in member.attrs
            if bare and h5py.check_ref_dtype(member.dtype):  # one field of a struct array
                for number, reference in enumerate(member[...].ravel(), 1):
                    yield from _walk_v73(item.file[reference], f"{name}/{number}/{key}")
            else:
                yield from _walk_v73(member, f"{name}/{key}")
    elif h5py.check_ref_dtype(item.dtype):
        for number, reference in enumerate(item[...].ravel(), 1):
            yield from _walk_v73(item.file[reference], f"{name}/{number}")
    elif item.attrs.get("MATLAB_class") != b"char" and "MATLAB_empty" not in item.attrs:
        # MATLAB writes column-major, so HDF5 sees the axes reversed.
        yield name[1:], Array(item).transposed(range(item.ndim)[::-1])


def _walk_v5(value: Any, name: str) -> Iterator[tuple[str, Array]]:
    if not isinstance(value, np.ndarray):
        return
    if value.dtype.names:
        for number, record in enumerate(value.ravel("F"), 1):
            group = name if value.size == 1 else f"{name}/{number}"
            for key in value.dtype.names:
                yield from _walk_v5(record[key], f"{group}/{key}")
    elif value.dtype == object:
        for number, cell in enumerate(value.ravel("F"), 1):
            yield from _walk_v5(cell, f"{name}/{number}")
    elif value.dtype.kind != "U" and value.size:
        yield name, Array(value)


@contextmanager
def read(path: Path, options: Options) -> Iterator[Arrays]:
    if h5py.is_hdf5(path):
        with h5py.File(path, "r", rdcc_nbytes=CHUNK_CACHE) as file:
            yield Arrays(dict(_walk_v73(file, "")), is_column_major=True)
    else:
        check_fits_memory(path, path.stat().st_size)
        variables = scipy.io.loadmat(path)
        found = (pair for name, value in variables.items() for pair in _walk_v5(value, name))
        yield Arrays(dict(found), is_column_major=True)
