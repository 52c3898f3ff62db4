"""One run from start or checkpoint to its row and its files."""

import json
import time
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from numpy.typing import NDArray

from studyrunner import files
from studyrunner.data.description import VALIDATION
from studyrunner.data.prediction_error import prediction_errors
from studyrunner.data.series import as_series
from studyrunner.data.snapshots import Snapshots
from studyrunner.folder import DETAILS, LATENTS, WEIGHTS
from studyrunner.models.network import Network
from studyrunner.models.prediction import predicted_latents
from studyrunner.models.spec import ModelSpec
from studyrunner.models.trained import Model, decode_steps, weights_file
from studyrunner.training.batches import Batches
from studyrunner.training.evaluation import Evaluator
from studyrunner.training.loop import CURVE, DivergedError, Trainer
from studyrunner.training.recipes import RunSpec

Outcome = tuple[dict[str, Any], dict[str, bytes]]  # columns, and files by name


class DeviceData:
    """A data set on a device, for all the runs of one process."""

    def __init__(self, snapshots: Snapshots, device: torch.device) -> None:
        self.snapshots, self.device = snapshots, device
        self._batches: dict[bool, Batches] = {}

    def batches(self, spec: ModelSpec) -> Batches:
        series = spec.takes_series
        if series not in self._batches:
            samples = as_series(self.snapshots) if series else self.snapshots.samples
            self._batches[series] = Batches(samples, self.device)
        return self._batches[series]


class Training:
    def __init__(self, spec: RunSpec, data: DeviceData, checkpoint: bytes | None = None) -> None:
        self._spec, self._snapshots = spec, data.snapshots
        self._began, self._started = time.monotonic(), time.time()
        self.trainer = Trainer(spec, data.batches(spec.model))
        self.rungs: list[dict[str, Any]] = []  # scores on the way, for successive halving
        self.divergence: str | None = None
        if checkpoint:
            state = safetensors.torch.load(checkpoint)
            notes = json.loads(state["notes"].numpy().tobytes())
            self.trainer.load_state(state)
            self._began -= notes["seconds"]
            self.rungs = notes["rungs"]

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._began

    def checkpoint(self) -> bytes:
        notes = json.dumps({"seconds": self.seconds, "rungs": self.rungs}).encode()
        extra = {"notes": torch.frombuffer(bytearray(notes), dtype=torch.uint8)}
        return safetensors.torch.save(self.trainer.state() | extra)

    def advance(self, until_epoch: int, seconds: float) -> bool:
        """Whether that epoch has been reached, or never will be."""
        try:
            self.trainer.advance(until_epoch, seconds)
        except DivergedError as error:
            self.divergence = str(error)
        return bool(self.divergence) or self.trainer.epoch >= until_epoch

    def pass_rung(self) -> dict[str, Any]:
        """Rough scores on the way, which later runs are compared with."""
        scores, _ = self._evaluate({}, rough=True)
        self.rungs.append(
            {name: None if value != value else value for name, value in scores.items()}
        )
        return self.rungs[-1]

    def outcome(self) -> Outcome:
        """The run's result if it were to end now."""
        curve = self.trainer.curve[: int(self.trainer.epoch)].numpy()
        details = {f"curve_{name}": values for name, values in zip(CURVE, curve.T, strict=True)}
        row: dict[str, Any] = {"status": "diverged", "reason": self.divergence}
        contents: dict[str, bytes] = {}
        if not self.divergence:
            row, contents = self._evaluate(details)
        contents[DETAILS] = files.pack(details)
        row |= {
            "rungs": self.rungs,
            "epochs": int(self.trainer.epoch),
            "seconds": self.seconds,
            "started": self._started,
            "ended": time.time(),
        }
        return row, contents

    def _evaluate(self, details: dict[str, Any], *, rough: bool = False) -> Outcome:
        about, model, network = self._snapshots.description, self._spec.model, self.trainer.network
        found = self.trainer.evaluator.evaluate(
            about, variational=model.model == "beta_vae", rough=rough
        )
        row: dict[str, Any] = {"status": "finished", "reason": None} | found.metrics
        row["kept_epoch"] = self.trainer.kept_epoch
        if refusal := self.trainer.capture_refusal:
            row["reason"] = f"trained with the eager step, as {refusal}"
        if found.collapsed:
            row |= {"status": "collapsed", "reason": "its reconstructions hardly vary"}
        if about.parameter_names:
            errors = _prediction_errors(self._snapshots, VALIDATION, network, model, found.series)
            row["prediction_error"], details["prediction_errors"] = errors
        details |= found.statistics
        return row, {
            WEIGHTS: weights_file(network, model),
            LATENTS: files.pack({"z": found.series}),
        }


def _prediction_errors(
    snapshots: Snapshots, role: int, network: Network, spec: ModelSpec, latents: NDArray[Any]
) -> tuple[float, NDArray[Any]]:
    about = snapshots.description
    return prediction_errors(
        snapshots,
        role,
        lambda at: decode_steps(network, spec, predicted_latents(spec, about, latents, at)),
    )


def held_out_scores(run: Path, snapshots: Snapshots, role: int) -> dict[str, float]:
    """A saved run's errors on one split."""
    about, model = snapshots.description, Model(run, snapshots.description)
    batches = DeviceData(snapshots, torch.device("cpu")).batches(model.spec)
    scores = (
        Evaluator(model.network, batches, model.spec.part_size())
        .errors(batches.samples.indices(role))
        .metrics(about)
    )
    if about.parameter_names:
        errors = _prediction_errors(snapshots, role, model.network, model.spec, model.latents)
        scores["prediction_error"] = errors[0]
    return scores
