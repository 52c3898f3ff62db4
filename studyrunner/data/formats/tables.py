"""Parquet, and text tables as programs, people and spreadsheets save them."""

import csv
import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import takewhile
from pathlib import Path

import numpy as np

from studyrunner.core.errors import InputError
from studyrunner.data.formats.arrays import Array, Arrays, check_fits_memory

_MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "none", "-", "#nv"}
_NUMBER = re.compile(r"[-+−]?[\d.,]*\d[.,]?(?:[eEdD][-+]?\d+)?|(?i:[-+]?(?:nan|inf))")
_COMMENT = re.compile(r"\s*(%|#(?!(N/A|NV|[A-Z/0]+[!?])\s*$))")  # but no spreadsheet error
_MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}(?:[.,]\d{3})?|0")
Row = tuple[int, list[str]]  # line number, cells


class Table(Arrays):
    """Columns, as arrays with one entry per row."""


@contextmanager
def read(path: Path, decimal: str | None) -> Iterator[Mapping[str, Array]]:
    check_fits_memory(path, 4 * path.stat().st_size)
    if path.suffix.lower() in (".parquet", ".pq"):
        import pyarrow.parquet

        table = pyarrow.parquet.read_table(path)

        def column(name: str) -> Array:
            values = table[name].to_numpy()
            return Array(values, ("row",))

        names = [name for name in table.column_names if not name.startswith("__index_level")]
        yield Table({name: partial(column, name) for name in names})
    else:
        yield Table(_text_columns(path, decimal))


def _text_columns(path: Path, decimal: str | None) -> dict[str, Callable[[], Array]]:
    raw = path.read_bytes()
    text = raw.decode(json.detect_encoding(raw), "replace")  # UTF-8 or UTF-16
    lines = [
        (number, line)
        for number, line in enumerate(text.splitlines(), 1)
        if line.strip(' \t,;"\x1a')
    ]
    if not lines:
        raise InputError(f"{path} is empty, or is no text table.")
    delimiter = _delimiter([line for _, line in lines[-20:]])
    rows = [(number, _cells(line, delimiter)) for number, line in lines]
    start = next((i for i, (_, cells) in enumerate(rows) if _is_data(cells)), None)
    if start is None:
        raise InputError(f"{path} has no row of numbers.")
    body = [row for row in rows[start:] if not _COMMENT.match(row[1][0])]
    names = _header(path, lines[:start], rows[:start], len(body[0][1]))
    width = max(names) + 1
    for number, cells in body:
        if len(cells) < width or any(cell.strip() for cell in cells[width:]):
            raise InputError(
                f"{path}:{number}: {len(cells)} cells where the table has {width} columns. "
                "Mend or remove this row."
            )
    columns = list(zip(*(cells for _, cells in body), strict=False))
    mark = decimal or _decimal_mark(path, body, delimiter)
    numbers = [number for number, _ in body]
    return {
        name: partial(_column, path, name, columns[index], numbers, mark)
        for index, name in names.items()
    }


def _cells(line: str, delimiter: str) -> list[str]:
    if '"' not in line:
        return line.split(None if delimiter == " " else delimiter)
    line = line.strip() if delimiter == " " else line
    return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))


def _count_numbers(cells: Sequence[str]) -> int:
    return sum(bool(_NUMBER.fullmatch(cell.strip())) for cell in cells)


def _is_data(cells: Sequence[str]) -> bool:
    """Mostly numbers. A row such as 'frame; 12' above the table is not."""
    filled = [cell for cell in cells if cell.strip().lower() not in _MISSING]
    return 2 * _count_numbers(filled) > len(filled) and not _COMMENT.match(cells[0])


def _delimiter(sample: list[str]) -> str:
    """The delimiter that gives the most numbers; commas last, as they may be decimal marks."""

    def score(delimiter: str) -> tuple[bool, int]:
        rows = [_cells(line, delimiter) for line in sample]
        split = sum(len(cells) > 1 and _is_data(cells) for cells in rows)
        return split > 0 and delimiter in "\t;", split

    return max("\t;|, ", key=score)


def _header(
    path: Path, lines: list[tuple[int, str]], above: list[Row], width: int
) -> dict[int, str]:
    """Column names by position; `column_1`, ... where the table has none."""
    for _, line in lines:
        if line.upper().startswith("VARIABLES") and '"' in line:  # Tecplot, as PIV software writes
            return dict(enumerate(re.findall(r'"([^"]*)"', line)))
    candidates = []
    for number, cells in reversed(above):
        cells = [cells[0].lstrip("#% "), *cells[1:]]
        cells = cells[1:] if len(cells) > width and not cells[0] else cells
        candidates.append((number, {i: c.strip() for i, c in enumerate(cells) if c.strip()}))
    # Of the full rows right above the numbers, the first has names and the rest have units.
    most = max((len(names) for _, names in candidates if len(names) <= width + 1), default=0)
    full = list(takewhile(lambda row: len(row[1]) > 1 or most == 1, candidates))
    full = [row for row in full if len(row[1]) == most and 2 * most > width]
    if not full:
        return {index: f"column_{index + 1}" for index in range(width)}
    number, names = full[-1]
    if len(set(names.values())) < len(names):
        raise InputError(f"{path}:{number}: two columns have the same name. Rename one.")
    return names


def _decimal_mark(path: Path, body: list[Row], delimiter: str) -> str:
    for mark in ",." if delimiter == ";" else ",":
        marked = ((n, c.strip()) for n, cells in body for c in cells if mark in c)
        if any(mark in "".join(cells) for _, cells in body):
            doubtful = None
            for number, cell in marked:
                if _MAYBE_THOUSANDS.fullmatch(cell):
                    doubtful = doubtful or (number, cell)
                elif _NUMBER.fullmatch(cell):
                    return max(".,", key=cell.rfind)
            if doubtful:
                raise InputError(
                    f"{path}:{doubtful[0]}: the '{mark}' in {doubtful[1]} may mark decimals or "
                    f"thousands. If decimals, set data.decimal to '{mark}'; else save the table "
                    "without thousands separators."
                )
    return "."


def _column(path: Path, name: str, cells: Sequence[str], lines: list[int], mark: str) -> Array:
    if mark == ".":
        try:
            return Array(np.array(cells, float), ("row",))
        except ValueError:
            pass
    # Under a decimal comma a point is swapped for a comma, so that it fails instead of misleading.
    swap = str.maketrans("−dD,." if mark == "," else "−dD", "-ee.," if mark == "," else "-ee")
    values = np.empty(len(cells))
    for index, cell in enumerate(cells):
        try:
            missing = cell.strip().lower() in _MISSING
            values[index] = np.nan if missing else float(cell.translate(swap))
        except ValueError:
            if not any(re.match(r"\W*\d", other) for other in cells):  # a column of names
                return Array(np.array([cell.strip() for cell in cells]), ("row",))
            raise InputError(
                f"{path}:{lines[index]}: '{cell.strip()}' in column '{name}' is no number with "
                f"'{mark}' as its decimal mark. Mend it, or leave the cell empty if it is missing."
            ) from None
    return Array(values, ("row",))
