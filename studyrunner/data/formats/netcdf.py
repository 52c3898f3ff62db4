"""NetCDF 3 and 4."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from studyrunner.core.errors import require
from studyrunner.data.formats import cf, classic_netcdf
from studyrunner.data.formats.arrays import Array, Arrays, Options


def _walk(group: Any, prefix: str, default_fills: dict[str, Any]) -> Iterator[tuple[str, Array]]:
    attributes = {name: variable.__dict__ for name, variable in group.variables.items()}
    bounds = {str(own.get(key)) for own in attributes.values() for key in ("bounds", "climatology")}
    for name, variable in group.variables.items():
        dtype = np.dtype(variable.dtype)
        # What was never written holds the type's default, which a byte may well hold as data.
        fill = default_fills.get(dtype.str[1:], ()) if dtype.itemsize > 1 else ()
        array = cf.described(variable, tuple(variable.dimensions), attributes[name], fill=fill)
        yield prefix + name, replace(array, purpose="bounds") if name in bounds else array
    for name, inner in group.groups.items():
        yield from _walk(inner, f"{prefix}{name}/", default_fills)


def _with_exodus_names(arrays: dict[str, Array], netcdf: Any) -> dict[str, Array]:
    """Exodus numbers its nodal variables, and keeps their names in another."""
    if "name_nod_var" not in arrays:
        return arrays
    listed = netcdf.chartostring(arrays["name_nod_var"].values[...])
    own = {f"vals_nod_var{number}": name.strip() for number, name in enumerate(listed, 1)}
    return {own.get(name) or name: array for name, array in arrays.items()}


@contextmanager
def read(path: Path, options: Options) -> Iterator[Arrays]:
    netcdf = require("netCDF4", "netcdf")
    classic_netcdf.check_whole(path)
    with netcdf.Dataset(path) as file:
        file.set_auto_maskandscale(False)
        arrays = _with_exodus_names(dict(_walk(file, "", netcdf.default_fillvals)), netcdf)
        yield Arrays({**arrays})
