"""The CPU time that a study will take, from a few timed steps."""

import torch

from studyrunner.commands.planning import Plan
from studyrunner.data.description import TRAINING, VALIDATION
from studyrunner.search.goal import Goal
from studyrunner.search.guide import Guide
from studyrunner.search.workload import undrawn_work
from studyrunner.store.points import Point
from studyrunner.training.device_data import DeviceData
from studyrunner.training.probe import seconds_per_epoch
from studyrunner.training.process import tune_process

_SCORING = 0.2  # epochs that one pass of the decoder over the training set would take
_FORECASTER = 5  # seconds, about, on any data


def core_seconds(plan: Plan) -> float:
    """Each network and recipe is timed at its largest size."""
    space, threads = plan.space, torch.get_num_threads()
    data, roles = DeviceData(plan.snapshots, torch.device("cpu")), plan.snapshots.description.role
    kinds = {point.kind: point for point in space.largest()}
    tune_process(1)
    try:
        paces = {kind: seconds_per_epoch(space.run_spec(p, 0), data) for kind, p in kinds.items()}
    finally:
        torch.set_num_threads(threads)
        torch.set_flush_denormal(False)
    advice = Guide(space, Goal.stated(space.study.plain(), space.objectives)).advice()
    search = space.study.search
    known = [*space.starts, *advice.points]
    halves = search.halving and search.sampler != "grid"
    share = (roles == VALIDATION).sum() / (roles == TRAINING).sum()
    forecasting = _FORECASTER if space.study.forecast else 0

    def run_seconds(point: Point) -> float:
        scoring = _SCORING * share * (1.5 * point.latent_dim + 50)
        return float(paces[point.kind] * (point.epochs + scoring) + forecasting)

    undrawn = undrawn_work(space, known, space.planned(), advice, halves=halves)
    return sum(work.likely * run_seconds(work.point) for work in undrawn)
