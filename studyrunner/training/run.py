"""One run from start or checkpoint to its outcome and its files."""

import json
import time

import safetensors.torch
import torch

from studyrunner.core import files
from studyrunner.core.recipes import RunSpec
from studyrunner.models.trained import weights_file
from studyrunner.store.folder import DETAILS, LATENTS, WEIGHTS
from studyrunner.store.results import Assessment, RunOutcome, Status
from studyrunner.training.device_data import DeviceData
from studyrunner.training.loop import CURVE, DivergedError, Trainer
from studyrunner.training.scoring import score

_CHECKPOINT_VERSION = 2


class UnusableCheckpointError(ValueError):
    pass


class TrainingRun:
    """A trainer, with what a run adds to it: checkpoints, rungs and an outcome."""

    def __init__(self, spec: RunSpec, data: DeviceData, checkpoint: bytes | None = None) -> None:
        self._spec, self._data = spec, data
        self._began, self._started = time.monotonic(), time.time()
        self.trainer = Trainer(spec, data.batches(spec.model), evaluator=data.evaluator)
        self.rungs: list[Assessment] = []  # scores on the way, for successive halving
        self.remarks: list[str] = []  # for the `reason` column
        self.divergence: str | None = None
        if checkpoint is not None:
            self._resume(checkpoint)

    def _resume(self, checkpoint: bytes) -> None:
        try:
            state = safetensors.torch.load(checkpoint)
            notes = json.loads(state["notes"].numpy().tobytes())
            self.trainer.load_state(state)
        except (safetensors.SafetensorError, KeyError, ValueError) as error:
            raise UnusableCheckpointError("is damaged") from error
        # Version 1 turned the latents when pruning began, which no column would show.
        pruning = self._spec.prune_from_epoch
        if "version" not in notes and pruning and self.trainer.epoch >= pruning:
            raise UnusableCheckpointError("may hold aligned latents")
        self._began -= notes["seconds"]
        self.rungs = [Assessment.from_row(rung) for rung in notes["rungs"]]
        self.remarks = notes.get("remarks", [])

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._began

    def checkpoint(self) -> bytes:
        notes = {
            "version": _CHECKPOINT_VERSION,
            "seconds": self.seconds,
            "rungs": [rung.row() for rung in self.rungs],
            "remarks": self.remarks,
        }
        extra = {
            "notes": torch.frombuffer(bytearray(json.dumps(notes), "utf-8"), dtype=torch.uint8)
        }
        return safetensors.torch.save(self.trainer.state() | extra)

    def advance(self, until_epoch: int, seconds: float) -> bool:
        """Whether that epoch has been reached, or never will be."""
        try:
            self.trainer.advance(until_epoch, seconds)
        except DivergedError as error:
            self.divergence = str(error)
        return bool(self.divergence) or self.trainer.epoch >= until_epoch

    def pass_rung(self) -> Assessment:
        """Rough scores on the way, which later runs are compared with."""
        self.rungs.append(score(self.trainer, self._data, rough=True).assessment)
        return self.rungs[-1]

    def outcome(self) -> tuple[RunOutcome, dict[str, bytes]]:
        """How the run would end now, and its files by name."""
        trainer, contents = self.trainer, dict[str, bytes]()
        curve = trainer.curve[: int(trainer.epoch)].numpy()
        details = {f"curve_{name}": values for name, values in zip(CURVE, curve.T, strict=True)}
        found = Assessment(status=Status.DIVERGED, reason=self.divergence)
        if not self.divergence:
            scored = score(trainer, self._data)
            found, details = scored.assessment, details | scored.details
            contents[WEIGHTS] = weights_file(trainer.network, self._spec.model)
            contents[LATENTS] = files.pack({"z": scored.latents})
            contents |= scored.uses
        contents[DETAILS] = files.pack(details)
        remarks = [found.reason, *self.remarks, *trainer.slowdowns]
        outcome = RunOutcome(
            status=found.status,
            reason="; ".join(filter(None, remarks)) or None,
            scores=found.scores,
            rungs=self.rungs,
            epochs=int(trainer.epoch),
            kept_epoch=trainer.kept_epoch,
            seconds=self.seconds,
            started=self._started,
            ended=time.time(),
        )
        return outcome, contents
