"""What sets a study folder of format version 1 apart, so that it can be read and extended."""

import contextlib
import math
from collections.abc import Mapping
from typing import Any

from studyrunner.core.errors import DamagedFileError
from studyrunner.core.model_spec import SERIES_MODEL, is_custom
from studyrunner.statistics.columns import correlation_columns
from studyrunner.store.folder import DETAILS, LATENTS, StudyFolder


def missing_columns(folder: StudyFolder, row: Mapping[str, Any]) -> dict[str, Any]:
    """What a run's row lacks if it does not state its format version."""
    if folder.first_format > 1:
        return {"format_version": folder.first_format, "aligned": False}
    columns: dict[str, Any] = {"format_version": 1, "aligned": _was_aligned(folder, row)}
    if row["status"] in ("finished", "stopped"):
        with contextlib.suppress(DamagedFileError):  # then its correlation cannot be judged
            found = correlation_columns(
                folder.about,
                folder.arrays(row["run_id"], LATENTS)["z"],
                folder.arrays(row["run_id"], DETAILS)["removal_cost"],
                row["needed"] or 0,
                takes_series=row["model"] == SERIES_MODEL,
            )
            columns |= {name: None if math.isnan(v) else v for name, v in found.items()}
    return columns


def _aligns(folder: StudyFolder, model: str) -> bool:
    """Whether version 1 turned this model's latents, after its last epoch and before pruning."""
    study = folder.manifest["study"]
    own_layers = isinstance(study["network"], str) and is_custom(study["network"])
    return model in ("uae", "oae") and study["training"]["recipe"] == "fast" and not own_layers


def _was_aligned(folder: StudyFolder, row: Mapping[str, Any]) -> bool:
    pruning = folder.manifest["study"]["training"].get("prune_from_epoch")
    pruned = bool(pruning) and (row.get("epochs") or 0) >= pruning
    return _aligns(folder, row["model"]) and (pruned or row["status"] in ("finished", "collapsed"))


def kept_epochs(folder: StudyFolder) -> dict[str, dict[str, int]]:
    """The default epochs of the folder's earliest points, by model and batch size.

    Version 1 did not suit them to the batch size. They stay as they were, or every point would be
    trained again, and new weights could not join its curve.
    """
    if folder.manifest["format_version"] > 1:
        return dict(folder.manifest["kept_epochs"])
    from studyrunner.search.dimension import Dimension  # `status` does without pydantic

    study = folder.study
    if study.training.epochs:
        return {}
    stated = [
        (start.model, Dimension.of(start.epochs, "epochs", ()))
        for start in study.search.start or ()
        if start.epochs
    ]
    kept: dict[str, dict[str, int]] = {}
    for record in folder.points():
        point = record["point"]
        if not any(point["model"] == model and point["epochs"] in own for model, own in stated):
            kept.setdefault(point["model"], {})[str(point["batch_size"])] = point["epochs"]
    return kept
