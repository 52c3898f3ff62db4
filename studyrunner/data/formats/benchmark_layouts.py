"""The Well and PDEBench fix the order of their axes, but do not name them in the file."""

import re
from dataclasses import replace
from functools import partial
from typing import Any

import h5py

from studyrunner.data.formats import cf
from studyrunner.data.formats.arrays import Array, Arrays, Index, Opener, View


def _tensor_as_components(array: Array) -> Array:
    def get(index: Index) -> Any:
        values = array.values[(*index[:-1], slice(None), slice(None))]
        return values.reshape(*values.shape[:-2], -1)[..., index[-1]]

    shape = (*array.shape[:-2], array.shape[-2] * array.shape[-1])
    return replace(array, values=View(shape, array.values.dtype, get))


def _well_field(arrays: Arrays, file: h5py.File, name: str, rank: int) -> Array:
    """`rank` is 0 for a scalar field, 1 for a vector field and 2 for a tensor field."""
    array, stated, dimensions = arrays[name], file[name].attrs, file["dimensions"]
    space = [cf.text(axis) for axis in dimensions.attrs.get("spatial_dims", ())]
    dims = ["simulation"] if stated.get("sample_varying", True) else []
    dims += ["time"] if stated.get("time_varying", True) else []
    dims += space or [axis for axis in "xyz" if axis in dimensions]
    if rank == 2 and len(array.shape) == len(dims) + 2:
        array = _tensor_as_components(array)
    dims += ["component"] if rank else []
    return replace(array, dims=tuple(dims)) if len(dims) == len(array.shape) else array


def _pdebench_field(arrays: Arrays, name: str, leading: list[str], grid: dict[str, str]) -> Array:
    """`grid` names the coordinates of each axis in space."""
    array, sizes = arrays[name], tuple(arrays[line].size for line in grid.values())
    rest = array.shape[len(leading) :]
    if array.dims or rest[: len(sizes)] != sizes or len(rest) > len(sizes) + 1:
        return array
    return replace(array, dims=(*leading, *grid, "component")[: len(array.shape)])


def with_axes(arrays: Arrays, file: h5py.File) -> Arrays:
    named: dict[str, Opener] = {}
    shared_grid = {axis: line for axis in "xyz" if (line := f"{axis}-coordinate") in arrays}
    for name in arrays:
        group = name.removesuffix("data")
        if (well := re.fullmatch(r"t([012])_fields/[^/@]+", name)) and "dimensions" in file:
            named[name] = partial(_well_field, arrays, file, name, int(well[1]))
        elif shared_grid and re.fullmatch(r"tensor|density|pressure|V[xyz]", name):
            named[name] = partial(
                _pdebench_field, arrays, name, ["simulation", "time"], shared_grid
            )
        elif name.endswith("/data") and f"{group}grid/t" in arrays:
            grid = {axis: line for axis in "xyz" if (line := f"{group}grid/{axis}") in arrays}
            named[name] = partial(_pdebench_field, arrays, name, ["time"], grid)
    return arrays.with_only(arrays.openers | named) if named else arrays
