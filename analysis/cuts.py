"""Ordered models and POD, cut to their first latents, as rows like those of whole runs."""

from typing import Any

import numpy as np
import pandas as pd

from studyrunner.core.errors import DamagedFileError, warn
from studyrunner.core.families import POD, family_of
from studyrunner.core.metrics import is_metric
from studyrunner.core.uses import read_uses, scored_cuts, scores_in
from studyrunner.statistics.cuts import cut_scores
from studyrunner.store.folder import DETAILS, FORMAT_VERSION, StudyFolder
from studyrunner.store.results import Status

CUT_FROM = "cut_from"  # the column with the whole model's size; missing for a whole run
_POD_ROW = {
    "run_id": POD,
    "point": -1,
    "seed": 0,
    "model": POD,
    "status": Status.FINISHED.value,
    "aligned": False,
    "format_version": FORMAT_VERSION,
}


def cut_size(row: Any) -> int | None:
    """The latents that a row's model is cut to; None if it is whole."""
    return int(row["latent_dim"]) if pd.notna(row.get(CUT_FROM)) else None


def _rows(folder: StudyFolder, run: dict[Any, Any], most: int | None) -> pd.DataFrame:
    """The scores of a use, such as `forecast_error`, are missing unless that cut was scored."""
    files, of_uses = folder.run(run["run_id"]), dict[int, dict[str, float]]()
    try:
        scores = cut_scores(folder.arrays(run["run_id"], DETAILS))
        of_uses = {size - 1: scores_in(read_uses(files, size)) for size in scored_cuts(files)}
    except DamagedFileError as error:
        if error.existed:
            warn(str(error))
        scores = {"nmse": np.empty(0)}
    whole = len(scores["nmse"])
    settings = {name: value for name, value in run.items() if not is_metric(name)}
    rows = pd.DataFrame(
        settings | scores | {"latent_dim": np.arange(1, whole + 1), CUT_FROM: whole}
    )
    return rows.join(pd.DataFrame.from_dict(of_uses, "index")).iloc[:most]


def of_ordered_runs(folder: StudyFolder, runs: pd.DataFrame) -> list[pd.DataFrame]:
    nested = runs.model.map(lambda model: family_of(model).nested).astype(bool)
    ordered = runs[nested & runs.status.eq(Status.FINISHED)].to_dict("records")
    return [_rows(folder, run, run["latent_dim"] - 1) for run in ordered]


def of_pod(folder: StudyFolder) -> pd.DataFrame:
    """With 1, 2, ... modes, as far as the folder holds them."""
    return _rows(folder, _POD_ROW, None)


def with_cuts(
    runs: pd.DataFrame, frames: list[pd.DataFrame], pod_curve: list[float]
) -> pd.DataFrame:
    """The runs, and below them the cuts. Each size of each point is a point numbered below zero."""
    if not (frames := [own for own in frames if len(own)]):
        return runs.assign(**{CUT_FROM: np.nan})
    cuts = pd.concat(frames, ignore_index=True)
    cuts["point"] = -1 - cuts.groupby(["point", "latent_dim"]).ngroup()
    cuts["pod_nmse"] = cuts.latent_dim.map(pd.Series(pod_curve, dtype=float))
    return pd.concat([runs, cuts], ignore_index=True)
