"""The study folder: the one source of truth, laid out as docs/study-folder.md describes."""

import os
import re
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from studyrunner.core import files, locks
from studyrunner.core.errors import DamagedFileError, InputError, warn
from studyrunner.core.families import POD
from studyrunner.core.uses import Arrays, read_uses
from studyrunner.data.basis import BASIS
from studyrunner.data.description import Description
from studyrunner.store.manifest import Manifest
from studyrunner.store.points import PointRecord
from studyrunner.store.progress import Progress
from studyrunner.store.results import RunResult, Status

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from studyrunner.settings.study import Study

FORMAT_VERSION = 2
MANIFEST, BASELINES = "study.json", "data/baselines.json"
REFERENCE, BASELINE_ERRORS = "data/reference.npz", "data/baselines.npz"
TEST, PREDICTOR_TEST = "test", "test-predictor"  # stems of the scores on the test split
WEIGHTS, DETAILS, LATENTS = "weights.safetensors", "details.npz", "latents.npz"
_RUN_ID = re.compile(r"\w[\w.-]*")
RELAUNCH = "Launching the study again makes it anew."


def check_version(version: object, what: Path) -> None:
    if not isinstance(version, int) or version > FORMAT_VERSION:
        raise InputError(
            f"{what} has format version {version}; this studyrunner reads up to "
            f"{FORMAT_VERSION}. Upgrade studyrunner."
        )


def of_run(error: DamagedFileError) -> DamagedFileError:
    """The complaint about one of a run's files, with its remedy."""
    if error.path.parent.parent.name != "runs":  # the POD model's, or the basis
        return error.remedied(RELAUNCH)
    step = "Launch" if error.existed else f"Delete {error.path.parent}, and launch"
    return error.remedied(f"{step} the study again to train that run anew.")


def details_in(run: Path, latents: int | None) -> Arrays:
    """The arrays behind a run's or a cut's scores."""
    from studyrunner.statistics.cuts import details_of_cut

    details = files.read_arrays(run / DETAILS)
    return (details_of_cut(details, latents) if latents else details) | read_uses(run, latents)


def _checked(run_id: str) -> str:
    """Ids are read from the folder's files, and must not lead a path out of it."""
    if not _RUN_ID.fullmatch(run_id):
        raise InputError(f"{run_id!r} is no run id, so the folder's table of runs is not sound.")
    return run_id


def _pass_over(error: DamagedFileError) -> None:
    if error.existed:
        warn(str(error.remedied(RELAUNCH)))


