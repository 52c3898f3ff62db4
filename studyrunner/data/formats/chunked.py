"""Chunks that were never written, which HDF5 and Zarr would hand out as zeros."""

from collections.abc import Callable
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np

from studyrunner.data.formats.arrays import Array, Index, View


def with_holes(
    array: Array, chunks: tuple[int, ...], is_written: Callable[[tuple[int, ...]], bool]
) -> Array:
    """The array, masked in each chunk that `is_written` denies, given the chunk's position."""

    def get(index: Index) -> Any:
        wanted = [np.atleast_1d(range(n)[at]) for n, at in zip(array.shape, index, strict=True)]
        owners = [indices // size for indices, size in zip(wanted, chunks, strict=True)]
        touched, places = zip(*(np.unique(own, return_inverse=True) for own in owners), strict=True)
        written = [is_written(chunk) for chunk in product(*(own.tolist() for own in touched))]
        holes = ~np.reshape(written, [len(own) for own in touched])[np.ix_(*places)]
        values = array.values[index]
        return np.ma.masked_array(values, holes.reshape(np.shape(values)))

    view = View(array.shape, array.values.dtype, get)
    return replace(array, values=view, is_partly_written=True)
