"""Works out a file's `data` settings as far as the file settles them, and no further."""

import math
import os
import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from studyrunner.core.errors import InputError
from studyrunner.data.formats.arrays import Array, by_group
from studyrunner.data.formats.tables import Table
from studyrunner.data.names import axis_named
from studyrunner.data.point_tables import WHOLE_TABLE, coordinate_columns, grid_of
from studyrunner.settings.data import GRID_AXES, SPACE_AXES, UNSETTLED

_MOST_COMPONENTS = 4
_HELPER = re.compile(
    r"(?i)(cell_.*|triangles?|cells?|elements?|connectivity|faces|tri|mask|weights?|areas?|volumes?|mean|std|.*param.*|id|index|unnamed.*)"
)
_WEIGHTS = re.compile(r"(?i)(cell_?)?(weights?|areas?|volumes?|sizes)")


@dataclass
class Guess:
    settings: dict[str, Any] = field(default_factory=dict)
    comments: dict[str, str] = field(default_factory=dict)


def pattern_of(names: list[str]) -> str:
    """`case_*` for case_1, case_2, ..."""
    start = os.path.commonprefix(names).rstrip("0123456789")
    end = os.path.commonprefix([name[len(start) :][::-1] for name in names])[::-1].lstrip(
        "0123456789"
    )
    return f"{start}*{end}"


def _bare(name: str) -> str:
    return name.rsplit("/", 1)[-1]


def _sibling_groups(arrays: Mapping[str, Array]) -> tuple[list[str], int]:
    """Groups (or numbered arrays) that repeat one layout, and at how many levels they do."""
    groups = by_group(arrays)
    families: dict[object, list[str]] = {}
    for name, members in groups.items():
        if name not in arrays or re.search(r"\d", _bare(name)):
            stem = (
                re.sub(r"\d+", "", name) if re.search(r"\d", _bare(name)) else os.path.dirname(name)
            )
            families.setdefault((stem, tuple(sorted(members))), []).append(name)
    # A few numbered arrays, such as u1, u2 and u3, are fields rather than steps.
    found = [
        n for n in families.values() if len(n) > (3 if n[0] in arrays and "/" not in n[0] else 1)
    ]
    names = max(found, key=len, default=[])
    levels = sum(len(set(part)) > 1 for part in zip(*(n.split("/") for n in names), strict=False))
    return names, levels


def guess(arrays: Mapping[str, Array], files: int = 0) -> Guess:
    """`files` is the length of the series that these arrays are the first of."""
    found = Guess()
    if isinstance(arrays, Table):
        _guess_table(arrays, files, found)
        return found
    names, levels = _sibling_groups(arrays)
    if names:
        pieces = zip(*(name.split("/") for name in names), strict=True)
        found.settings["groups"] = "/".join(
            pattern_of(list(p)) if len(set(p)) > 1 else p[0] for p in pieces
        )
        shared = {
            name: arrays[name]
            for name in arrays
            if not any(f"{name}/".startswith(f"{g}/") for g in names)
        }
        arrays = shared | dict(by_group(arrays)[names[0]])
    _guess_arrays(
        {n: a for n, a in arrays.items() if a.is_real and a.shape}, levels + bool(files), found
    )
    return found


def _guess_table(table: Table, files: int, found: Guess) -> None:
    columns = coordinate_columns(table)
    space = [
        a
        for a in GRID_AXES
        if a in columns and table[columns[a]].is_real and np.ptp(table[columns[a]].values) != 0
    ]
    fields = [
        n for n in table if n not in columns.values() and table[n].is_real and not axis_named(n)
    ]
    fields = [name for name in fields if not _HELPER.fullmatch(name)]
    if not fields:
        raise InputError("the table has no column of numbers besides its coordinates.")
    if not space and len(fields) > 2 * _MOST_COMPONENTS:
        rows = ["time", "point"] if "time" in columns else [UNSETTLED] * 2
        found.settings |= {"fields": [WHOLE_TABLE], "axes": ["simulation"] * bool(files) + rows}
        found.comments["axes"] = "rows, then columns"
        if "time" in columns:
            found.settings["coordinates"] = {"time": columns["time"]}
        return
    steps = "time" in columns and len(np.unique(table[columns["time"]].values)) > 1
    series = ["simulation"] * ("simulation" in columns or bool(files and steps))
    series.append("time" if files or "time" in columns else UNSETTLED)
    points = (
        np.unique(np.column_stack([table[columns[a]].values for a in space]), axis=0)
        if space
        else None
    )
    on_grid = points is not None and grid_of(points) is not None
    found.settings |= {"fields": fields, "axes": series + (space if on_grid else ["point"])}
    found.settings["coordinates"] = {
        a: n for a, n in columns.items() if a in space or a not in GRID_AXES
    }
    if UNSETTLED in series:
        found.comments["axes"] = (
            "this table is one snapshot: inspect its folder, or name a time column"
        )
    if not space:
        found.comments["fields"] = "move any coordinate column from here to 'coordinates'"


def _fields(arrays: dict[str, Array]) -> tuple[list[str], Array]:
    """The arrays shaped like the largest, with or without a last axis of components."""
    plain = {
        n: a for n, a in arrays.items() if not axis_named(n) and not _HELPER.fullmatch(_bare(n))
    }
    plain = plain or arrays
    if not plain:
        raise InputError("the file has no array of real numbers.")
    widest = max(plain.values(), key=lambda array: math.prod(array.shape))
    shapes = {widest.shape}
    if len(widest.shape) > 1 and widest.shape[-1] <= _MOST_COMPONENTS:
        shapes.add(widest.shape[:-1])
    return [name for name, array in plain.items() if array.shape in shapes], widest


