"""NetCDF 3 and 4."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from studyrunner.core.errors import InputError, require
from studyrunner.data.formats import cf
from studyrunner.data.formats.arrays import Array, Arrays, Options


def _cut_short(path: Path) -> InputError:
    return InputError(
        f"{path} is cut short: its {path.stat().st_size:,} bytes are fewer than its header "
        "promises. Copy or write it again."
    )


def check_whole(path: Path) -> None:
    """The NetCDF library reads what a classic file lacks as zeros. SciPy's reader notices."""
    with path.open("rb") as file:
        if file.read(4) not in (b"CDF\x01", b"CDF\x02"):
            return
        import scipy.io

        file.seek(0)
        try:
            scipy.io.netcdf_file(file, mmap=True).close()
        except (ValueError, TypeError, IndexError):
            raise _cut_short(path) from None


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


@contextmanager
def read(path: Path, options: Options) -> Iterator[Arrays]:
    netcdf = require("netCDF4", "netcdf")
    check_whole(path)
    with netcdf.Dataset(path) as file:
        file.set_auto_maskandscale(False)
        arrays = dict(_walk(file, "", netcdf.default_fillvals))
        if file.file_format == "NETCDF3_64BIT_DATA":  # which SciPy does not read
            promised = sum(array.size * array.values.dtype.itemsize for array in arrays.values())
            if promised >= path.stat().st_size:
                raise _cut_short(path)
        yield Arrays({**arrays})
