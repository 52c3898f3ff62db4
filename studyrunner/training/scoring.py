"""From a trained network to its scores."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray

from studyrunner.core import files
from studyrunner.core.metrics import is_metric
from studyrunner.core.uses import Arrays, Asked, use_file
from studyrunner.data.sampling import sampling_of
from studyrunner.data.snapshots import Snapshots
from studyrunner.models.decoder import Decoder
from studyrunner.models.trained import Model
from studyrunner.statistics.columns import correlation_columns
from studyrunner.statistics.cuts import cut_details
from studyrunner.store.results import Assessment, Status
from studyrunner.training.device_data import DeviceData
from studyrunner.training.evaluation import Evaluator
from studyrunner.training.loop import Trainer
from studyrunner.training.uses import uses_of
from studyrunner.training.uses.use import Subject


@dataclass(frozen=True)
class Scored:
    assessment: Assessment
    details: Arrays  # behind the scores
    latents: NDArray[np.float32]  # (sample, latent)
    uses: dict[str, bytes]  # their files, by name


@torch.no_grad()
def score(trainer: Trainer, data: DeviceData, *, rough: bool = False) -> Scored:
    """Scores the network as it stands, on validation data."""
    snapshots, spec = data.snapshots, trainer.spec.model
    description = snapshots.description
    sampling = sampling_of(spec.model)
    found = trainer.evaluator.evaluate(description, sampling.judged_role, rough=rough)
    scores, details = dict(found.metrics), dict(found.statistics)
    judged = trainer.inputs(sampling.judged_role)
    details |= trainer.objective.latent_statistics(judged, details["deviation"])
    if not found.collapsed:
        costs = details["removal_cost"]
        scores |= correlation_columns(description, sampling, found.series, costs, scores["needed"])
    if spec.family.nested and not rough:
        details |= cut_details(description, found.series, trainer.evaluator.cut_errors())
    contents, remarks = dict[str, bytes](), []
    if found.collapsed:
        remarks.append("its reconstructions hardly vary")
    for use in uses_of(trainer.spec.asked, description):
        subject = Subject(
            description=description,
            spec=spec,
            decoder=Decoder(trainer.network, spec, description),
            latents=found.series,
            snapshots=snapshots,
            on_fields=data.on_fields(trainer.network, spec),
            evaluator=trainer.evaluator,
        )
        own = use.roughly(subject) if rough else use.assess(subject)
        scores, contents[use_file(use.name)] = scores | own.scores, files.pack(own.arrays)
        remarks += filter(None, [own.remark])
    if unlisted := [name for name in scores if not is_metric(name)]:
        raise KeyError(f"{unlisted} would be taken for settings. Add them to the table of metrics.")
    assessment = Assessment(
        status=Status.COLLAPSED if found.collapsed else Status.FINISHED,
        reason="; ".join(remarks) or None,
        scores=scores,
    )
    return Scored(assessment, details, found.series, contents)


def saved_subject(model: Model, snapshots: Snapshots) -> Subject:
    batches = DeviceData(snapshots, torch.device("cpu")).field_batches(model.spec)
    return Subject(
        description=snapshots.description,
        spec=model.spec,
        decoder=model.decoder,
        latents=model.latents,
        snapshots=snapshots,
        on_fields=model.network,
        evaluator=Evaluator(model.network, batches, model.spec.field_part_size()),
    )


def held_out_scores(
    model: Model, snapshots: Snapshots, asked: Asked, role: int
) -> tuple[dict[str, float], Arrays]:
    """A saved model's errors on one split: as columns, and for each sample."""
    subject, description = saved_subject(model, snapshots), snapshots.description
    errors = subject.evaluator.errors(np.flatnonzero(model.sampling.roles(description) == role))
    scores, arrays = errors.metrics(description), {"sample_nmse": errors.sample_nmse}
    for use in uses_of(asked, description):
        found = use.score(subject, model.saved(use.name), role)
        scores, arrays = scores | found.scores, arrays | found.arrays
    return scores, arrays
