"""What sets a study folder of format version 1 apart, so that it can be read and extended."""

import contextlib
from dataclasses import replace

from studyrunner.core.errors import DamagedFileError
from studyrunner.core.families import is_custom
from studyrunner.data.sampling import sampling_of
from studyrunner.statistics.columns import correlation_columns
from studyrunner.store.folder import DETAILS, LATENTS, StudyFolder
from studyrunner.store.results import TRAINED, RunResult, Status


def completed(folder: StudyFolder, result: RunResult) -> RunResult:
    """The result, with what it lacks if it does not state its format version."""
    if unstated := folder.manifest.unstated:
        result = replace(result, point=result.point.completed(unstated))
    if result.format_version is not None:
        return result
    if folder.manifest.first_format > 1:
        return replace(result, format_version=folder.manifest.first_format, aligned=False)
    scores = dict(result.scores)
    if result.status in (Status.FINISHED, Status.STOPPED):
        with contextlib.suppress(DamagedFileError):  # then its correlation cannot be judged
            scores |= correlation_columns(
                folder.description,
                sampling_of(result.point.model),
                folder.arrays(result.run_id, LATENTS)["z"],
                folder.arrays(result.run_id, DETAILS)["removal_cost"],
                result.score("needed"),
            )
    return replace(result, scores=scores, format_version=1, aligned=_was_aligned(folder, result))


def _was_aligned(folder: StudyFolder, result: RunResult) -> bool:
    """Version 1 turned some models' latents, after their last epoch and before pruning."""
    point = result.point
    if point.model not in ("uae", "oae") or point.settings["recipe"] != "fast":
        return False
    if is_custom(str(point.network)):
        return False
    pruning = folder.manifest.study["training"].get("prune_from_epoch")
    return result.status in TRAINED or (bool(pruning) and (result.epochs or 0) >= pruning)
