"""What DaVis and OpenPIV mean by their text files. TSI's are Tecplot files with a `CHC` flag."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from studyrunner.core.errors import InputError
from studyrunner.data.formats import text_table
from studyrunner.data.formats.arrays import ROW, Array, Arrays, Options

DAVIS = "#DaVis"
_DAVIS_COLUMNS = {4: "xyuv", 5: "xyuvw", 6: "xyzuvw"}


def davis(path: Path, text: str, options: Options) -> Arrays:
    """The header names no columns, and a vector that was rejected or masked is exactly zero."""
    (_, header), *rows = text_table.filled_lines(text)
    names = _DAVIS_COLUMNS.get(len(rows[0][1].split())) if rows else None
    if "vector" not in header or names is None:
        raise InputError(f"{path} is a DaVis export, but not of a vector field.")
    decimal = options.decimal or ("," if any("," in row for _, row in rows) else ".")
    table = text_table.named_rows(path, rows, list(names), decimal)
    units = re.findall(r'"[^"]*"\s+"([^"]*)"', header) or [""]
    columns = {n: replace(table[n], units=units[0] if n in "xyz" else units[-1]) for n in names}
    measured = np.any([columns[name].read() != 0 for name in names if name in "uvw"], axis=0)
    return table.with_only(columns | {"isValid": Array(measured, (ROW,))})


def with_openpiv_flags(table: Arrays) -> Arrays:
    """OpenPIV sets `flags` on a vector that failed validation, and `mask` on a hidden one."""
    names = list(table)
    if names[:4] != list("xyuv") or names[4:] not in (["flags", "mask"], ["sig2noise", "mask"]):
        return table
    return replace(table, flags={name: "invalid" for name in ("flags", "mask") if name in table})
