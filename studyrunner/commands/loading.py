"""`load_runs` and `load_model`."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from studyrunner.core.errors import DamagedFileError, InputError
from studyrunner.data.description import Description
from studyrunner.store.folder import StudyFolder, of_run
from studyrunner.store.results import UNSCORED
from studyrunner.store.saved import PREDICTOR, Chosen, Exported, Saved

if TYPE_CHECKING:
    import pandas as pd

    from studyrunner.commands.reduced_model import ReducedModel


def load_runs(study: str | Path) -> "pd.DataFrame":
    """One row per run that has ended."""
    from studyrunner.store.runs import RunTable

    return RunTable(StudyFolder.open(study)).frame()


def chosen_by(folder: StudyFolder, run: Any) -> Chosen:
    """From the row of a run or a cut."""
    from studyrunner.analysis.cuts import cut_size

    return Chosen(folder, str(run.run_id), cut_size(run))


def choose(study: str | Path, run_id: str | None, latents: int | None) -> tuple[Chosen, Chosen]:
    """The model, and the one that makes its predictions: for the recommendation, the best at it."""
    from studyrunner.analysis.results import Results

    results = Results(study)
    run = results.run(run_id)
    if run.status in UNSCORED:
        raise InputError(f"run {run.run_id} {run.status}, so it has no model: {run.reason}.")
    chosen = chosen_by(results.folder, run)
    if latents is not None:
        chosen = replace(chosen, latents=latents)
    elif run_id is None and (predictor := results.predictor) is not None:
        return chosen, chosen_by(results.folder, predictor)
    return chosen, chosen


def open_model(
    saved: Saved, predictor: Saved | None = None, *, tuned: bool = True, trust: bool = False
) -> "ReducedModel":
    from studyrunner.commands.reduced_model import ReducedModel

    try:
        return ReducedModel(saved, predictor or saved, tuned=tuned, trust=trust)
    except DamagedFileError as error:
        raise (of_run(error) if isinstance(saved, Chosen) else error) from None


def load_model(
    study: str | Path, run_id: str | None = None, *, latents: int | None = None, trust: bool = False
) -> "ReducedModel":
    """A run's model, by default the recommended one's. `study` may be an exported folder too.

    The id `pod` names the POD model. `latents` cuts that, or an ordered model, to its first ones.
    `trust` lets the folder name any code as its network, and lets the code lie inside it.
    """
    path = Path(study)
    if not Exported.is_at(path):
        return open_model(*choose(study, run_id, latents), trust=trust)
    if run_id:
        raise InputError(f"{study} is one exported model, so it takes no run id.")
    saved = Exported(path, Description.load(path), path, latents)
    has_predictor = latents is None and (path / PREDICTOR).exists()
    predictor = replace(saved, files=path / PREDICTOR) if has_predictor else None
    return open_model(saved, predictor, trust=trust)
