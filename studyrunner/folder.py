"""The study folder: the one source of truth, laid out as docs/study-folder.md describes."""

import math
from contextlib import AbstractContextManager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from studyrunner import files, locks
from studyrunner.data.description import VALIDATION, Description
from studyrunner.errors import DamagedFileError, InputError

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from studyrunner.settings.study import Study

FORMAT_VERSION = 2
MANIFEST, BASELINES, TEST_SCORES = "study.json", "data/baselines.json", "test.json"
REFERENCE, BASELINE_ERRORS, TEST_ERRORS = "data/reference.npz", "data/baselines.npz", "test.npz"
WEIGHTS, DETAILS, LATENTS = "weights.safetensors", "details.npz", "latents.npz"


def check_version(version: object, what: Path) -> None:
    if not isinstance(version, int) or version > FORMAT_VERSION:
        raise InputError(
            f"{what} has format version {version}; this studyrunner reads up to "
            f"{FORMAT_VERSION}. Upgrade studyrunner."
        )


class StudyFolder:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).absolute()
        self.data = self.path / "data"
        self.journal = self.path / "optuna.journal"
        self.report = self.path / "report.html"
        self.progress = self.path / "progress.json"
        self.logs = self.path / "logs"

    @classmethod
    def open(cls, path: str | Path) -> "StudyFolder":
        folder = cls(path)
        if not folder.exists:
            raise InputError(f"{path} is no study folder: it has no {MANIFEST} of a study.")
        check_version(folder.manifest["format_version"], folder.path)
        return folder

    @property
    def exists(self) -> bool:
        try:
            return {"format_version", "study"} <= set(files.read_json(self.path / MANIFEST))
        except (OSError, ValueError, TypeError):
            return False

    @cached_property
    def manifest(self) -> dict[str, Any]:
        return dict(files.read_json(self.path / MANIFEST))

    @cached_property
    def study(self) -> "Study":
        from studyrunner.settings.study import Study

        return Study.model_validate(self.manifest["study"])

    @cached_property
    def about(self) -> Description:
        if not (self.data / "description.json").exists():
            raise InputError(
                f"{self.path} is not fully set up yet. Wait for its launch, or repeat it."
            )
        return Description.load(self.data)

    @property
    def first_format(self) -> int:
        """The format version that the folder's earliest runs were made in."""
        return int(self.manifest.get("first_format", self.manifest["format_version"]))

    @property
    def correlation_threshold(self) -> float:
        stated: float | None = self.manifest["study"]["recommend"].get("correlation")
        return stated or max(0.1, 2 / math.sqrt(len(self.about.indices(VALIDATION))))

    def optional(self, name: str) -> dict[str, Any]:
        """A JSON file that may not have been written yet."""
        try:
            return dict(files.read_json(self.path / name))
        except DamagedFileError:
            return {}

    def optional_arrays(self, name: str) -> "dict[str, NDArray[Any]]":
        """An .npz file that may not have been written yet."""
        try:
            return files.read_arrays(self.path / name)
        except DamagedFileError:
            return {}

    def points(self) -> list[dict[str, Any]]:
        records = map(files.read_json, (self.path / "points").glob("[0-9]*.json"))
        return sorted(records, key=lambda record: record["number"])

    def save_point(self, record: dict[str, Any]) -> None:
        files.write_json(self.path / "points" / f"{record['number']:04d}.json", record)

    def run(self, run_id: str) -> Path:
        return self.path / "runs" / run_id

    def result(self, run_id: str) -> Path:
        return self.run(run_id) / "result.json"

    def checkpoint(self, run_id: str) -> Path:
        return self.path / "checkpoints" / f"{run_id}.safetensors"

    def preview(self, run_id: str) -> Path:
        return self.path / "previews" / f"{run_id}.npz"

    def arrays(self, run_id: str, name: str) -> "dict[str, NDArray[Any]]":
        return files.read_arrays(self.run(run_id) / name)

    def read_result(self, run_id: str) -> dict[str, Any] | None:
        return self.optional(f"runs/{run_id}/result.json") or None

    def save_result(self, row: dict[str, Any]) -> None:
        """The last write of a run: with it the run counts as ended."""
        plain = {k: None if isinstance(v, float) and math.isnan(v) else v for k, v in row.items()}
        files.write_json(self.result(row["run_id"]), plain)
        if row["status"] != "failed":
            self.checkpoint(row["run_id"]).unlink(missing_ok=True)

    def lock(self, patience: float = 3) -> AbstractContextManager[int]:
        """One launch at a time."""
        return locks.launch_lock(self.path, patience)

    @property
    def in_use(self) -> bool:
        return locks.is_launched(self.path)
