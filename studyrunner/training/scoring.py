"""From a trained network to its scores."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from studyrunner.core.metrics import is_metric
from studyrunner.core.model_spec import ModelSpec
from studyrunner.data.description import VALIDATION
from studyrunner.data.prediction_error import PredictionErrors, prediction_errors
from studyrunner.data.sampling import sampling_of
from studyrunner.data.snapshots import Snapshots
from studyrunner.models.network import Network
from studyrunner.models.trained import Model, decode_steps
from studyrunner.statistics.columns import correlation_columns
from studyrunner.statistics.cuts import cut_details
from studyrunner.store.results import Assessment, Status
from studyrunner.training.device_data import DeviceData
from studyrunner.training.evaluation import Evaluator
from studyrunner.training.loop import Trainer

Arrays = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class Scored:
    assessment: Assessment
    details: Arrays  # behind the scores
    latents: NDArray[np.float32]  # (sample, latent)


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
    if description.parameter_names:
        network = data.on_fields(trainer.network, spec)
        errors = _prediction_errors(snapshots, VALIDATION, network, spec, found.series)
        scores["prediction_error"] = errors.pooled
        details |= {"prediction_errors": errors.per_simulation, "prediction_shares": errors.shares}
    if unlisted := [name for name in scores if not is_metric(name)]:
        raise KeyError(f"{unlisted} would be taken for settings. Add them to the table of metrics.")
    assessment = Assessment(
        status=Status.COLLAPSED if found.collapsed else Status.FINISHED,
        reason="its reconstructions hardly vary" if found.collapsed else None,
        scores=scores,
    )
    return Scored(assessment, details, found.series)


def _prediction_errors(
    snapshots: Snapshots, role: int, network: Network, spec: ModelSpec, latents: NDArray[Any]
) -> PredictionErrors:
    description, sampling = snapshots.description, sampling_of(spec.model)

    def predict(place: NDArray[np.float64]) -> NDArray[np.float32]:
        z = sampling.predicted_latents(description, latents, spec.groups, place)
        return decode_steps(network, spec, z)

    return prediction_errors(snapshots, role, predict)


def held_out_scores(
    model: Model, snapshots: Snapshots, role: int
) -> tuple[dict[str, float], dict[str, NDArray[Any]]]:
    """A saved run's errors on one split: as columns, and for each sample."""
    description = snapshots.description
    batches = DeviceData(snapshots, torch.device("cpu")).field_batches(model.spec)
    evaluator = Evaluator(model.network, batches, model.spec.field_part_size())
    errors = evaluator.errors(batches.samples.indices(role))
    scores = errors.metrics(description)
    arrays: dict[str, NDArray[Any]] = {"sample_nmse": errors.sample_nmse}
    if description.parameter_names:
        predicted = _prediction_errors(snapshots, role, model.network, model.spec, model.latents)
        scores["prediction_error"], arrays["prediction_shares"] = predicted.pooled, predicted.shares
    return scores, arrays
