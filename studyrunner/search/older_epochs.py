"""The default epochs that the points of a folder of format version 1 keep."""

from studyrunner.search.dimension import Dimension
from studyrunner.store.folder import StudyFolder
from studyrunner.store.manifest import KeptEpochs


def kept_epochs(folder: StudyFolder) -> KeptEpochs:
    """Those of the folder's earliest points, by model and batch size.

    Version 1 did not suit them to the batch size. They stay as they were, or every point would be
    trained again, and new weights could not join its curve.
    """
    if folder.manifest.format_version > 1:
        return folder.manifest.kept_epochs
    study = folder.study
    if study.training.epochs:
        return {}
    stated = [
        (start.model, Dimension.of(start.epochs, "epochs", ()))
        for start in study.search.start or ()
        if start.epochs
    ]
    kept: dict[str, dict[str, int]] = {}
    for point in (record.point for record in folder.points()):
        if not any(point.model == model and point.epochs in own for model, own in stated):
            kept.setdefault(point.model, {})[str(point.batch_size)] = point.epochs
    return kept
