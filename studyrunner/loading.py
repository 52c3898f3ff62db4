"""`load_runs` and `load_model`."""

from pathlib import Path
from typing import TYPE_CHECKING

from studyrunner.data.description import Description
from studyrunner.errors import InputError
from studyrunner.folder import WEIGHTS, StudyFolder

if TYPE_CHECKING:
    import pandas as pd

    from studyrunner.models.trained import Model


def load_runs(study: str | Path) -> "pd.DataFrame":
    """One row per run that has ended."""
    from studyrunner.table import Table

    return Table(StudyFolder.open(study)).frame()


def trained_run(study: str | Path, run_id: str | None) -> tuple[StudyFolder, str]:
    from studyrunner.analysis.results import Results

    results = Results(study)
    run = results.run(run_id)
    if run.status in ("failed", "diverged"):
        raise InputError(f"run {run.run_id} {run.status}, so it has no model: {run.reason}.")
    return results.folder, str(run.run_id)


def load_model(study: str | Path, run_id: str | None = None) -> "Model":
    """A run's model, by default the recommended one's. `study` may be an exported folder too."""
    if (Path(study) / WEIGHTS).exists() and (Path(study) / "description.json").exists():
        if run_id:
            raise InputError(f"{study} is one exported model, so it takes no run id.")
        location, about = Path(study), Description.load(Path(study))
    else:
        folder, run_id = trained_run(study, run_id)
        location, about = folder.run(run_id), folder.about
    from studyrunner.models.trained import Model

    return Model(location, about)
