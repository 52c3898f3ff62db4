"""runs.parquet and runs.csv: one row per run, gathered from the runs' own result files."""

import csv
import io
import os
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.parquet as pq

from studyrunner import files
from studyrunner.data.description import TRAINING
from studyrunner.folder import BASELINES, StudyFolder
from studyrunner.models.spec import SERIES_MODEL

if TYPE_CHECKING:
    import pandas as pd

Row = dict[str, Any]

_TEXT, _WHOLE, _REAL = pa.string(), pa.int64(), pa.float64()
SETTINGS = {"model": _TEXT, "latent_dim": _WHOLE, "weight": _REAL}
FURTHER_SETTINGS = (
    "learning_rate", "batch_size", "planned_epochs", "warmup_epochs", "groups", "group_dim",
    "width", "resamples", "amplitude", "offset",
)  # fmt: skip
METRICS = (
    "nmse", "mse", "energy", "pod_nmse", "mean_nmse", "det_r", "det_r_active", "max_abs_corr",
    "rms_corr", "rms_corr_low", "rms_corr_high", "training_rms_corr", "active", "needed",
)  # fmt: skip
MAXIMISED = ("energy", "det_r", "det_r_active")
_COLUMNS = (
    {"run_id": _TEXT, "point": _WHOLE, "seed": _WHOLE}
    | SETTINGS
    | {"applied_weight": _REAL, "status": _TEXT, "reason": _TEXT}
    | dict.fromkeys(METRICS, _REAL)
    | {"epochs": _WHOLE, "seconds": _REAL, "device": _TEXT, "node": _TEXT, "started": _REAL}
    | {"ended": _REAL, "learning_rate": _REAL, "batch_size": _WHOLE, "planned_epochs": _WHOLE}
    | {"aligned": pa.bool_()}
)


def latent_count(settings: Any) -> int:
    """All of a run's or point's latents, LSH-VAE's lower groups included."""
    if settings["model"] != SERIES_MODEL:
        return int(settings["latent_dim"])
    return int(settings["latent_dim"] + (settings["groups"] - 1) * settings["group_dim"])


def pod_name(model: str) -> str:
    """The baseline that treats the data as this model does: by snapshot, or by simulation."""
    return "series_pod" if model == SERIES_MODEL else "pod"


def spreadsheet_safe(value: Any) -> Any:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    risky = isinstance(value, str) and value.lstrip(" ").startswith(
        ("=", "+", "-", "@", "\t", "\r")
    )
    return f"'{value}" if risky else None if value != value else value


def csv_line(values: list[Any]) -> str:
    text = io.StringIO()
    csv.writer(text).writerow(map(spreadsheet_safe, values))
    return text.getvalue()


class Table:
    """`fresh` reads every result file; otherwise only those that runs.parquet does not settle."""

    def __init__(self, folder: StudyFolder, *, fresh: bool = False) -> None:
        self._folder, self._parquet = folder, folder.path / "runs.parquet"
        self.rows: dict[str, Row] = {}
        self._lines: dict[str, str] = {}
        self._context: object = None
        if not fresh and self._parquet.exists():
            stored = pq.ParquetFile(self._parquet).read().to_pylist()
            self.rows = {row["run_id"]: row for row in stored if row["status"] != "failed"}
        runs = folder.path / "runs"
        for run_id in set(os.listdir(runs) if runs.exists() else ()) - self.rows.keys():
            if row := folder.read_result(run_id):
                self.rows[run_id] = row

    def add(self, row: Row) -> None:
        self.rows[row["run_id"]] = row
        self._lines.pop(row["run_id"], None)

    def _arrow(self) -> tuple[pa.Table, list[Row]]:
        rows = sorted(self.rows.values(), key=lambda row: (row["point"], row["seed"]))
        baselines = self._folder.optional(BASELINES)
        further = dict.fromkeys(name for row in rows for name in row if name not in _COLUMNS)
        further.pop("rungs", None)
        for row in rows:
            row["pod_nmse"] = self._pod_nmse(row, baselines)
        schema = pa.schema(_COLUMNS | dict.fromkeys(further, _REAL))
        if self._context != (schema, baselines):
            self._context, self._lines = (schema, baselines), {}
        return pa.Table.from_pylist(rows, schema), rows

    def _pod_nmse(self, row: Row, baselines: dict[str, Any]) -> float | None:
        """Of POD with as many modes as the run has latents."""
        curve, modes = baselines.get(pod_name(row["model"]), ()), latent_count(row)
        if curve and modes >= len(curve) and row["model"] == SERIES_MODEL:
            modes = min(modes, len(self._folder.about.simulations(TRAINING)))  # it has no more
        return float(curve[modes]) if modes < len(curve) else None

    def frame(self) -> "pd.DataFrame":
        frame: pd.DataFrame = self._arrow()[0].to_pandas()
        return frame

    def write(self) -> None:
        table, rows = self._arrow()
        buffer, names = io.BytesIO(), table.column_names
        pq.write_table(table, buffer)
        files.write(self._parquet, buffer.getvalue())
        for row in rows:
            if row["run_id"] not in self._lines:
                self._lines[row["run_id"]] = csv_line([row.get(name) for name in names])
        text = csv_line(names) + "".join(self._lines[row["run_id"]] for row in rows)
        files.write(self._folder.path / "runs.csv", text, durable=False)
