"""`load_runs` and `load_model`."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from studyrunner.core.errors import DamagedFileError, InputError
from studyrunner.data.basis import BASIS
from studyrunner.data.description import Description
from studyrunner.store.folder import WEIGHTS, StudyFolder, of_run
from studyrunner.store.results import UNSCORED

if TYPE_CHECKING:
    import pandas as pd

    from studyrunner.models.trained import Model


def load_runs(study: str | Path) -> "pd.DataFrame":
    """One row per run that has ended."""
    from studyrunner.store.runs import RunTable

    return RunTable(StudyFolder.open(study)).frame()


@dataclass(frozen=True)
class Chosen:
    """A run of a study, and the latents that it is cut to."""

    folder: StudyFolder
    run_id: str
    latents: int | None = None  # None for all

    def model(self, *, tuned: bool = True, trust: bool = False) -> "Model":
        from studyrunner.models.trained import Model

        folder, description = self.folder, self.folder.description
        try:
            return Model(
                folder.run(self.run_id),
                description,
                folder.basis,
                latents=self.latents,
                tuned=tuned,
                trust=trust,
            )
        except DamagedFileError as error:
            raise of_run(error) from None


def choose(study: str | Path, run_id: str | None, latents: int | None) -> Chosen:
    from studyrunner.analysis.cuts import cut_size
    from studyrunner.analysis.results import Results

    results = Results(study)
    run = results.run(run_id)
    if run.status in UNSCORED:
        raise InputError(f"run {run.run_id} {run.status}, so it has no model: {run.reason}.")
    return Chosen(results.folder, str(run.run_id), cut_size(run) if latents is None else latents)


def load_model(
    study: str | Path, run_id: str | None = None, *, latents: int | None = None, trust: bool = False
) -> "Model":
    """A run's model, by default the recommended one's. `study` may be an exported folder too.

    The id `pod` names the POD model. `latents` cuts that, or an ordered model, to its first ones.
    `trust` lets the folder name any code as its network, and lets the code lie inside it.
    """
    path = Path(study)
    if not ((path / WEIGHTS).exists() and (path / "description.json").exists()):
        return choose(study, run_id, latents).model(trust=trust)
    if run_id:
        raise InputError(f"{study} is one exported model, so it takes no run id.")
    from studyrunner.models.trained import Model

    return Model(path, Description.load(path), path / BASIS, latents=latents, trust=trust)
