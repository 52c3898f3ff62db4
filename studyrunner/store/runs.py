"""The table of runs: each run's result, with POD's error beside it."""

from typing import TYPE_CHECKING, Any

import pyarrow as pa

from studyrunner.core.errors import warn
from studyrunner.store import format_1, table_files
from studyrunner.store.folder import BASELINES, RELAUNCH, StudyFolder
from studyrunner.store.pod_errors import pod_nmse
from studyrunner.store.results import Row, RunResult, Status

if TYPE_CHECKING:
    import pandas as pd


class RunTable:
    """`fresh` reads every result file; otherwise only those that runs.parquet does not settle."""

    def __init__(self, folder: StudyFolder, *, fresh: bool = False) -> None:
        self._folder, self._writer = folder, table_files.TableWriter(folder.path)
        self.results: dict[str, RunResult] = {}
        self._rows: dict[str, Row] = {}  # made from `results` and `_baselines`
        self._baselines: dict[str, Any] = {}
        for result in () if fresh else self._stored():
            if result.status != Status.FAILED:  # it may have been tried again since
                self.add(result)
        for run_id in set(folder.run_ids()) - self.results.keys():
            if found := folder.read_result(run_id):
                self.add(found)

    def _stored(self) -> list[RunResult]:
        try:
            return list(map(RunResult.from_row, table_files.read_rows(self._folder.path)))
        except FileNotFoundError:
            return []
        except (pa.ArrowException, OSError):
            path = self._folder.path / table_files.PARQUET
            warn(f"{path} is damaged, so the runs' own files are read. {RELAUNCH}")
            return []

    def add(self, result: RunResult) -> None:
        self.results[result.run_id] = format_1.completed(self._folder, result)
        self._rows.pop(result.run_id, None)

    def discard(self, run_id: str) -> None:
        """Deletes a run's result, so that it is trained again."""
        self._folder.result(run_id).unlink()
        del self.results[run_id]

    def rows(self) -> list[Row]:
        if (baselines := self._folder.optional(BASELINES)) != self._baselines:
            self._baselines, self._rows = baselines, {}
        results = sorted(self.results.values(), key=lambda each: (each.point_number, each.seed))
        for result in results:
            if result.run_id not in self._rows:
                self._rows[result.run_id] = result.row() | {"pod_nmse": self._pod_nmse(result)}
        return [self._rows[result.run_id] for result in results]

    def _pod_nmse(self, result: RunResult) -> float | None:
        if not self._baselines:
            return None
        point = result.point
        return pod_nmse(point.model, point.settings, self._baselines, self._folder.description)

    def frame(self) -> "pd.DataFrame":
        frame: pd.DataFrame = table_files.as_arrow(self.rows()).to_pandas()
        return frame

    def write(self) -> None:
        self._writer.write(self.rows())
