"""What sets a study folder of format version 1 apart, so that it can be read and extended."""

from studyrunner.folder import StudyFolder
from studyrunner.search.dimension import Dimension


def kept_epochs(folder: StudyFolder) -> dict[str, dict[str, int]]:
    """The default epochs of the folder's earliest points, by model and batch size.

    Version 1 did not suit them to the batch size. They stay as they were, or every point would be
    trained again, and new weights could not join its curve.
    """
    if folder.manifest["format_version"] > 1:
        return dict(folder.manifest["kept_epochs"])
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
