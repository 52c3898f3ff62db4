"""Data passed from Python: an array, a mapping of arrays, or an xarray object."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from studyrunner.data.formats.arrays import UNNAMED, Array


def _array(values: Any) -> Array:
    units = str(getattr(values, "attrs", {}).get("units", ""))
    dims = tuple(map(str, values.dims)) if hasattr(values, "coords") else ()
    return Array(np.asanyarray(values), dims, units)


def wrap(data: Any) -> dict[str, Array]:
    """A lone array is called by its name if it has one, else `array`."""
    named = data if isinstance(data, Mapping) else {getattr(data, "name", None) or UNNAMED: data}
    return {str(n): _array(v) for n, v in {**named, **getattr(data, "coords", {})}.items()}
