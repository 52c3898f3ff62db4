"""A text table's rows as columns of numbers. pyarrow parses them; every complaint has a line."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow
import pyarrow.compute
import pyarrow.csv

from studyrunner.core.errors import InputError
from studyrunner.data.formats.arrays import ROW, Array, Arrays, of_values

Line = tuple[int, str]  # its number, and its text
MISSING = {"", "na", "n/a", "#n/a", "nan", "-nan", "null", "none", "-", "#nv"}
NUMBER = re.compile(r"[-+−]?[\d.,]*\d[.,]?(?:[eEdD][-+−]?\d+)?|(?i:[-+]?(?:nan|inf))")
_MAYBE_THOUSANDS = re.compile(r"[-+−]?[1-9]\d{0,2}(?:[.,]\d{3})?|0")
_SPELLINGS = {"−": "-", r"(\d)[dD]([-+]?\d+)$": r"\1e\2"}  # typeset, and Fortran's


def _split(texts: Sequence[str], delimiter: str, width: int) -> tuple[Any, dict[int, int]]:
    """The cells of the rows that have `width` of them, and how many each other row has."""
    uneven: dict[int, int] = {}

    def set_aside(row: Any) -> str:
        uneven[row.number - 1] = row.actual_columns
        return "skip"

    content, names = "\n".join([*texts, ""]).encode(), list(map(str, range(width)))
    block = min(len(content) + 1, 1 << 28)
    table = pyarrow.csv.read_csv(
        pyarrow.BufferReader(content),
        pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=block),
        pyarrow.csv.ParseOptions(delimiter=delimiter, invalid_row_handler=set_aside),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pyarrow.string())),
    )
    return table, uneven


def _cells(path: Path, lines: Sequence[Line], delimiter: str, width: int) -> Any:
    texts = [" ".join(line.split()) if delimiter == " " else line for _, line in lines]
    table, uneven = _split(texts, delimiter, width)
    for row, count in uneven.items():
        surplus = re.escape(delimiter) + r'[ "]*'
        texts[row], mended = re.subn(f"({surplus}){{{max(count - width, 1)}}}$", "", texts[row])
        if count < width or not mended:
            raise InputError(
                f"{path}:{lines[row][0]}: {count} cells where the table has {width} columns. "
                "Mend or remove this row."
            )
    return _split(texts, delimiter, width)[0] if uneven else table


def _trimmed(column: Any) -> Any:
    return pyarrow.compute.utf8_trim(column, ' \t"\xa0')


def _decimal_mark(path: Path, table: Any, lines: Sequence[Line], delimiter: str) -> str:
    for mark in ",." if delimiter == ";" else ",":
        if not any(mark in line and (mark != delimiter or '"' in line) for _, line in lines):
            continue
        doubtful = None
        for column in table.columns:
            for row in np.flatnonzero(pyarrow.compute.match_substring(column, mark)).tolist():
                cell = column[row].as_py().strip(' "')
                if _MAYBE_THOUSANDS.fullmatch(cell):
                    doubtful = doubtful or (lines[row][0], cell)
                elif NUMBER.fullmatch(cell):
                    return max(".,", key=cell.rfind)
        if doubtful:
            raise InputError(
                f"{path}:{doubtful[0]}: the '{mark}' in {doubtful[1]} may mark decimals or "
                f"thousands. If decimals, set data.decimal to '{mark}'; else save the table "
                "without thousands separators."
            )
    return "."


def _respelled(cells: Any, mark: str) -> Any:
    """As pyarrow reads numbers. Under a decimal comma a point must fail rather than mislead."""
    absent = pyarrow.compute.is_in(pyarrow.compute.utf8_lower(cells), pyarrow.array(MISSING))
    for written, read in (_SPELLINGS | ({r"\.": "?", ",": "."} if mark == "," else {})).items():
        cells = pyarrow.compute.replace_substring_regex(cells, written, read)
    return pyarrow.compute.if_else(absent, "nan", cells)


def _cast(cells: Any, kind: Any) -> Array | None:
    with suppress(pyarrow.ArrowInvalid):
        return of_values(cells.cast(kind).to_numpy(), (ROW,))
    return None


def _has_decimal_point(cell: str) -> bool:
    return "." in cell and not _MAYBE_THOUSANDS.fullmatch(cell)


def _column(path: Path, name: str, column: Any, lines: Sequence[Line], mark: str) -> Array:
    cells, double = _trimmed(column), pyarrow.float64()
    plain = _cast(cells, double)
    # Among decimal commas, a column of points will do if they cannot be marking thousands.
    if plain and (mark == "." or any(map(_has_decimal_point, cells.to_pylist()))):
        return plain
    respelled = _respelled(cells, mark)
    if array := _cast(respelled, double) or _cast(cells, pyarrow.timestamp("us")):
        return array
    pattern = r"(?i)^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|nan|inf)$"
    row = int(np.argmin(pyarrow.compute.match_substring_regex(respelled, pattern)))
    problem = (
        f"{path}:{lines[row][0]}: '{cells[row]}' in column '{name}' is no number with '{mark}' as "
        "its decimal mark and no thousands separator. Mend it, or leave it empty if it is missing."
    )
    return Array(np.array(cells.to_pylist()), (ROW,), problem=problem)


def parse(
    path: Path, lines: Sequence[Line], delimiter: str, names: Mapping[int, str], decimal: str | None
) -> Arrays:
    """`names` are by position. A column that is not all numbers is text, and says where."""
    table = _cells(path, lines, delimiter, max(names) + 1)
    mark = decimal or _decimal_mark(path, table, lines, delimiter)
    columns = {n: partial(_column, path, n, table.column(i), lines, mark) for i, n in names.items()}
    return Arrays({**columns}, is_table=True)
