"""Gives each of a table's columns its role."""

from dataclasses import replace
from itertools import takewhile

import numpy as np

from studyrunner.core.errors import InputError
from studyrunner.data import names
from studyrunner.data.formats.arrays import ROW, Arrays
from studyrunner.data.formats.blocks import CELL
from studyrunner.data.guessing import flags, of_arrays
from studyrunner.data.guessing.axes import series_of
from studyrunner.data.guessing.evidence import Evidence, Guess, Level, some_of
from studyrunner.data.numbering import number_in
from studyrunner.data.reading import tables
from studyrunner.data.reading.locating import are_ids, is_monotonic
from studyrunner.settings.data import GRID_AXES, UNSETTLED

_MOST_FIELDS = 8  # in a table without coordinates; more columns are a matrix


def _is_matrix(table: Arrays, columns: list[str], has_later: bool) -> bool:
    """Whether the columns are points or times, rather than fields."""
    numbered = [name for name in columns if np.isfinite(number_in(name))]
    if len(numbered) > 2 and 2 * len(numbered) > len(columns):
        return True
    if any(names.axis_named(name) in GRID_AXES or names.is_id(name) for name in columns):
        return False
    times = [name for name in columns if names.axis_named(name) == "time"]
    if has_later:  # a T that rises along a line is a temperature
        times = [name for name in times if not names.may_be_temperature(name)]
    has_row_per_time = any(table[n].size > 1 and is_monotonic(table[n].read()) for n in times)
    return has_row_per_time or len(columns) > _MOST_FIELDS


def _settle_matrix(table: Arrays, evidence: Evidence, found: Guess) -> None:
    by_points = set(tables.row_labels(table, False).values()) & {*GRID_AXES, "id"}
    has_time = any(names.axis_named(name) == "time" for name in table)
    is_by_points = bool(by_points) and not has_time and not names.is_row_number(next(iter(table)))
    labels = tables.row_labels(table, not is_by_points)
    roles = set(labels.values())
    axes = [UNSETTLED, UNSETTLED]
    if is_by_points:
        axes = ["point", "time"]
    elif "time" in roles and (has_time or not evidence.levels):
        axes = ["simulation"] * ("simulation" in roles) + ["time", "point"]
    elif "simulation" in roles:
        axes = ["simulation", "point"]
    if evidence.levels and "simulation" not in axes:
        axes.insert(0, UNSETTLED if UNSETTLED in axes else "simulation")
        found.doubt("axes", "the files come first; if they are stretches of one series, remove it")
    found.settings |= {"fields": [tables.WHOLE_TABLE], "axes": axes}
    found.comments["axes"] = "rows, then columns"
    for name, role in labels.items():
        if role in ("time", *GRID_AXES) and UNSETTLED not in axes:
            found.locate(role, name)
            if names.axis_named(name) != role:
                found.doubt("coordinates", f"'{name}' is taken for {role} by its values alone")
        if role == tables.UNEXPLAINED:
            found.leave_out(name, "not named by a number, as the other columns are")
            found.doubt("fields", f"name '{name}' as a parameter, or remove that column")
        found.roles.setdefault(name, "names the rows")
    values = [name for name in table if name not in labels]
    if (
        values[0] == "column_1"
        and table["column_1"].size > 4
        and is_monotonic(table["column_1"].read())
    ):
        found.doubt("fields", "if column_1 is the time, add coordinates: {time: column_1}")
    found.arrays = {name: table[name] for name in labels}
    whole = f"{values[0]} ... {values[-1]}"
    found.arrays[whole], found.roles[whole] = (
        table[values[0]],
        f"{len(values):,} columns: the field 'table'",
    )


def _by_snapshot(table: Arrays, evidence: Evidence, found: Guess) -> Evidence:
    """The evidence of the first snapshot, if the table has several."""
    keys = tables.series_columns(table, ())
    keys = {axis: name for axis, name in keys.items() if axis != "time" or table[name].is_real}
    if not keys:
        return evidence
    runs = tables.runs("the table", table, list(keys.values()))
    levels = list(evidence.levels)
    for axis, name in keys.items():
        is_several = len(np.unique(table[name].values)) > 1
        if is_several or axis == "time":
            found.locate(axis, name)
        if is_several:
            levels.append(Level.SIMULATIONS if axis == "simulation" else Level.STEPS)
        found.leave_out(name, "the same in every row")
    if len(runs) == 1:
        return evidence
    first, *later = (tables.rows_of(table, runs[index]) for index in (0, *some_of(len(runs))))
    return replace(
        evidence, arrays={n: first[n] for n in evidence.arrays}, later=later, levels=levels
    )


def _space(columns: list[str], evidence: Evidence, found: Guess) -> dict[str, str]:
    """The columns that hold coordinates, by axis."""
    space: dict[str, str] = {}
    for name in sorted(columns, key=names.is_often_field):
        if (axis := names.axis_named(name)) in GRID_AXES:
            space.setdefault(str(axis), name)
    moving = [axis for axis, name in space.items() if evidence.changes(name)]
    if "z" in moving and (moving == ["z"] or names.is_often_field(space["z"])):
        found.doubt("fields", f"'{space.pop('z')}' changes, so it is taken for a field")
    if space:
        return dict(sorted(space.items()))
    leading = [name for name in columns if not names.is_id(name) and not names.is_row_number(name)]
    if evidence.later:
        leading = list(takewhile(lambda name: not evidence.changes(name), leading[:-1]))[:3]
    else:
        on_grid = (n for n in (3, 2) if n < len(leading) and _fill_a_grid(leading[:n], evidence))
        leading = leading[: next(on_grid, 0)]
    if leading:
        found.doubt("coordinates", "the first columns are taken for them by their values alone")
    return dict(zip(GRID_AXES, leading, strict=False))


