"""Tables as snapshots: a row per point (and time), or a matrix of all the snapshots."""

import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from studyrunner.core.errors import InputError, suggest
from studyrunner.data import names
from studyrunner.data.formats.arrays import INDEX, ROW, Array, Arrays, Opener
from studyrunner.data.numbering import in_order, number_in
from studyrunner.settings.data import GRID_AXES, SERIES_AXES, Data

WHOLE_TABLE = "table"
UNEXPLAINED = "unexplained"  # a column with a word for a name, among others that have numbers
_SUMMARY = re.compile(r"(?i)(grand )?totals?:?|sum|mean|average")


@dataclass(frozen=True)
class Frame:
    """The rows of one snapshot; or of one simulation, if each row is a snapshot."""

    load: Callable[[], Arrays]
    where: str = ""
    simulation: str = ""


def grid_of(points: NDArray[Any]) -> tuple[list[NDArray[Any]], NDArray[np.intp]] | None:
    """If the points fill a rectilinear grid: its axes, and the row of each node."""
    axes, indices = [], []
    for values in points.T:
        unique, index = np.unique(values, return_inverse=True)
        gaps = np.diff(unique)
        starts = np.r_[True, gaps > 1e-4 * gaps.max(initial=0)]  # printed with rounding
        axes.append(unique[starts])
        indices.append((np.cumsum(starts) - 1)[index])
    shape = tuple(map(len, axes))
    if np.prod(shape, dtype=float) != len(points):
        return None
    rows = np.full(shape, -1)
    rows[tuple(indices)] = np.arange(len(points))
    return None if (rows < 0).any() else (axes, rows)


def is_wide(data: Data, table: Arrays) -> bool:
    return data.fields == [WHOLE_TABLE] and WHOLE_TABLE not in table


def is_damaged(name: str, column: Array) -> bool:
    """Whether a column of text was meant to be numbers. Dates and names may begin with digits."""
    if not column.problem:
        return False
    if names.axis_named(name) in SERIES_AXES or names.is_id(name) or names.is_row_number(name):
        return bool(2 * np.isfinite(list(map(number_in, column.values))).sum() > column.size)
    return any(re.match(r"\W*\d", cell) for cell in column.values)


def _distinct(table: Arrays, columns: Collection[str]) -> int:
    codes = [np.unique(table[name].values, return_inverse=True)[1] for name in columns]
    combined = np.zeros(len(codes[0]), np.int64)
    for code in codes:
        combined = np.unique(combined * (code.max() + 1) + code, return_inverse=True)[1]
    return int(combined.max()) + 1


def series_columns(table: Arrays, fields: Collection[str]) -> dict[str, str]:
    """The columns that say which simulation and time a row is of.

    Their names suggest it, and they are either constant or tell repeated points apart.
    """
    hinted = {
        hint: [
            n for n in table.by_hint.get(hint, ()) if n not in fields and table[n].dims == (ROW,)
        ]
        for hint in ("simulation", "time", "id", *GRID_AXES)
    }
    places = [own[0] for axis in GRID_AXES if (own := hinted[axis])]
    if len(places) == 3 and 2 * _distinct(table, places[2:]) > table[places[2]].size:
        places.pop()  # a height that never recurs is a field
    found = {}
    for axis in ("simulation", "time"):
        for name in sorted(
            hinted[axis], key=lambda n: (names.may_be_temperature(n), names.counts_steps(n))
        ):
            rows, count = table[name].size, _distinct(table, [name])
            located = [own for own in (places, hinted["id"][:1]) if own] if count > 1 else []
            recur = not located or any(1.5 * _distinct(table, own) <= rows for own in located)
            if (count == 1 and not names.may_be_temperature(name)) or (
                1 < count <= rows / 2 and recur
            ):
                found[axis] = name
                break
    return found


def _text(value: Any) -> str:
    return f"{value:.12g}" if isinstance(value, float) else str(value)


def runs(label: str, table: Arrays, keys: Collection[str]) -> list[NDArray[np.intp]]:
    """The rows that share their values in these columns, in the order of those values."""
    ranks = []
    for name in keys:
        values = table[name].values
        if table[name].is_real and not np.isfinite(table[name].read()).all():
            raise InputError(f"{label}: a row has no finite {name}. Fill it or remove it.")
        unique, rank = np.unique(values, return_inverse=True)
        if not table[name].is_real:
            place = {text: index for index, text in enumerate(in_order(list(map(str, unique))))}
            rank = np.array([place[str(text)] for text in unique])[rank]
        ranks.append(rank)
    order = np.lexsort(ranks[::-1])
    return np.split(order, 1 + np.flatnonzero(np.diff(np.array(ranks)[:, order]).any(axis=0)))


def rows_of(table: Arrays, rows: NDArray[np.intp], time: str | None = None) -> Arrays:
    def column(name: str) -> Array:
        array = table[name]
        if name == time:
            return replace(array, values=array.values[rows[:1]], dims=(), axis="time")
        return replace(array, values=array.values[rows]) if array.dims == (ROW,) else array

    return table.with_only({name: partial(column, name) for name in table})


