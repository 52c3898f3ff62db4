"""Shrinks any study to a few minutes of CPU time."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from studyrunner.core.families import family_of
from studyrunner.data.description import TRAINING, UNUSED, Description
from studyrunner.data.formats.arrays import Array
from studyrunner.data.origin import source_of
from studyrunner.search.space import Space, network_for
from studyrunner.settings.study import TRAINING_KEYS, Study
from studyrunner.store.points import Point

POINTS, SNAPSHOTS = 10, 1152
_WORK = 1.4e12  # multiplications of one forward pass, summed over the study: about 2 CPU minutes
_OVERHEAD = 2e6  # what handling one snapshot costs besides, in the same unit
_AIMED_EPOCHS = 8


def _changed(study: Study, **sections: dict[str, Any]) -> Study:
    values = study.plain()
    return Study.model_validate(
        values | {name: values[name] | new for name, new in sections.items()}
    )


def with_less_data(study: Study, arrays: Mapping[str, Array] | None) -> Study:
    data = study.data
    source = source_of(data, arrays)
    shape = (len(source.fields), *source.geometry.shape)
    cost = network_for(study, shape, grid=source.geometry.is_grid).multiplications(10)
    limit = int(
        min(max(_WORK / (cost * POINTS * _AIMED_EPOCHS), 256), SNAPSHOTS, data.limit or math.inf)
    )
    if source.count <= limit * 1.25:
        return study
    return _changed(study, data={"limit": limit})


def _spread(points: list[Point], count: int) -> list[Point]:
    """Evenly through each model's points; what a model cannot use goes to the others."""
    models = dict.fromkeys(point.model for point in points)
    groups = sorted(([p for p in points if p.model == model] for model in models), key=len)
    chosen: list[Point] = []
    for done, own in enumerate(groups):
        share = min(len(own), max(1, (count - len(chosen)) // (len(groups) - done)))
        chosen += [own[round(place)] for place in np.linspace(0, len(own) - 1, share)]
    return chosen


def with_less_work(space: Space, description: Description) -> tuple[Study, list[str]]:
    """The smaller study, and what was shrunk."""
    study = space.study
    planned, search = space.planned(), dict[str, Any](seeds=1)
    count = min(planned, POINTS)
    fixed = space.starts + (space.listed() or [] if study.search.sampler == "grid" else [])
    starts = _spread(fixed, POINTS)
    if study.search.sampler != "grid" or planned > POINTS:
        count = len(starts) if study.search.sampler == "grid" else count
        sampler = "random" if study.search.sampler == "grid" else study.search.sampler
        search |= {"sampler": sampler, "points": count}
    else:
        starts = space.starts

    largest = space.largest()
    epochs: int = min(point.epochs for point in largest)
    cost = space.network.multiplications(max(point.latent_dim for point in largest)) + _OVERHEAD
    affordable = _WORK / (cost * len(description.indices(TRAINING)) * count)
    most = min(family_of(model).quick_epochs for model in study.search.models)
    fewer = int(max(1, min(epochs, most, affordable)))

    def rescaled(epoch: int) -> int:
        return math.ceil(epoch * fewer / epochs)

    def shortened(settings: dict[str, Any]) -> dict[str, Any]:
        warmup = settings.get("warmup_epochs")
        if isinstance(warmup, dict):
            warmup = warmup | {end: rescaled(warmup[end]) for end in ("low", "high")}
        elif warmup:
            warmup = [rescaled(w) for w in warmup] if isinstance(warmup, list) else rescaled(warmup)
        return settings | {"warmup_epochs": warmup}

    training: dict[str, Any] = {"epochs": fewer, "recipe": "fast"}
    if study.training.prune_from_epoch:
        training["prune_from_epoch"] = rescaled(study.training.prune_from_epoch)
    slow = study.training.recipe != "fast"
    if slow:  # the paper's recipe learns nothing in a few epochs
        training["learning_rate"] = None
    dropped = TRAINING_KEYS if slow else ("epochs",)
    search["start"] = [
        shortened({k: v for k, v in p.plain().items() if k not in dropped}) for p in starts
    ] or None
    search["model"] = {name: shortened(own.plain()) for name, own in study.search.model.items()}
    used = description.role != UNUSED
    known = bool(study.training.epochs or used.all())  # the default follows the data
    changes = {
        f"{count} points instead of {planned}": count < planned,
        f"1 seed instead of {study.search.seeds}": study.search.seeds > 1,
        f"{fewer} epochs instead of {epochs}" if known else f"{fewer} epochs": fewer < epochs,
        f"{used.sum():,} of {len(used):,} snapshots": not used.all(),
        "the fast recipe instead of the paper's": slow,
    }
    return _changed(study, search=search, training=training), [
        c for c, made in changes.items() if made
    ]
