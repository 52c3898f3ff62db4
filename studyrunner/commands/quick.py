"""Shrinks any study to a few minutes of CPU time."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from studyrunner.core.architecture import MODAL
from studyrunner.core.families import family_of
from studyrunner.core.recipes import batch_count
from studyrunner.data.description import TRAINING, UNUSED, Description
from studyrunner.data.formats.arrays import Array
from studyrunner.data.origin import source_of
from studyrunner.search.networks import layers_for, needs_basis
from studyrunner.search.space import Space
from studyrunner.settings.study import TRAINING_KEYS, Study
from studyrunner.store.points import Point

POINTS, SNAPSHOTS = 10, 1152
_MODAL_VALUES = 200_000_000  # of the snapshots, whose POD then takes some seconds
_MODAL_STEPS, _MODAL_START_STEPS = 900, 400  # of a run, and of one at a starting point
_GUIDED_POINTS = 5  # for the ordered model, and the sizes around its bend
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
    if needs_basis(study):
        affordable = min(_MODAL_VALUES / math.prod(shape), 10 * SNAPSHOTS)
    else:
        plans = (layers_for(each, shape, grid=source.geometry.is_grid) for each in study.networks)
        cost = max(plan.multiplications(10) for plan in plans)
        affordable = min(_WORK / (cost * POINTS * _AIMED_EPOCHS), SNAPSHOTS)
    limit = int(min(max(affordable, 256), data.limit or math.inf))
    if source.count <= limit * 1.25 or study.forecast:  # which needs snapshots in a row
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


def _simplified(space: Space) -> tuple[Space, list[str]]:
    """With the fast recipe only, and the modal network only if it is among the networks."""
    values, changes = space.study.plain(), []
    starts = values["search"].get("start", [])
    if any(point.settings["recipe"] != "fast" for point in space.largest()):
        changes.append("the fast recipe instead of the paper's")  # which learns nothing so soon
        values["training"] |= {"recipe": "fast", "learning_rate": None}
        starts[:] = [{k: v for k, v in own.items() if k not in TRAINING_KEYS} for own in starts]
    if needs_basis(space.study) and (others := [n for n in space.networks if n != MODAL]):
        changes.append(f"the modal network instead of {' and '.join(others)}")
        values["network"] = MODAL
        starts[:] = [{k: v for k, v in own.items() if k != "network"} for own in starts]
    return space.changed(Study.model_validate(values)), changes


def _fewer_points(space: Space) -> tuple[dict[str, Any], list[Point]]:
    """The changes to `search`, and its starting points."""
    search, planned = space.study.search, space.planned()
    if search.sampler == "grid" and planned <= POINTS:
        return {"points": planned}, space.starts
    if search.sampler == "grid":
        starts = _spread(space.starts + (space.listed() or []), POINTS)
        return {"sampler": "random", "points": len(starts)}, starts
    starts = _spread(space.starts, POINTS)
    guided = any(family_of(model).nested for model in space.models)
    most = max(POINTS, len(starts) + _GUIDED_POINTS) if guided else POINTS
    return {"points": min(planned, most)}, starts


def _epochs(space: Space, description: Description, point: Point, count: int, steps: int) -> int:
    """What each of so many runs can afford. `steps` is for the modal network."""
    samples, spec = len(description.indices(TRAINING)), space.run_spec(point, 0)
    if spec.model.basis:
        affordable = steps / batch_count(samples, point.batch_size)
    else:
        cost = spec.model.architecture.multiplications(point.latent_dim) if point.network else 0
        affordable = _WORK / ((cost + _OVERHEAD) * samples * count)
        affordable = min(affordable, spec.model.family.quick_epochs)
    return int(max(1, min(point.epochs, affordable)))


def _shortened(settings: dict[str, Any], share: float) -> dict[str, Any]:
    warmup = settings.get("warmup_epochs")
    if isinstance(warmup, dict):
        warmup = warmup | {end: math.ceil(warmup[end] * share) for end in ("low", "high")}
    elif isinstance(warmup, list):
        warmup = [math.ceil(epochs * share) for epochs in warmup]
    elif warmup:
        warmup = math.ceil(warmup * share)
    return settings | {"warmup_epochs": warmup}


def with_less_work(whole: Space, description: Description) -> tuple[Space, list[str]]:
    """The smaller study's space, and what was shrunk."""
    if not whole.largest():
        return whole, []
    space, simplified = _simplified(whole)
    search, starts = _fewer_points(space)
    study, count = space.study, search["points"]
    alike = [p for p in whole.largest_searched() if not p.network or p.network in space.networks]
    epochs = min(point.epochs for point in alike or whole.largest())
    largest = space.largest_searched() or starts
    fewer = min(_epochs(space, description, point, count, _MODAL_STEPS) for point in largest)

    def shortened_start(point: Point) -> dict[str, Any]:
        own = min(fewer, _epochs(space, description, point, count, _MODAL_START_STEPS))
        settings = point.plain() | {"epochs": own if point not in space else None}
        settings["network"] = space.networks.setting(point.network) if point.network else None
        return _shortened(settings, (settings["epochs"] or fewer) / epochs)

    training: dict[str, Any] = {"epochs": fewer}
    if study.training.prune_from_epoch:
        training["prune_from_epoch"] = math.ceil(study.training.prune_from_epoch * fewer / epochs)
    search |= {"seeds": 1, "start": list(map(shortened_start, starts)) or None}
    search["model"] = {
        name: _shortened(own.plain(), fewer / epochs) for name, own in study.search.model.items()
    }
    shortest = min((own["epochs"] or fewer for own in search["start"] or ()), default=fewer)
    used, planned = description.role != UNUSED, whole.planned()
    known = bool(study.training.epochs or used.all())  # the default follows the data
    changes = {
        f"{count} points instead of {planned}": count < planned,
        f"1 seed instead of {study.search.seeds}": study.search.seeds > 1,
        f"{fewer} epochs instead of {epochs}" if known else f"{fewer} epochs": fewer < epochs,
        f"{shortest} epochs at the starting points": shortest < fewer,
        f"{used.sum():,} of {len(used):,} snapshots": not used.all(),
    }
    made = [change for change, applies in changes.items() if applies]
    return space.changed(_changed(study, search=search, training=training)), made + simplified
