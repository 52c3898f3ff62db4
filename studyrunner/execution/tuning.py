"""Connects the study's ledger to Ray Tune: one searcher, one trial scheduler, and callbacks."""

import contextlib
import errno
import os
import re
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import ray
from ray import tune
from ray.exceptions import RayActorError, RayTaskError
from ray.tune.experiment import Trial
from ray.tune.progress_reporter import TrialProgressCallback
from ray.tune.schedulers import FIFOScheduler
from ray.tune.search import Searcher

from studyrunner.core.errors import InputError
from studyrunner.execution import environment, resources
from studyrunner.execution.progress import Progress
from studyrunner.execution.room import Room
from studyrunner.execution.worker import Order, Report, Worker
from studyrunner.search.ledger import Ledger
from studyrunner.search.run import Run
from studyrunner.settings.cluster import Cluster

_CHECKPOINT_WAIT = 60  # seconds for the runs to save themselves when the study stops
_NODE_WAIT = 300  # seconds without any node that fits, unless the cluster file says otherwise
_TABLE_SHARE = 0.05  # of the driver's time, at most, for rewriting the table


class _Ended(BaseException):
    """Leaves Tune's loop at once; its own ending would summarise every trial again."""


@contextlib.contextmanager
def _own_errors() -> Iterator[None]:
    """Carries an error of ours past Tune, which would take it for a trial's."""
    try:
        yield
    except Exception as error:
        raise _Ended from error


@dataclass
class Tuning:
    ledger: Ledger
    progress: Progress
    cluster: Cluster
    request: resources.Resources
    order: Callable[[Run, resources.Resources], Order]
    stop: threading.Event
    budget: float | None
    watch_nodes: Callable[[], None] = lambda: None
    _slots: int = 0
    _last_slot: float = field(default_factory=time.monotonic)
    _table_due: float | None = None
    _table_rest: float = 0
    _trials: dict[str, Trial] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._room = Room(self.request, self.cluster, self.progress.note)

    def run(self, worker: type[Worker] = Worker) -> str:
        """Returns why it ended: `done`, `interrupted` or `out of time`."""
        self._refresh()
        try:
            tune.run(
                worker,
                name="study",
                search_alg=_Searcher(self),
                scheduler=_Scheduler(self),
                callbacks=[_Heartbeat(self), _Silent()],
                num_samples=-1,
                reuse_actors=True,
                trial_name_creator=lambda trial: trial.config["order"].run.id,
                trial_dirname_creator=lambda trial: trial.trial_id,
                storage_path=str(Path(os.environ[environment.HOME]) / "tune"),
                raise_on_failed_trial=False,
                verbose=0,
            )
        except _Ended as ended:
            if ended.__cause__:
                raise ended.__cause__ from None
            return str(ended)
        finally:
            self.progress.count(self.ledger)
            self.ledger.table.write()
        return "done"

    def suggest(self) -> dict[str, Order] | str | None:
        if not self._room.takes_another(self._slots):
            return None
        run = self.ledger.next_run()
        if run is None:
            return Searcher.FINISHED if self.ledger.done else None
        return {"order": self.order(run, self._room.admit(run))}

    def reported(self, trial: Trial, report: Report) -> bool:
        """Whether the run goes on."""
        run: Run = trial.config["order"].run
        if report.full_disk:
            raise OSError(errno.ENOSPC, report.full_disk)
        self._trials[run.id] = trial
        self.progress.advance(run.id, report.epoch, report.pace)
        if report.rung and (reason := self.ledger.reason_to_stop(run, report.epoch, report.rung)):
            actor: Any = trial.temporary_state.ray_actor
            actor.stop_early.remote(reason)  # arrives before Tune's next call
        if report.result is None:
            return True
        self.progress.scored(report.scoring)
        self.ledger.record(report.result)
        self._ended(run)
        return False

    def failed(self, trial: Trial) -> None:
        run = trial.config["order"].run
        trace = (
            re.sub(r"\x1b\[\d+m", "", Path(trial.error_file).read_text())
            if trial.error_file
            else ""
        )
        print(f"{run.id} failed:\n{trace}", flush=True)
        raised = re.findall(r"^[\w.]*(?:Error|Exception)\b.*", trace, re.MULTILINE)
        cause = raised[-1][:300] if raised else "its worker process died, or its node was lost"
        eased = False
        if re.search(r"CardFullError|CUDA out of memory", trace):
            eased = self._room.card_was_full(run)
        elif "low on memory" in trace or (not raised and self._room.kernel_killed()):
            cause, eased = "the node ran out of memory", self._room.node_was_full(run)
        elif re.search(r"MemoryError|allocate memory", cause):
            eased = self._room.node_was_full(run)
        if self.ledger.fail(run, cause, own_fault=not eased):
            self._room.given_up(run)
        self._ended(run)
        self._slots = resources.slots(self._room.request)

    def _ended(self, run: Run) -> None:
        self._room.release(run)
        self._trials.pop(run.id, None)
        self.progress.epochs.pop(run.id, None)
        self._table_due = self._table_due or self._table_rest

    def beat(self) -> None:
        """Between Tune's steps. Slow work waits here until a free slot has its next run."""
        if self.ledger.done:
            raise _Ended("done")
        if self.stop.is_set() or (self.budget and self.progress.elapsed > self.budget):
            actors: list[Any] = [trial.temporary_state.ray_actor for trial in self._trials.values()]
            saving: list[Any] = [actor.checkpoint_now.remote() for actor in actors if actor]
            with contextlib.suppress(ray.exceptions.RayError):
                ray.wait(saving, num_returns=len(saving), timeout=_CHECKPOINT_WAIT)
            raise _Ended("interrupted" if self.stop.is_set() else "out of time")
        if self.progress.due:
            self._refresh()
            if self._table_due is not None and (began := time.monotonic()) >= self._table_due:
                self.ledger.table.write()
                self._table_due = None
                self._table_rest = began + (time.monotonic() - began) / _TABLE_SHARE

    def _refresh(self) -> None:
        self.watch_nodes()
        self._room.watch_new_nodes()
        self._slots = resources.slots(self._room.request)
        if self._slots:
            self._last_slot = time.monotonic()
        elif time.monotonic() - self._last_slot > (self.cluster.wait or _NODE_WAIT):
            raise InputError(f"no node with {resources.describe(self._room.request)} is left.")
        self.progress.values["slots"] = min(self._slots, self.cluster.max_runs or self._slots)
        self.progress.values["per_run"] = resources.describe(self._room.request)
        self.progress.count(self.ledger)
        self.progress.write(state="running")


