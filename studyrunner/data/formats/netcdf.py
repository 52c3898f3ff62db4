"""NetCDF 3 and 4. The library applies fill values, valid ranges and packing."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from studyrunner.core.errors import require
from studyrunner.data.formats.arrays import Array


def _walk(group: Any, prefix: str) -> Iterator[tuple[str, Array]]:
    for name, variable in group.variables.items():
        units = str(getattr(variable, "units", ""))
        yield prefix + name, Array(variable, tuple(variable.dimensions), units)
    for name, inner in group.groups.items():
        yield from _walk(inner, f"{prefix}{name}/")


@contextmanager
def read(path: Path) -> Iterator[Mapping[str, Array]]:
    with require("netCDF4", "netcdf").Dataset(path) as file:
        yield dict(_walk(file, ""))
