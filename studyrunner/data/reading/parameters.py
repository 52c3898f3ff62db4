"""Each simulation's parameters: from arrays in the data, or from a table."""

import re
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from studyrunner.core.errors import InputError, suggest
from studyrunner.data import formats, names
from studyrunner.data.formats.arrays import Arrays
from studyrunner.data.reading import files
from studyrunner.data.reading.layout import Layout
from studyrunner.data.source import Source
from studyrunner.settings.data import Data

_TABLE = ("data", "parameters", "table")


def per_simulation(
    layout: Layout, name: str, width: int, index: int, simulation: int, key: tuple[str, ...]
) -> NDArray[np.float64]:
    """`width` numbers for the part's simulation `index`, which is the data's `simulation`.

    They are in a table for the whole file, or in a vector in each simulation's file or group.
    """
    array = layout.part.get(name, *key)
    values = array.read().astype(np.float64)
    if width == 1 and (layout.has_rows or values.size == 1) and (values == values.flat[0]).all():
        return values.ravel()[:1]
    count, row = layout.sizes.get("simulation", 1), index
    if not layout.part.owns(name):
        count, row = values.size // width, simulation
    if values.shape == (width, count) != (count, width):
        values = values.T
    fits = values.shape == (count, width) or (1 in (count, width) and values.size == count * width)
    if not fits or row >= count:
        raise InputError(
            f"'{name}' in {layout.part.label} has shape {array.shape}; it needs one row per "
            f"simulation, of {width} {'number' if width == 1 else 'numbers'}.",
            ("data", key[0]),
        )
    return np.asarray(values.reshape(count, width)[row])


def parameter_row(
    layout: Layout, index: int, simulation: int, optional: bool
) -> NDArray[np.float64] | None:
    """None if the parameters are in no array, or are `optional` and not there."""
    stated = layout.data.parameters
    if stated is None or stated.array is None:
        return None
    arrays = [stated.array] if isinstance(stated.array, str) else stated.array
    if optional and not all(map(layout.part.find, arrays)):
        return None
    width, key = len(stated.names) // len(arrays), ("parameters", "array")
    return np.concatenate(
        [per_simulation(layout, n, width, index, simulation, key) for n in arrays]
    )


def _plain(name: str) -> str:
    """`run01.h5` and `Run1` are one name."""
    name = re.sub(r"\.[a-z]\w{0,6}$", "", name.strip().lower().strip("/"))
    return re.sub(r"(?<![\d.])0+(?=\d)", "", name)


def find_simulations(
    wanted: Sequence[str], own: Sequence[str], labels: Sequence[str]
) -> list[list[int]]:
    """For each wanted name, the simulations that are called so; else those in a folder that is."""
    exact: dict[str, list[int]] = defaultdict(list)
    called: dict[str, list[int]] = defaultdict(list)
    within: dict[str, list[int]] = defaultdict(list)
    for number, (name, label) in enumerate(zip(own, labels, strict=True)):
        exact[name].append(number)
        called[_plain(name)].append(number)
        for level in {_plain(level) for level in re.split(r"[/:]| \(step| at ", f"{name}/{label}")}:
            within[level].append(number)
    return [
        (exact.get(name) or called.get(_plain(name)) or within.get(_plain(name), []))
        if name
        else []
        for name in wanted
    ]


def _last_number(name: str) -> str:
    return str(next(iter(re.findall(r"\d+(?:\.\d+)?", _plain(name))[::-1]), ""))


def _rows_by_name(
    cases: Sequence[str], own: Sequence[str], labels: Sequence[str]
) -> list[list[int]]:
    """For each simulation, the rows that name it; or else those that have its number."""
    rows: list[list[int]] = [[] for _ in own]
    for row, found in enumerate(find_simulations(cases, own, labels)):
        if len(found) == 1 or not cases[row].isdigit():
            for simulation in found:
                rows[simulation].append(row)
    numbers = {_last_number(case): row for row, case in enumerate(cases)}
    wanted = [_last_number(name) for name in own]
    are_distinct = len(numbers) == len(cases) and len(set(wanted)) == len(wanted)
    if not all(rows) and are_distinct and all(number and number in numbers for number in wanted):
        return [[numbers[number]] for number in wanted]
    return rows


def _case_columns(table: Arrays, parameters: Sequence[str]) -> dict[str, list[str]]:
    """The columns that could name the rows: text first, then numbers under a name such as `run`."""
    texts = [name for name in table if not table[name].is_real]
    numbered = [n for n in table if names.axis_named(n) == "simulation" or n.lower() == "id"]
    return {
        name: [str(value).removesuffix(".0") for value in table[name].values.tolist()]
        for name in dict.fromkeys([*texts, *numbered])
        if name not in parameters
    }


def _table(data: Data) -> tuple[NDArray[np.float64], dict[str, list[str]]]:
    assert data.parameters and data.parameters.table
    path, wanted = files.expand(data.parameters.table)[0], data.parameters.names
    with formats.open_table(path, data.decimal) as table:
        wanted = [table.spelled(name) for name in wanted]
        numeric = [name for name in table if table[name].is_real]
        is_bare = next(iter(table)) == "column_1" and len(numeric) == len(wanted)
        columns = numeric if is_bare and not set(wanted) & set(table) else wanted
        for name in (name for name in columns if name not in numeric):
            problem = f"{path} has no column of numbers '{name}'. {suggest(name, table)}"
            problem = (name in table and table[name].problem) or problem
            raise InputError(problem, ("data", "parameters", "names"))
        values = np.column_stack([table[name].read() for name in columns])
        return values, _case_columns(table, columns) if table.is_table else {}


def table_rows(
    data: Data, own: Sequence[str], labels: Sequence[str], notes: list[str] | None
) -> NDArray[np.float64]:
    """A row of `parameters.table` for each simulation: by name, or else in the table's order.

    Without `notes`, only names will do.
    """
    assert data.parameters
    (values, cases), path = _table(data), data.parameters.table
    matches = {column: _rows_by_name(cells, own, labels) for column, cells in cases.items()}
    column = max(matches, key=lambda name: sum(len(r) == 1 for r in matches[name]), default=None)
    is_counter = column is not None and all(cell.isdigit() for cell in cases[column])
    named = [len(rows) == 1 for rows in matches[column]] if column and any(own) else []
    if column and any(named) and (all(named) or not is_counter):
        for name, rows in zip(own, matches[column], strict=True):
            if len(rows) != 1:
                raise InputError(
                    f"{path} has {len(rows) or 'no'} rows for the simulation '{name}' in its "
                    f"column '{column}', and needs one. {suggest(name, cases[column])}",
                    _TABLE,
                )
        return np.asarray(values[[rows[0] for rows in matches[column]]])
    if notes is None:
        raise InputError(f"no column of {path} names the simulations {own[:5]}.", _TABLE)
    if column and any(own):
        notes.append(
            f"The column '{column}' of the parameters names no simulation ({', '.join(own[:3])}, "
            "...), so the rows are taken in the simulations' order."
        )
    return values


def parameter_table(data: Data, source: Source) -> NDArray[np.float64]:
    """The rows of `parameters.table` that name the simulations of a source, once that is read."""
    return table_rows(data, source.simulation_names, source.simulation_labels, None)
