"""One run from start or checkpoint to its row and its files."""

import json
import time
from typing import Any

import safetensors.torch
import torch

from studyrunner.core import files
from studyrunner.core.recipes import RunSpec
from studyrunner.store.folder import DETAILS
from studyrunner.training.device_data import DeviceData
from studyrunner.training.loop import CURVE, DivergedError, Trainer
from studyrunner.training.scoring import Outcome, score

_CHECKPOINT_VERSION = 2


class UnusableCheckpointError(ValueError):
    pass


class Training:
    def __init__(self, spec: RunSpec, data: DeviceData, checkpoint: bytes | None = None) -> None:
        self._spec, self._snapshots = spec, data.snapshots
        self._began, self._started = time.monotonic(), time.time()
        self.trainer = Trainer(spec, data.batches(spec.model))
        self.rungs: list[dict[str, Any]] = []  # scores on the way, for successive halving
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
        self.rungs, self.remarks = notes["rungs"], notes.get("remarks", [])

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._began

    def checkpoint(self) -> bytes:
        notes = {
            "version": _CHECKPOINT_VERSION,
            "seconds": self.seconds,
            "rungs": self.rungs,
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
        trainer = self.trainer
        row, contents = score(
            trainer.network,
            trainer.evaluator,
            self._spec.model,
            self._snapshots,
            details,
            rough=rough,
        )
        row["kept_epoch"] = trainer.kept_epoch
        remarks = [row["reason"], *self.remarks, *trainer.slowdowns]
        row["reason"] = "; ".join(filter(None, remarks)) or None
        return row, contents