def _guess_arrays(arrays: dict[str, Array], levels: int, found: Guess) -> None:
    fields, widest = _fields(arrays)
    others = {name: array for name, array in arrays.items() if name not in fields}
    shape = widest.shape
    axes: list[str | None] = [axis_named(dim) for dim in widest.dims] or [None] * len(shape)
    coordinates = _match_coordinates(others, shape, axes, found)
    outer = _fill(axes, shape, levels, found)
    found.settings |= {"fields": fields, "axes": [*outer, *(axis or UNSETTLED for axis in axes)]}
    sizes = ", ".join([*["files or groups"] * len(outer), *map(str, shape)])
    found.comments["axes"] = f"{sizes}{found.comments.get('axes', '')}"
    if coordinates:
        found.settings["coordinates"] = coordinates
    space = tuple(n for n, axis in zip(shape, axes, strict=True) if axis in SPACE_AXES)
    for name, array in others.items():
        corners = len(array.shape) == 2 and min(array.shape) in (3, 4)
        is_cells = corners and re.fullmatch(
            r"(?i)tri(angles?)?|faces|elements?|cells|connectivity", _bare(name)
        )
        # Four corners in space would be a tetrahedron.
        if (
            is_cells
            and "point" in coordinates
            and coordinates["point"] != "cell_centres"
            and (min(array.shape) == 3 or min(arrays[coordinates["point"]].shape) == 2)
        ):
            found.settings["cells"] = name
        elif _WEIGHTS.fullmatch(_bare(name)) and array.shape == space:
            found.settings["weights"] = name


def _match_coordinates(
    others: dict[str, Array], shape: tuple[int, ...], axes: list[str | None], found: Guess
) -> dict[str, str]:
    """Name the axes that another array's name and length point to."""
    claims: dict[str, tuple[str, int]] = {}
    for name, array in others.items():
        bare = {"cell_centres": "points"}.get(name, name.removeprefix("cell_"))
        axis, size = axis_named(bare), math.prod(array.shape)
        if "param" in name.lower() and len(array.shape) <= 2:
            axis, size = "simulation", array.shape[0]
        elif axis == "point":
            size = (
                max(array.shape)
                if len(array.shape) == 2
                and min(array.shape) <= 3
                and array.values.dtype.kind == "f"
                else 0
            )
            if array.shape[:-1] == shape[: len(array.shape) - 1] and len(array.shape) > 2:
                claims["point"] = name, 0  # a curved grid
        elif _bare(name).lower() == "mean" and len(array.shape) == len(shape):
            averaged = [i for i, n in enumerate(shape) if array.shape[i] != n]
            if len(averaged) == 1 and array.shape[averaged[0]] == 1 and "time" not in axes:
                axes[averaged[0]] = axes[averaged[0]] or "time"
        if axis and (size in shape or (axis, size) == ("time", 1)):
            claims.setdefault(axis, (name, size))
    located = [claims[axis][1] for axis in GRID_AXES if axis in claims]
    if len(located) > 1 and len(set(located)) == 1 and shape.count(located[0]) == 1:
        axes[shape.index(located[0])] = "point"  # x and y of scattered points
    wanted = Counter(size for axis, (_, size) in claims.items() if axis not in axes)
    for axis, (_, size) in sorted(claims.items()):
        free = [i for i, n in enumerate(shape) if n == size and axes[i] is None]
        rivals = [a for a, (_, n) in claims.items() if n == size]
        only_space = set(rivals) <= set(GRID_AXES) and wanted[size] == shape.count(size)
        if axis not in axes and free and ((len(free), wanted[size]) == (1, 1) or only_space):
            axes[free[0]] = axis
            if wanted[size] > 1:
                found.comments["axes"] = (
                    "; axes of equal length may be swapped, which only turns the pictures"
                )
    if "simulation" in claims and "param" in (name := claims.pop("simulation")[0]).lower():
        width = others[name].shape[1] if len(others[name].shape) > 1 else 1
        if "simulation" in axes:
            found.settings["parameters"] = {
                "array": name,
                "names": [f"p{i + 1}" for i in range(width)],
            }
    scattered = GRID_AXES if "point" in axes else ()
    return {a: n for a, (n, size) in claims.items() if a in (*axes, *scattered) or size <= 1}


def _fill(axes: list[str | None], shape: tuple[int, ...], levels: int, found: Guess) -> list[str]:
    """Name what is left by elimination; returns the axes that files and groups stand for."""
    small = [i for i, axis in enumerate(axes) if axis is None and shape[i] <= _MOST_COMPONENTS]
    if len(small) == 1 and "component" not in axes and len(shape) > 2 - bool(levels):
        axes[small[0]] = "component"
    free = [index for index, axis in enumerate(axes) if axis is None]
    timed = "time" in axes or "sample" in axes
    spatial = any(axis in SPACE_AXES for axis in axes)
    if not timed and len(free) == 1 and spatial and (not levels or "point" in axes):
        axes[free.pop()], timed = "time", True
    elif not timed and len(free) == 1 and not spatial and levels:
        axes[free.pop()] = "point"
    elif timed and free and min(free) > axes.index("time" if "time" in axes else "sample"):
        names = [name for name in GRID_AXES if name not in axes]
        if len(free) == 1 and not spatial:
            axes[free.pop()] = "point"
        elif len(free) <= len(names) and "point" not in axes:
            for index, name in zip(free, names, strict=False):
                axes[index] = name
            free = []
            found.comments["axes"] = (
                "; the file does not say which of these is x, which only turns the pictures"
            )
    if not levels or "simulation" in axes:
        return []
    if timed:
        return ["simulation"]
    return [UNSETTLED] if free else ["simulation", "time"][-min(levels, 2) :]
