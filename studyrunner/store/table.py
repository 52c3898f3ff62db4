"""runs.parquet and runs.csv: one row per run, gathered from the runs' own result files."""

import csv
import io
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.parquet as pq

from studyrunner.core import files
from studyrunner.core.errors import warn
from studyrunner.core.model_spec import SERIES_MODEL
from studyrunner.data.description import TRAINING, Description
from studyrunner.store import format_1
from studyrunner.store.folder import BASELINES, RELAUNCH, StudyFolder

if TYPE_CHECKING:
    import pandas as pd

Row = dict[str, Any]

_TEXT, _WHOLE, _REAL = pa.string(), pa.int64(), pa.float64()
SETTINGS = {"model": _TEXT, "latent_dim": _WHOLE, "weight": _REAL}
METRICS = (
    "nmse", "mse", "energy", "pod_nmse", "mean_nmse", "det_r", "det_r_active", "max_abs_corr",
    "rms_corr", "rms_corr_low", "rms_corr_high", "training_rms_corr", "pair_corr",
    "training_pair_corr", "active", "needed",
)  # fmt: skip
MAXIMISED = ("energy", "det_r", "det_r_active")
_COLUMNS = (
    {"run_id": _TEXT, "point": _WHOLE, "seed": _WHOLE}
    | SETTINGS
    | {"applied_weight": _REAL, "status": _TEXT, "reason": _TEXT}
    | dict.fromkeys(METRICS, _REAL)
    | {"epochs": _WHOLE, "seconds": _REAL, "device": _TEXT, "node": _TEXT, "started": _REAL}
    | {"ended": _REAL, "learning_rate": _REAL, "batch_size": _WHOLE, "planned_epochs": _WHOLE}
    | {"aligned": pa.bool_(), "format_version": _WHOLE}
)


def latent_count(settings: Any) -> int:
    """All of a run's or point's latents, LSH-VAE's lower groups included."""
    if settings["model"] != SERIES_MODEL:
        return int(settings["latent_dim"])
    return int(settings["latent_dim"] + (settings["groups"] - 1) * settings["group_dim"])


def pod_index(settings: Any, length: int, about: Description) -> int | None:
    """The place in POD's curve that has as many modes as a run has latents, if it is that long."""
    modes = latent_count(settings)
    if modes >= length and settings["model"] == SERIES_MODEL:
        modes = len(about.simulations(TRAINING))  # there are no more
    return modes if modes < length else None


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


class RunTable:
    """`fresh` reads every result file; otherwise only those that runs.parquet does not settle."""

    def __init__(self, folder: StudyFolder, *, fresh: bool = False) -> None:
        self._folder, self._parquet = folder, folder.path / "runs.parquet"
        self.rows: dict[str, Row] = {}
        self._lines: dict[str, str] = {}
        self._context: object = None
        if not fresh:
            self.rows = {row["run_id"]: row for row in self._stored() if row["status"] != "failed"}
        for run_id in set(folder.run_ids()) - self.rows.keys():
            if row := folder.read_result(run_id):
                self.rows[run_id] = row
        for row in self.rows.values():
            if row.get("format_version") is None:
                row |= format_1.missing_columns(folder, row)

    def _stored(self) -> list[Row]:
        try:
            return list(pq.ParquetFile(self._parquet).read().to_pylist())
        except FileNotFoundError:
            return []
        except (pa.ArrowException, OSError):
            warn(f"{self._parquet} is damaged, so the runs' own files are read. {RELAUNCH}")
            return []

    def add(self, row: Row) -> None:
        self.rows[row["run_id"]] = row
        self._lines.pop(row["run_id"], None)

    def _arrow(self) -> tuple[pa.Table, list[Row]]:
        rows = sorted(self.rows.values(), key=lambda row: (row["point"], row["seed"]))
        baselines = self._folder.optional(BASELINES)
        further = dict.fromkeys(name for row in rows for name in row if name not in _COLUMNS)
        further.pop("rungs", None)
        for row in rows:
            curve = baselines.get(pod_name(row["model"]), ())
            index = pod_index(row, len(curve), self._folder.about) if curve else None
            row["pod_nmse"] = None if index is None else curve[index]
        schema = pa.schema(_COLUMNS | dict.fromkeys(further, _REAL))
        if self._context != (schema, baselines):
            self._context, self._lines = (schema, baselines), {}
        return pa.Table.from_pylist(rows, schema), rows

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
