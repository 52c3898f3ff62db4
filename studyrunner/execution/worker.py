"""The Ray Tune trainable: one process that takes run after run."""

import functools
import gc
import importlib
import math
import os
import socket
import sys
import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import ray
from ray import tune

from studyrunner.core.errors import StudyError
from studyrunner.core.files import FULL_DISK
from studyrunner.execution.artifacts import ArtifactStore, local_data
from studyrunner.execution.cards import keep_compiled_kernels
from studyrunner.store.results import Assessment, RunResult, Status

if TYPE_CHECKING:
    from studyrunner.search.run import Run
    from studyrunner.training.device_data import DeviceData
    from studyrunner.training.run import TrainingRun

_FIRST_SLICE, _SLICE = 1.0, 2.0  # seconds of training between reports to the driver
_USUAL_THRESHOLD = 700  # of the garbage collector, which start_hook.py has raised


class CardFullError(RuntimeError):
    """The driver knows this name, and gives the run a larger share of the card."""


@dataclass(frozen=True)
class Order:
    """A run, and what a worker needs to carry it out."""

    run: "Run"
    artifacts: ArtifactStore
    data: Path
    resources: dict[str, float]  # as Ray names them
    checkpoint_every: float
    import_path: list[str]  # the driver's, where a user's own models are

    def __repr__(self) -> str:
        return self.run.id

    def __deepcopy__(self, memo: object) -> "Order":
        return self  # Tune copies a trial's configuration several times


class Worker(tune.Trainable):
    _data: "DeviceData | None" = None
    _training: "TrainingRun | None" = None
    _stop_reason: str | None = None
    _is_introduced = False  # to the driver, for this run
    _is_saved = False  # whether the run's checkpoint has all its training

    @classmethod
    def default_resource_request(cls, config: dict[str, Any]) -> Any:
        return tune.PlacementGroupFactory([config["order"].resources]) if config else None

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self._training = self._stop_reason = None
        self._is_introduced = False
        return True

    def cleanup(self) -> None:
        """Tune ends this worker. If that is in the middle of a run, another takes it up."""
        self.checkpoint_now()

    @property
    def _order(self) -> Order:
        order: Order = self.config["order"]
        return order

    def step(self) -> dict[str, Any]:
        if not self._is_introduced:  # before the run can take any memory, and be killed for it
            self._is_introduced = True
            return {"report": Report(worker=ray.get_runtime_context().current_actor)}
        try:
            return {"report": self._step_or_drop_run()}
        except OSError as error:
            if error.errno not in FULL_DISK:
                raise
            return {"report": Report(full_disk=str(error))}
        except RuntimeError as error:
            from studyrunner.training.card import is_out_of_memory

            if "GPU" not in self._order.resources or not is_out_of_memory(error):
                raise
            share, cause = self._order.resources["GPU"], str(error).splitlines()[0]
            raise CardFullError(f"out of memory with {share:g} of a GPU ({cause})") from None

    def _step_or_drop_run(self) -> "Report":
        try:
            return self._step()
        except BaseException:
            self._training = None  # left in the middle of a batch, it must not be checkpointed
            raise

    def _step(self) -> "Report":
        run, artifacts = self._order.run, self._order.artifacts
        first = self._training is None
        training = self._training = self._training or self._start()
        rung = next(iter(run.rungs[len(training.rungs) :]), None)
        if rung and rung < training.trainer.epoch:  # checkpointed before halving was switched on
            rung = None
        self._is_saved = False
        before, began = training.trainer.epoch, time.monotonic()
        seconds = _FIRST_SLICE if first else _SLICE
        reached = self._stop_reason or training.advance(rung or run.spec.epochs, seconds)
        epoch = training.trainer.epoch
        report = Report(epoch, trained=epoch - before, training_seconds=time.monotonic() - began)
        if not reached:
            if time.monotonic() - self._saved > self._order.checkpoint_every:
                self.checkpoint_now()
            return report
        if rung and not (self._stop_reason or training.divergence):
            return replace(report, rung=training.pass_rung())
        outcome, contents = training.outcome()
        outcome = replace(outcome, device=self._device, node=_node_name())
        if self._stop_reason:
            outcome = replace(outcome, status=Status.STOPPED, reason=self._stop_reason)
        result = run.result(outcome)
        artifacts.save_run(run.id, contents, result)
        self._training = None
        scoring_seconds = time.monotonic() - began - report.training_seconds
        return replace(report, result=result, scoring_seconds=scoring_seconds)

    def ping(self) -> None:
        """The driver calls it under a run's name, and to learn what a dead worker died of."""

    def stop_early(self, reason: str) -> None:
        """The next step scores the run as it stands."""
        self._stop_reason = reason

    def _start(self) -> "TrainingRun":
        _import_training()
        from studyrunner.training.run import TrainingRun, UnusableCheckpointError

        run = self._order.run
        data = self._data = self._data or self._set_up()
        self._saved = time.monotonic()
        try:
            return TrainingRun(run.spec, data, self._order.artifacts.load_checkpoint(run.id))
        except UnusableCheckpointError as error:
            remark = f"trained again from the start, as checkpoints/{run.id}.safetensors {error}"
        training = TrainingRun(run.spec, data)
        training.remarks.append(remark)
        return training

    def _set_up(self) -> "DeviceData":
        import torch

        from studyrunner.training.device_check import card_problem
        from studyrunner.training.device_data import DeviceData
        from studyrunner.training.process import claim_card, tune_process

        order, device, self._device = self._order, torch.device("cpu"), "cpu"
        sys.path += [path for path in order.import_path if path not in sys.path]
        tune_process(math.ceil(order.resources["CPU"]))
        if share := order.resources.get("GPU"):
            keep_compiled_kernels()
            if problem := card_problem():  # its node may have joined after the launch's own check
                raise StudyError(problem)
            device, self._device = claim_card(share), torch.cuda.get_device_name()
        return DeviceData(local_data(order.artifacts, order.data), device)

    def checkpoint_now(self) -> bool:
        """False if the bound on checkpoints leaves some of the run's training unsaved."""
        if self._training is None or self._stop_reason:
            return True
        if not self._is_saved:
            run, artifacts = self._order.run, self._order.artifacts
            self._is_saved = artifacts.save_checkpoint(run.id, self._training.checkpoint())
            self._saved = time.monotonic()
        return self._is_saved


@dataclass(frozen=True)
class Report:
    epoch: float = 0
    trained: float = 0  # epochs since the last report
    training_seconds: float = 0  # that they took
    rung: Assessment | None = None  # scores, when one is reached
    result: RunResult | None = None  # at the end
    scoring_seconds: float = 0
    worker: Any = None  # Ray's handle of it, in a run's first report
    full_disk: str | None = None


@functools.cache
def _import_training() -> None:
    """Without the collector, which would take a quarter of the time, and find nothing later."""
    gc.disable()
    importlib.import_module("studyrunner.training.run")
    gc.freeze()
    gc.set_threshold(_USUAL_THRESHOLD)  # an ended run's tensors must not wait for it
    gc.enable()


def _node_name() -> str:
    address = ray.util.get_node_ip_address()
    name = os.environ.get("SLURMD_NODENAME") or socket.gethostname()
    return (
        name if address == "127.0.0.1" or "SLURMD_NODENAME" in os.environ else f"{name} ({address})"
    )
