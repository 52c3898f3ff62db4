"""The CPU time that a study will take, from a few timed steps."""

import torch

from studyrunner.commands.planning import Plan
from studyrunner.data.description import TRAINING, VALIDATION
from studyrunner.training.device_data import DeviceData
from studyrunner.training.probe import seconds_per_epoch
from studyrunner.training.process import tune_process

_SCORING = 0.2  # epochs that one pass of the decoder over the training set would take


def core_seconds(plan: Plan) -> float:
    """With every run trained in full, at the largest size of each kind of model."""
    threads = torch.get_num_threads()
    tune_process(1)
    try:
        data, roles = (
            DeviceData(plan.snapshots, torch.device("cpu")),
            plan.snapshots.description.role,
        )
        kinds = {spec.model.family.code: spec for spec in plan.largest}
        paces = {kind: seconds_per_epoch(spec, data) for kind, spec in kinds.items()}
    finally:
        torch.set_num_threads(threads)
        torch.set_flush_denormal(False)
    share = (roles == VALIDATION).sum() / (roles == TRAINING).sum()
    runs = [
        paces[spec.model.family.code]
        * (spec.epochs + _SCORING * share * (1.5 * spec.model.latent_dim + 50))
        for spec in plan.largest
    ]
    return float(sum(runs) / len(runs) * plan.space.planned() * plan.space.study.search.seeds)