def frames(data: Data, label: str, table: Arrays) -> list[Frame]:
    stated = {str(axis): table.spelled(name) for axis, name in (data.coordinates or {}).items()}
    keys = (
        {}
        if data.coordinates == {}
        else series_columns(table, [*map(table.spelled, data.fields or ())])
    )
    if data.coordinates and "simulation" not in (data.axes or ()):
        keys.pop("simulation", None)
    keys |= {axis: stated[axis] for axis in ("simulation", "time") if axis in stated}
    for name in set(keys.values()) - set(table):
        raise InputError(
            f"{label} has no column '{name}'. {suggest(name, table)}", ("data", "coordinates")
        )
    if wide := is_wide(data, table):
        has_runs = len(data.axes or ()) > 2 and not data.shape and "simulation" in (data.axes or ())
        keys = {"simulation": keys["simulation"]} if has_runs and "simulation" in keys else {}
    elif "time" in keys and not table[keys["time"]].is_real:
        problem = table[keys["time"]].problem or f"{label}: '{keys['time']}' holds no numbers."
        raise InputError(f"{problem} Dates must be written as 2024-01-31 12:00:00.")
    if not keys:
        return [Frame(partial(_matrix, data, table) if wide else lambda: table)]
    columns = [keys[axis] for axis in ("simulation", "time") if axis in keys]
    found = []
    for rows in runs(label, table, columns):
        values = [_text(table[name].values[rows[:1]].tolist()[0]) for name in columns]
        own = rows_of(table, rows, keys.get("time"))
        found.append(
            Frame(
                partial(_matrix, data, own) if wide else partial(own.with_only, own.openers),
                " at " + ", ".join(f"{n} = {v}" for n, v in zip(columns, values, strict=True)),
                values[0] if "simulation" in keys else "",
            )
        )
    return found


def row_labels(table: Arrays, rows_are_snapshots: bool) -> dict[str, str]:
    """The columns of a matrix that say what its rows are, rather than hold values; and which."""
    labels = {}
    worded = {name for name in table if not np.isfinite(number_in(name))}
    strangers = worded if 2 * len(worded) < len(table) else set()  # in a header of numbers
    for place, name in enumerate(table):
        axis, column = names.axis_named(name), table[name]
        if not column.is_real:
            if is_damaged(name, column):
                raise InputError(column.problem)
            for cell in filter(_SUMMARY.fullmatch, map(str, column.values)):
                raise InputError(f"the row '{cell}' is no snapshot and no point. Remove it.")
            labels[name] = "simulation" if rows_are_snapshots and axis != "time" else "label"
        elif names.is_row_number(name) or (place == 0 and _counts_rows(name, column)):
            is_counter = np.array_equal(column.values, np.round(column.values)) and not column.axis
            labels[name] = "label" if is_counter else "time" if rows_are_snapshots else "x"
        elif rows_are_snapshots and axis in SERIES_AXES:
            if not names.may_be_temperature(name) or (np.diff(column.values) > 0).all():
                labels[name] = str(axis)
        elif names.is_id(name) or (not rows_are_snapshots and axis in GRID_AXES):
            labels[name] = "id" if names.is_id(name) else str(axis)
        if name in strangers and name not in labels and not name.startswith("column_"):
            advances = rows_are_snapshots and bool((np.diff(column.values) > 0).all())
            labels[name] = UNEXPLAINED if place else "time" if advances else "label"
    return labels


def _counts_rows(name: str, column: Array) -> bool:
    unnamed = name == "column_1" and column.size > 4
    return unnamed and column.values[0] in (0, 1) and bool((np.diff(column.values) == 1).all())


def _header(columns: list[str], axis: str) -> Mapping[str, Opener]:
    """The columns' names, as the coordinates or the ids of the axis along which they lie."""
    numbers = np.array([number_in(name) for name in columns])
    is_counter = set(numbers) in (set(range(len(numbers))), set(range(1, len(numbers) + 1)))
    if np.isfinite(numbers).all() and not is_counter:
        return {{"point": "points"}.get(axis, axis): Array(numbers, axis=axis)}
    if axis in SERIES_AXES or columns[0].startswith("column_"):
        return {}
    return {"id": Array(np.array(columns))}


def _matrix(data: Data, table: Arrays) -> Arrays:
    across = str(data.axes[-1]) if data.axes else ""
    down = str(data.axes[-2]) if data.axes and len(data.axes) > 1 else ""
    is_snapshot = down in GRID_AXES and across in GRID_AXES and not data.shape
    labels = row_labels(table, across not in SERIES_AXES and not is_snapshot)
    if down in GRID_AXES and not data.shape and labels.get(INDEX) == "x":
        labels[INDEX] = down
    stated = data.parameters.array if data.parameters else None
    apart = [*(data.coordinates or {}).values(), data.weights, data.dt]
    apart += stated if isinstance(stated, list) else [stated]
    for name in (name for name in labels if labels[name] == UNEXPLAINED and name not in apart):
        raise InputError(
            f"the column '{name}' stands among columns that are named by numbers. Give it its "
            "number, remove it, or name it as a parameter or a coordinate."
        )
    columns = [name for name in table if name not in labels and name not in apart]
    if not columns:
        raise InputError("the table has no column of values.")
    openers: dict[str, Opener] = {n: table[n] for n in table if n in labels or n in apart}
    for name, role in labels.items():
        if role not in ("label", UNEXPLAINED) and names.axis_named(name) != role:
            openers.setdefault(role, replace(table[name], axis=role))
    openers = {**({} if data.shape else _header(columns, across)), **openers}
    matrix = Array(np.column_stack([table[name].values for name in columns]))
    return replace(table, openers=openers | {WHOLE_TABLE: matrix}, is_table=False)
