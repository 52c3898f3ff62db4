"""Where a trained model's files lie: in a study folder, or in a folder of its own."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from studyrunner.core import files
from studyrunner.core.families import POD
from studyrunner.core.metrics import is_metric
from studyrunner.core.uses import read_uses, scores_in
from studyrunner.data.basis import BASIS
from studyrunner.data.description import Description
from studyrunner.statistics.cuts import cut_scores
from studyrunner.store import format_1, weights
from studyrunner.store.folder import DETAILS, WEIGHTS, StudyFolder
from studyrunner.store.results import Assessment, Row, RunResult, Status

HEADER = "model.json"  # of an exported model
PREDICTOR = "predictor"  # its subfolder for the model that predicts best, if that is another


class Saved(Protocol):
    @property
    def files(self) -> Path: ...

    @property
    def latents(self) -> int | None:
        """That it is cut to; None for all."""

    @property
    def description(self) -> Description: ...

    @property
    def basis(self) -> Path: ...

    @property
    def pod_files(self) -> Path: ...

    @property
    def settings(self) -> Mapping[str, Any]:
        """The study file's sections, as far as they are known."""

    def row(self) -> Row:
        """The run's row of the table, with the scores of the latents that are kept."""


def _cut_row(row: Row, folder: Path, latents: int) -> Row:
    cuts = cut_scores(files.read_arrays(folder / DETAILS))
    scores = {name: float(values[latents - 1]) for name, values in cuts.items()}
    settings = {name: v for name, v in row.items() if not is_metric(name) and name != "rungs"}
    cut = Assessment(status=Status.FINISHED, scores=scores | scores_in(read_uses(folder, latents)))
    return settings | cut.row() | {"latent_dim": latents}


@dataclass(frozen=True)
class Chosen:
    """A run of a study, or its POD."""

    folder: StudyFolder
    run_id: str
    latents: int | None = None

    @property
    def files(self) -> Path:
        return self.folder.run(self.run_id)

    @property
    def description(self) -> Description:
        return self.folder.description

    @property
    def basis(self) -> Path:
        return self.folder.basis

    @property
    def pod_files(self) -> Path:
        return self.folder.run(POD)

    @property
    def settings(self) -> Mapping[str, Any]:
        return self.folder.manifest.study

    @property
    def own_network(self) -> str | None:
        return weights.network_code(self.files / WEIGHTS)

    def row(self) -> Row:
        row: Row = {"run_id": POD, "model": POD}
        if self.run_id != POD:
            result = RunResult.from_row(files.read_json(self.folder.result(self.run_id)))
            row = format_1.completed(self.folder, result).row()
        return _cut_row(row, self.files, self.latents) if self.latents else row


@dataclass(frozen=True)
class Exported:
    root: Path
    description: Description
    files: Path  # the root, or its subfolder for the predictor
    latents: int | None = None

    @staticmethod
    def is_at(path: Path) -> bool:
        return (path / WEIGHTS).exists() and (path / "description.json").exists()

    @property
    def basis(self) -> Path:
        return self.root / BASIS

    @property
    def pod_files(self) -> Path:
        return self.root / POD

    @property
    def settings(self) -> Mapping[str, Any]:
        return dict(files.read_json(self.root / HEADER).get("settings", {}))

    def row(self) -> Row:
        row: Row = files.read_json(self.files / HEADER)["run"]
        is_cut_further = self.latents and self.latents != row["latent_dim"]
        return _cut_row(row, self.files, self.latents) if self.latents and is_cut_further else row
