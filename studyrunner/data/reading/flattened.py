"""Grids that are stored flattened into one axis, as in a matrix of space × time."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from studyrunner.core.errors import InputError
from studyrunner.data.formats.arrays import Array, Index, View
from studyrunner.data.reading.parts import Part
from studyrunner.settings.data import GRID_AXES, Data

_CLEARLY = 2  # times as rough


def length_names(axis: str) -> list[str]:
    return [f"{at}{n}{own}" for at in ("", "@") for n in "nN" for own in (axis, axis.upper())]


def lengths(data: Data, part: Part, field: Array) -> dict[str, int]:
    """Of the flattened axes, in the order of `axes`: as stated, or as `nx` and `ny` have them."""
    stated: dict[str, Any] = {str(axis): length for axis, length in (data.shape or {}).items()}
    grid = [axis for axis in data.axes or () if axis in GRID_AXES]
    if not stated and len(grid) > 1 and len(field.shape) < len(data.axes or ()) and not field.dims:
        stated = {
            a: n for a in grid for n in length_names(a) if (v := part.find(n)) and v.size == 1
        }
        stated = stated if len(stated) == len(grid) else {}
    found = {}
    for axis in (axis for axis in data.axes or () if axis in stated):
        value = stated[axis]
        found[str(axis)] = (
            value if isinstance(value, int) else int(part.get(value, "shape").read().flat[0])
        )
    is_flat = math.prod(found.values()) in field.shape and min(found.values(), default=0) > 1
    if data.shape or not is_flat:
        return found if data.shape else {}
    # Half the world calls the number of rows nx, and the other half ny.
    sizes, place = list(found.values()), field.shape.index(math.prod(found.values()))
    is_swapped = is_scrambled(field, place, sizes, part.arrays.is_column_major)
    return dict(zip(found, sizes[::-1], strict=True)) if is_swapped else found


def unflattened(array: Array, place: int, sizes: Sequence[int], column_major: bool) -> Array:
    """The array with its axis at `place` spread over several."""
    end = place + len(sizes)

    def get(index: Index) -> Any:
        values = array.values[(*index[:place], slice(None), *index[end:])]
        at = sum(isinstance(own, slice) for own in index[:place])
        shape = (*values.shape[:at], *sizes, *values.shape[at + 1 :])
        spread = values.reshape(shape, order="F" if column_major else "C")
        return spread[(*[slice(None)] * at, *index[place:end])]

    shape = (*array.shape[:place], *sizes, *array.shape[place + 1 :])
    return replace(array, values=View(shape, array.values.dtype, get), dims=())


def is_scrambled(array: Array, place: int, sizes: Sequence[int], column_major: bool) -> bool:
    """Whether a snapshot is clearly smoother with the axes the other way round."""
    middle = tuple(slice(None) if axis == place else n // 2 for axis, n in enumerate(array.shape))
    flat = np.nan_to_num(array.read(middle).astype(np.float64))

    def roughness(order: Any) -> float:
        grid = flat.reshape(sizes, order=order)
        return sum(float(np.square(np.diff(grid, 2, axis)).sum()) for axis in range(grid.ndim))

    stated, other = map(roughness, "FC" if column_major else "CF")
    return stated > _CLEARLY * other


def _place(name: str, array: Array, after: int, lengths: list[int], part: Part) -> int:
    """Of the flattened axis, which `after` axes should follow."""
    places = [place for place, size in enumerate(array.shape) if size == math.prod(lengths)]
    if not places:
        raise InputError(
            f"'{name}' in {part.label} has shape {array.shape}, and so no axis of "
            f"{' × '.join(map(str, lengths))} = {math.prod(lengths)} entries.",
            ("data", "shape"),
        )
    return places[0] if len(places) == 1 else len(array.shape) - 1 - after


def spread(
    fields: Mapping[str, Array], axes: list[str], sizes: Mapping[str, int], part: Part, check: bool
) -> dict[str, Array]:
    """The fields on their grid. The first axis runs fastest in MATLAB's files, else the last."""
    lengths, is_column_major = list(sizes.values()), part.arrays.is_column_major
    after = len(axes) - 1 - axes.index(list(sizes)[-1])
    places = {name: _place(name, array, after, lengths, part) for name, array in fields.items()}
    scrambled = (is_scrambled(fields[n], at, lengths, is_column_major) for n, at in places.items())
    if check and "component" not in sizes and all(scrambled):
        raise InputError(
            f"the data is scrambled as {' × '.join(map(str, lengths))} with the "
            f"{'first' if is_column_major else 'last'} running fastest: it is far smoother the "
            f"other way round. Name these axes as {', '.join(reversed(list(sizes)))}.",
            ("data", "axes"),
        )
    return {n: unflattened(fields[n], at, lengths, is_column_major) for n, at in places.items()}
