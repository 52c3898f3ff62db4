"""`load_runs` and `load_model`."""

from pathlib import Path
from typing import TYPE_CHECKING

from studyrunner.core.errors import DamagedFileError, InputError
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


def trained_run(study: str | Path, run_id: str | None) -> tuple[StudyFolder, str]:
    from studyrunner.analysis.results import Results

    results = Results(study)
    run = results.run(run_id)
    if run.status in UNSCORED:
        raise InputError(f"run {run.run_id} {run.status}, so it has no model: {run.reason}.")
    return results.folder, str(run.run_id)


def run_model(
    folder: StudyFolder, run_id: str, *, tuned: bool = True, trust: bool = False
) -> "Model":
    from studyrunner.models.trained import Model

    description = folder.description
    try:
        return Model(folder.run(run_id), description, tuned=tuned, trust=trust)
    except DamagedFileError as error:
        raise of_run(error) from None


def load_model(study: str | Path, run_id: str | None = None, *, trust: bool = False) -> "Model":
    """A run's model, by default the recommended one's. `study` may be an exported folder too.

    `trust` lets that folder name any code as its network, and lets the code lie inside it.
    """
    if not ((Path(study) / WEIGHTS).exists() and (Path(study) / "description.json").exists()):
        return run_model(*trained_run(study, run_id), trust=trust)
    if run_id:
        raise InputError(f"{study} is one exported model, so it takes no run id.")
    from studyrunner.models.trained import Model

    return Model(Path(study), Description.load(Path(study)), trust=trust)
