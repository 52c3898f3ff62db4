"""The UAE and OAE need batches larger than their latent dimension."""

import math

from studyrunner.core.errors import InputError
from studyrunner.search.dimension import Dimension, Point
from studyrunner.settings.study import Study


def objection(point: Point, snapshots: float) -> str | None:
    """Why a point's penalty is meaningless on its batches, if it is."""
    batch, model, size = min(point["batch_size"], snapshots), point["model"], point["latent_dim"]
    needed = {"uae": size + 1, "oae": size}.get(model, 1)
    if batch >= needed:
        return None
    limit = "the training set has" if batch < point["batch_size"] else "the batch size is"
    return f"{model} with latent_dim {size} needs batches of {needed}, and {limit} {batch}"


def extreme(model: str, sizes: Dimension, batches: Dimension, end: int) -> Point:
    """The point whose batch is the most (0) or the least (1) ample."""
    return {"model": model, "latent_dim": sizes.bounds[end], "batch_size": batches.bounds[1 - end]}


def refuse_if_all_object(study: Study, points: list[Point], snapshots: float) -> None:
    if all(objection(point, snapshots) for point in points):
        raise InputError(
            f"no point can be trained: {objection(points[0], snapshots)}. Raise the batch size "
            "or lower latent_dim.",
            ("training", "batch_size") if study.training.batch_size else ("search", "latent_dim"),
        )


def check_stated_batch(study: Study) -> None:
    """What can be refused before the data is read, which may take long."""
    search, batch = study.search, study.training.batch_size
    stated = [(model, search.latent_dim, batch) for model in search.model]
    stated += [
        (s.model, s.latent_dim or search.latent_dim, s.batch_size or batch)
        for s in search.start or ()
    ]
    if batch:
        points = [
            extreme(model, Dimension.of(sizes, "", ()), Dimension.of(batches, "", ()), 0)
            for model, sizes, batches in stated
        ]
        refuse_if_all_object(study, points, math.inf)
