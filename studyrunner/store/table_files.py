"""runs.parquet and runs.csv: rows as typed columns, and as text that is safe in a spreadsheet."""

import csv
import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from studyrunner.core import files
from studyrunner.core.metrics import METRICS
from studyrunner.store.results import Row, setting_columns

PARQUET, CSV = "runs.parquet", "runs.csv"
_TEXT, _WHOLE, _REAL = pa.string(), pa.int64(), pa.float64()
_COLUMNS = (  # that every table has, in this order
    {"run_id": _TEXT, "point": _WHOLE, "seed": _WHOLE}
    | {"model": _TEXT, "latent_dim": _WHOLE, "weight": _REAL, "applied_weight": _REAL}
    | {"network": _TEXT, "recipe": _TEXT, "status": _TEXT, "reason": _TEXT}
    | {name: _REAL for name, metric in METRICS.items() if not metric.optional}
    | {"epochs": _WHOLE, "seconds": _REAL, "device": _TEXT, "node": _TEXT, "started": _REAL}
    | {"ended": _REAL, "learning_rate": _REAL, "batch_size": _WHOLE, "planned_epochs": _WHOLE}
    | {"aligned": pa.bool_(), "format_version": _WHOLE, "kept_epoch": _REAL}
)


def as_arrow(rows: Sequence[Row]) -> pa.Table:
    """Further settings and metrics follow the fixed columns, as text or as real numbers."""
    further: dict[str, pa.DataType] = {}
    for row in rows:
        for name in (name for name in row if name not in _COLUMNS and name != "rungs"):
            further[name] = _TEXT if isinstance(row[name], str) else _REAL
    settings = {name: further[name] for name in setting_columns(further)}
    return pa.Table.from_pylist(list(rows), pa.schema(_COLUMNS | settings | further))


def read_rows(folder: Path) -> list[Row]:
    return list(pq.ParquetFile(folder / PARQUET).read().to_pylist())


def spreadsheet_safe(value: Any) -> Any:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    if isinstance(value, str) and value.lstrip(" ").startswith(("=", "+", "-", "@", "\t", "\r")):
        return f"'{value}"
    return value


def _csv_line(values: Sequence[Any]) -> str:
    text = io.StringIO()
    csv.writer(text).writerow(map(spreadsheet_safe, values))
    return text.getvalue()


class TableWriter:
    """Writes both files. It remembers each row's line of text, as most rows never change."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._names: list[str] = []
        self._lines: dict[str, tuple[Row, str]] = {}

    def write(self, rows: Sequence[Row]) -> None:
        table, buffer = as_arrow(rows), io.BytesIO()
        pq.write_table(table, buffer)
        files.write(self._folder / PARQUET, buffer.getvalue())
        if table.column_names != self._names:
            self._names, self._lines = table.column_names, {}
        text = _csv_line(self._names) + "".join(map(self._line, rows))
        files.write(self._folder / CSV, text, durable=False)

    def _line(self, row: Row) -> str:
        written, line = self._lines.get(row["run_id"], (None, ""))
        if written is not row:
            line = _csv_line([row.get(name) for name in self._names])
            self._lines[row["run_id"]] = row, line
        return line
