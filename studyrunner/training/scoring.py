"""From a trained network to its columns and its files."""

from typing import Any

import torch
from numpy.typing import NDArray

from studyrunner.core import files
from studyrunner.core.model_spec import ModelSpec
from studyrunner.data.description import VALIDATION
from studyrunner.data.prediction_error import PredictionErrors, prediction_errors
from studyrunner.data.snapshots import Snapshots
from studyrunner.models.network import Network
from studyrunner.models.prediction import predicted_latents
from studyrunner.models.trained import Model, decode_steps, weights_file
from studyrunner.statistics.columns import correlation_columns
from studyrunner.store.folder import LATENTS, WEIGHTS
from studyrunner.training.device_data import DeviceData
from studyrunner.training.evaluation import Evaluator

Outcome = tuple[dict[str, Any], dict[str, bytes]]  # columns, and files by name


def score(
    network: Network,
    evaluator: Evaluator,
    spec: ModelSpec,
    snapshots: Snapshots,
    details: dict[str, Any],
    *,
    rough: bool = False,
) -> Outcome:
    """Scores on validation data. The arrays behind them are added to `details`."""
    about = snapshots.description
    found = evaluator.evaluate(about, variational=spec.model == "beta_vae", rough=rough)
    row: dict[str, Any] = {"status": "finished", "reason": None} | found.metrics
    if found.collapsed:
        row |= {"status": "collapsed", "reason": "its reconstructions hardly vary"}
    else:
        costs, needed = found.statistics["removal_cost"], row["needed"]
        row |= correlation_columns(
            about, found.series, costs, needed, takes_series=spec.takes_series
        )
    if about.parameter_names:
        errors = _prediction_errors(snapshots, VALIDATION, network, spec, found.series)
        row["prediction_error"] = errors.pooled
        details |= {"prediction_errors": errors.per_simulation, "prediction_shares": errors.shares}
    details |= found.statistics
    return row, {WEIGHTS: weights_file(network, spec), LATENTS: files.pack({"z": found.series})}


def _prediction_errors(
    snapshots: Snapshots, role: int, network: Network, spec: ModelSpec, latents: NDArray[Any]
) -> PredictionErrors:
    about = snapshots.description
    return prediction_errors(
        snapshots,
        role,
        lambda at: decode_steps(network, spec, predicted_latents(spec, about, latents, at)),
    )


def held_out_scores(
    model: Model, snapshots: Snapshots, role: int
) -> tuple[dict[str, float], dict[str, NDArray[Any]]]:
    """A saved run's errors on one split: as columns, and for each sample."""
    about = snapshots.description
    batches = DeviceData(snapshots, torch.device("cpu")).batches(model.spec)
    evaluator = Evaluator(model.network, batches, model.spec.part_size())
    errors = evaluator.errors(batches.samples.indices(role))
    scores = errors.metrics(about)
    arrays: dict[str, NDArray[Any]] = {"sample_nmse": errors.sample_nmse}
    if about.parameter_names:
        predicted = _prediction_errors(snapshots, role, model.network, model.spec, model.latents)
        scores["prediction_error"], arrays["prediction_shares"] = predicted.pooled, predicted.shares
    return scores, arrays
