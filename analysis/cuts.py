"""Ordered models and POD, cut to their first latents, as rows like those of whole runs."""

from typing import Any

import numpy as np
import pandas as pd

from studyrunner.core.errors import DamagedFileError, warn
from studyrunner.core.families import POD, family_of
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


def _rows(folder: StudyFolder, run: dict[Any, Any], most: int) -> pd.DataFrame:
    try:
        scores = cut_scores(folder.arrays(run["run_id"], DETAILS))
    except DamagedFileError as error:
        if error.existed:
            warn(str(error))
        scores = {"nmse": np.empty(0)}
    whole = len(scores["nmse"])
    cut = {"latent_dim": np.arange(1, whole + 1), "prediction_error": np.nan, CUT_FROM: whole}
    return pd.DataFrame(run | scores | cut).iloc[:most]


def with_cuts(
    folder: StudyFolder, runs: pd.DataFrame, pod_curve: list[float], *, pod_modes: int
) -> pd.DataFrame:
    """The runs, and below them the cuts. Each size of each point is a point numbered below zero."""
    nested = runs.model.map(lambda model: family_of(model).nested).astype(bool)
    ordered = runs[nested & runs.status.eq(Status.FINISHED)].to_dict("records")
    frames = [_rows(folder, run, run["latent_dim"] - 1) for run in ordered]
    frames = [own for own in (*frames, _rows(folder, _POD_ROW, pod_modes)) if len(own)]
    if not frames:
        return runs.assign(**{CUT_FROM: np.nan})
    cuts = pd.concat(frames, ignore_index=True)
    cuts["point"] = -1 - cuts.groupby(["point", "latent_dim"]).ngroup()
    cuts["pod_nmse"] = cuts.latent_dim.map(pd.Series(pod_curve, dtype=float))
    if "prediction_error" not in runs:
        del cuts["prediction_error"]
    return pd.concat([runs, cuts], ignore_index=True)
