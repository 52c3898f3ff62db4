"""Some penalties need batches that are larger than the latent dimension."""

import math
import pkgutil
from collections.abc import Iterable

from studyrunner.core.errors import InputError
from studyrunner.core.families import family_of
from studyrunner.search.dimension import bounds_of
from studyrunner.settings.study import Study
from studyrunner.store.manifest import BatchMargins
from studyrunner.store.points import Point


def batch_margins(models: Iterable[str]) -> dict[str, int | None]:
    """What these models' penalties say that they need. A user's own are imported to ask."""
    penalties = {model: family_of(model).penalty for model in models}
    return {
        model: pkgutil.resolve_name(penalty).batch_margin if penalty else None
        for model, penalty in penalties.items()
    }


def why_untrainable(point: Point, margins: BatchMargins, snapshots: float) -> str | None:
    """Why a point's penalty is meaningless on its batches, if it is."""
    margin, batch = margins.get(point.model), min(point.batch_size, snapshots)
    if margin is None or batch >= point.latent_dim + margin:
        return None
    limit = "the training set has" if batch < point.batch_size else "the batch size is"
    return (
        f"{point.model} with latent_dim {point.latent_dim} needs batches of "
        f"{point.latent_dim + margin}, and {limit} {batch}"
    )


def refuse_if_none_can_train(study: Study, reasons: list[str | None]) -> None:
    if reasons and all(reasons):
        raise InputError(
            f"no point can be trained: {reasons[0]}. Raise the batch size or lower latent_dim.",
            ("training", "batch_size") if study.training.batch_size else ("search", "latent_dim"),
        )


def check_stated_batch(study: Study) -> None:
    """What can be refused before the data is read, which may take long."""
    search, batch = study.search, study.training.batch_size
    if not batch:
        return
    stated = [(model, search.latent_dim, batch) for model in search.model if model in search.models]
    stated += [
        (start.model, start.latent_dim or search.latent_dim, start.batch_size or batch)
        for start in search.start or ()
    ]
    points = [
        Point(model, {"latent_dim": bounds_of(sizes)[0], "batch_size": bounds_of(batches)[1]})
        for model, sizes, batches in stated
    ]
    margins = batch_margins(search.models)
    refuse_if_none_can_train(study, [why_untrainable(p, margins, math.inf) for p in points])