class StudyFolder:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).absolute()
        self.data = self.path / "data"
        self.basis = self.data / BASIS
        self.journal = self.path / "optuna.journal"
        self.report = self.path / "report.html"
        self.progress = self.path / "progress.json"
        self.logs = self.path / "logs"

    @classmethod
    def open(cls, path: str | Path) -> "StudyFolder":
        folder = cls(path)
        if folder.has_damaged_manifest:
            raise DamagedFileError(folder.path / MANIFEST, RELAUNCH)
        if not folder.exists:
            raise InputError(f"{path} is no study folder: it has no {MANIFEST} of a study.")
        check_version(files.read_json(folder.path / MANIFEST)["format_version"], folder.path)
        return folder

    @property
    def exists(self) -> bool:
        try:
            return {"format_version", "study"} <= set(files.read_json(self.path / MANIFEST))
        except (OSError, ValueError, TypeError):
            return False

    @property
    def has_damaged_manifest(self) -> bool:
        marks = (MANIFEST, "study.yaml", "data/description.json")
        return all((self.path / name).is_file() for name in marks) and not self.exists

    @cached_property
    def manifest(self) -> Manifest:
        return Manifest.from_plain(files.read_json(self.path / MANIFEST))

    @cached_property
    def study(self) -> "Study":
        from studyrunner.settings.study import Study

        return Study.model_validate(self.manifest.study)

    @cached_property
    def description(self) -> Description:
        if not (self.data / "description.json").exists():
            raise InputError(
                f"{self.path} is not fully set up yet. Wait for its launch, or repeat it."
            )
        try:
            return Description.load(self.data)
        except DamagedFileError as error:
            raise error.remedied(RELAUNCH) from None

    def optional(self, name: str) -> dict[str, Any]:
        """A JSON file that may not have been written yet. A damaged one is named, and left out."""
        try:
            return dict(files.read_json(self.path / name))
        except DamagedFileError as error:
            _pass_over(error)
            return {}

    def optional_arrays(self, name: str) -> "dict[str, NDArray[Any]]":
        """Likewise, an .npz file."""
        try:
            return files.read_arrays(self.path / name)
        except DamagedFileError as error:
            _pass_over(error)
            return {}

    def read_progress(self) -> Progress:
        return Progress.from_plain(self.optional(self.progress.name))

    def point_files(self) -> dict[int, Path]:
        paths = (self.path / "points").glob("*.json")
        return dict(sorted((int(path.stem), path) for path in paths if path.stem.isdecimal()))

    def points(self) -> list[PointRecord]:
        """In order. A damaged file's point is taken from its runs, if it has any."""
        records: list[PointRecord | None] = []
        for number, path in self.point_files().items():
            try:
                records.append(PointRecord.from_plain(files.read_json(path)))
            except DamagedFileError:
                records.append(self.rebuilt_point(number))
        unstated = self.manifest.unstated if records else {}
        return [replace(r, point=r.point.completed(unstated)) for r in records if r]

    def rebuilt_point(self, number: int) -> PointRecord | None:
        """A point's record, from its runs' results."""
        own = [run_id for run_id in self.run_ids() if run_id.startswith(f"p{number:04d}-")]
        result = next(filter(None, map(self.read_result, own)), None)
        if result is None:
            return None
        return PointRecord(number, result.point, promoted=True if len(own) > 1 else None)

    def save_point(self, record: PointRecord) -> None:
        files.write_json(self.path / "points" / f"{record.number:04d}.json", record.plain())

    def run(self, run_id: str) -> Path:
        return self.data / POD if run_id == POD else self.path / "runs" / _checked(run_id)

    def run_ids(self) -> list[str]:
        """Of the runs that have begun to write their files."""
        runs = self.path / "runs"
        return sorted(filter(_RUN_ID.fullmatch, os.listdir(runs))) if runs.exists() else []

    def result(self, run_id: str) -> Path:
        return self.run(run_id) / "result.json"

    def checkpoint(self, run_id: str) -> Path:
        return self.path / "checkpoints" / f"{_checked(run_id)}.safetensors"

    def preview(self, run_id: str, latents: int | None = None) -> Path:
        """`latents` if the run is cut to so many."""
        cut = f"-k{latents}" if latents else ""
        return self.path / "previews" / f"{_checked(run_id)}{cut}.npz"

    def arrays(self, run_id: str, name: str) -> "dict[str, NDArray[Any]]":
        try:
            return files.read_arrays(self.run(run_id) / name)
        except DamagedFileError as error:
            raise of_run(error) from None

    def details(self, run_id: str, latents: int | None = None) -> Arrays:
        try:
            return details_in(self.run(run_id), latents)
        except DamagedFileError as error:
            raise of_run(error) from None

    def read_result(self, run_id: str) -> RunResult | None:
        row = self.optional(f"runs/{run_id}/result.json")
        return RunResult.from_row(row) if row else None

    def save_result(self, result: RunResult) -> None:
        """The last write of a run: with it the run counts as ended."""
        files.write_json(self.result(result.run_id), result.row())
        if result.status != Status.FAILED:
            self.checkpoint(result.run_id).unlink(missing_ok=True)

    def forget_summaries(self) -> None:
        """Before a saved run changes: deletes the files that repeat or build on its scores."""
        tests = (stem + suffix for stem in (TEST, PREDICTOR_TEST) for suffix in (".json", ".npz"))
        for name in ("runs.parquet", *tests):
            (self.path / name).unlink(missing_ok=True)

    def lock(self, patience: float = 3) -> AbstractContextManager[int]:
        """One launch at a time."""
        return locks.launch_lock(self.path, patience)

    @property
    def in_use(self) -> bool:
        return locks.is_launched(self.path)
