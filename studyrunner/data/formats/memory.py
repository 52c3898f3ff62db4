"""Data passed from Python: an array, a mapping of arrays, or an xarray object."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from studyrunner.data.formats import cf
from studyrunner.data.formats.arrays import UNNAMED, Array, of_values

IN_MEMORY = "<arrays>"  # in place of a path


def _array(given: Any) -> Array:
    dims = tuple(map(str, given.dims)) if hasattr(given, "coords") else ()
    values, attributes = np.asanyarray(given), dict(getattr(given, "attrs", {}))
    if values.dtype.kind in "mM":
        return of_values(values, dims)
    if set(getattr(given, "encoding", ())) & {"scale_factor", "add_offset"}:
        # xarray has unpacked the values, but not their limits.
        return replace(cf.described(values, dims, attributes), decode=None)
    return cf.described(values, dims, attributes)


def wrap(data: Any) -> dict[str, Array]:
    """A lone array is called by its name if it has one, else `array`."""
    named = data if isinstance(data, Mapping) else {getattr(data, "name", None) or UNNAMED: data}
    return {str(n): _array(v) for n, v in {**named, **getattr(data, "coords", {})}.items()}