class _Searcher(Searcher):
    def __init__(self, tuning: Tuning) -> None:
        super().__init__()
        self._tuning = tuning

    def suggest(self, trial_id: str) -> Any:
        with _own_errors():
            return self._tuning.suggest()

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        pass

    def save(self, checkpoint_path: str) -> None:
        Path(checkpoint_path).touch()


class _Scheduler(FIFOScheduler):
    def __init__(self, tuning: Tuning) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._tuning = tuning

    def on_trial_add(self, tune_controller: Any, trial: Trial) -> None:
        """Tune ends the whole study on an error of Ray's that is neither a task's nor an actor's.

        A worker killed by Ray's memory monitor gives one: pass it on as the actor's death.
        """
        manager = tune_controller._tune_controller._actor_manager

        def task_failed(tracked_actor_task: Any, exception: Exception) -> None:
            if not isinstance(exception, RayActorError | RayTaskError):
                exception = RayActorError(error_msg=str(exception))
            type(manager)._actor_task_failed(manager, tracked_actor_task, exception)

        manager._actor_task_failed = task_failed

    def on_trial_result(self, tune_controller: Any, trial: Trial, result: dict[str, Any]) -> str:
        with _own_errors():
            return self.CONTINUE if self._tuning.reported(trial, result["report"]) else self.STOP

    def on_trial_error(self, tune_controller: Any, trial: Trial) -> None:
        with _own_errors():
            self._tuning.failed(trial)

    def choose_trial_to_run(self, tune_controller: Any) -> None:
        """Tune starts pending trials unasked. It would keep ended ones for ever: drop them."""
        own = tune_controller._tune_controller  # it is handed over in a wrapper
        if ended := own._stopped_trials | own._failed_trials:
            own._trials[:] = [trial for trial in own._trials if trial not in ended]
            for trials in (own._stopped_trials, own._failed_trials, own._trials_to_cache):
                trials -= ended


class _Silent(TrialProgressCallback):
    """Takes the place of Tune's own, which holds on to every trial."""

    def on_trial_result(self, *arguments: Any, **info: Any) -> None:
        pass

    on_trial_error = on_trial_complete = on_trial_result


class _Heartbeat(tune.Callback):
    def __init__(self, tuning: Tuning) -> None:
        self._tuning = tuning

    def on_trial_start(
        self, iteration: int, trials: list[Trial], trial: Trial, **info: Any
    ) -> None:
        """Name the actor's tasks after the run. Its own name is fixed, and it is reused."""
        actor: Any = trial.temporary_state.ray_actor
        vars(actor).pop("train", None)
        actor.train = actor.train.options(name=trial.config["order"].run.id)

    def on_step_end(self, iteration: int, trials: list[Trial], **info: Any) -> None:
        with _own_errors():
            self._tuning.beat()