def _fill_a_grid(columns: list[str], evidence: Evidence) -> bool:
    points = np.column_stack([evidence.arrays[name].read() for name in columns])
    return bool(np.isfinite(points).all()) and tables.grid_of(points) is not None


def _why_no_field(name: str, evidence: Evidence) -> str | None:
    column = evidence.arrays[name]
    if names.is_row_number(name):
        return "row numbers"
    if names.is_id(name) and np.array_equal(column.values, np.round(column.values)):
        return "ids"
    parts = [evidence.arrays, *(part for part in evidence.later if name in part)]
    if column.size > 1 and all(
        part[name].is_real and np.ptp(part[name].read()) == 0 for part in parts
    ):
        return "the same at all points, as a parameter is"
    return None


def _settle_points(evidence: Evidence, found: Guess) -> None:
    arrays = evidence.arrays
    columns = [
        n for n, a in arrays.items() if a.dims == (ROW,) and a.is_real and n not in found.roles
    ]
    space = _space(columns, evidence, found)
    flat = [axis for axis, name in space.items() if np.ptp(arrays[name].values) == 0]
    for axis in flat:
        found.leave_out(space.pop(axis), "the same for all points")
    for axis, name in space.items():
        found.locate(axis, name)
    is_unnamed = columns[-1].startswith("column_") and len(columns) > len(space) + 2
    flagging = [
        name
        for name in columns
        if name not in found.roles
        if flags.is_flag(name, arrays[name])
        or (is_unnamed and name == columns[-1] and set(arrays[name].values) <= {0, 1})
    ]
    reasons = {name: why for name in columns if (why := _why_no_field(name, evidence))}
    possible = [n for n in columns if n not in (*found.roles, *flagging, *reasons)]
    still = [
        name
        for name in possible
        if not evidence.changes(name) and (evidence.later or names.is_weight(name))
    ]
    on_cells = [n for n, a in arrays.items() if a.dims == (CELL,) and not a.purpose]
    fields = [name for name in possible if name not in still] or ([] if on_cells else possible)
    if len(on_cells) > len(fields):
        _settle_cell_values(on_cells, evidence, found)
        return
    if not fields:
        raise InputError("the table has no column of numbers besides its coordinates.")
    found.settings["fields"] = fields
    found.roles |= dict.fromkeys(fields, "field")
    flags.settle(flagging, evidence, found)

    ids = next(
        (
            n
            for n, a in arrays.items()
            if (names.is_id(n) or not (a.is_real or space)) and a.dims == (ROW,) and are_ids(a)
        ),
        None,
    )
    if ids:
        found.roles[ids] = "ids, which match the points where coordinates do not"
        if not space:
            found.settings.setdefault("coordinates", {})["point"] = ids
    on_grid = bool(space) and _fill_a_grid(list(space.values()), evidence)
    found.settings["axes"] = [*_series(evidence, found), *(space if on_grid else ["point"])]
    count = arrays[fields[0]].size
    if not on_grid:
        of_arrays.settle_cells(evidence, count, len(space), found)
    sizes = {n: a for n, a in arrays.items() if not (on_grid and a.purpose)}
    of_arrays.settle_weights(replace(evidence, arrays=sizes), (count,), (ROW,), found)
    for name in still:
        found.leave_out(name, of_arrays.UNCHANGING if evidence.later else "cell sizes")
    for name, why in reasons.items():
        found.leave_out(name, why)
    if not space and not ids:
        found.doubt("fields", "no column holds coordinates, so the rows must keep their order")


def _series(evidence: Evidence, found: Guess) -> list[str]:
    if not evidence.levels:
        found.comments["axes"] = (
            "this table is one snapshot: inspect its folder, or name a time column"
        )
        return [UNSETTLED]
    return series_of(list(evidence.levels), found)


def _settle_cell_values(fields: list[str], evidence: Evidence, found: Guess) -> None:
    found.settings.pop("coordinates", None)
    found.roles = dict.fromkeys(fields, "field")
    found.settings |= {"fields": fields, "axes": [*_series(evidence, found), "point"]}
    found.locate("point", "cell_centres")
    of_arrays.settle_weights(evidence, evidence.arrays[fields[0]].shape, (CELL,), found)


def settle(table: Arrays, evidence: Evidence, found: Guess) -> None:
    for name, column in evidence.arrays.items():
        if tables.is_damaged(name, column):
            raise InputError(column.problem)
    columns = [name for name, a in evidence.arrays.items() if a.dims == (ROW,) and a.is_real]
    if not columns:
        raise InputError("the table has no column of numbers.")
    if _is_matrix(table, columns, bool(evidence.later)):
        _settle_matrix(table, evidence, found)
        return
    found.arrays = evidence.arrays | found.arrays
    _settle_points(_by_snapshot(table, evidence, found), found)
    for name, array in evidence.arrays.items():
        found.leave_out(
            name, array.purpose or ("not where the fields are" if array.is_real else "text")
        )
