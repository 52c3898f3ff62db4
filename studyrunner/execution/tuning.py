"""Runs a study's ledger on Ray Tune, in as many experiments as it takes.

Tune keeps every trial of an experiment, so a long study starts a new one now and then. So does a
study whose experiment Tune gave up. Either way, the runs at work go on from their checkpoints.
"""

import errno
import gc
import re
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import ray
from ray.exceptions import RayError

from studyrunner.core.errors import InputError
from studyrunner.execution import resources
from studyrunner.execution.experiment import WorkerLostError, run_experiment
from studyrunner.execution.progress import ProgressTracker
from studyrunner.execution.room import Room
from studyrunner.execution.worker import Order, Report, Worker
from studyrunner.search.ledger import Ledger
from studyrunner.search.run import Run
from studyrunner.settings.cluster import Cluster
from studyrunner.store.progress import State

_CHECKPOINT_WAIT = 60  # seconds for the runs to save themselves
_ANSWER_WAIT = 10  # seconds for Ray to tell how a worker ended
_NODE_WAIT = 300  # seconds without any node that fits, unless the cluster file says otherwise
_TABLE_SHARE = 0.05  # of the driver's time, at most, for rewriting the table
# An experiment's length. Each new one starts the workers again, which takes a few seconds.
_RUNS_PER_EXPERIMENT, _RUNS_PER_SLOT = 1000, 100


class _Ended(Exception):
    def __init__(self, state: State) -> None:
        self.state = state


@dataclass
class Tuning:
    ledger: Ledger
    tracker: ProgressTracker
    cluster: Cluster
    request: resources.Resources
    order: Callable[[Run, resources.Resources], Order]
    stop: threading.Event
    budget: float | None
    watch_nodes: Callable[[], None] = lambda: None
    runs_per_experiment: int | None = None  # by default, it grows with the slots

    def __post_init__(self) -> None:
        self._room = Room(self.request, self.cluster, self.tracker.note)
        self._slots, self._last_slot = 0, time.monotonic()
        self._table_is_stale, self._table_rests_until = False, 0.0
        self._workers: dict[str, Any] = {}  # Ray's handles, by the id of the run at work there
        self._handed_out = 0  # runs, in this experiment
        self._is_full = False  # whether a slot is waiting for the next experiment
        self._is_draining = False  # whether its runs must end first, for want of checkpoints

    def run(self, worker: type[Worker] = Worker) -> State:
        """Returns why it ended: DONE, INTERRUPTED or OUT_OF_TIME."""
        self._refresh()
        try:
            while not self.ledger.done:
                self._run_experiment(worker)
        except _Ended as ended:
            return ended.state
        finally:
            self.tracker.count(self.ledger)
            self.ledger.table.write()
        return State.DONE

    def _run_experiment(self, worker: type[Worker]) -> None:
        self._handed_out, self._is_full, self._is_draining = 0, False, False
        try:
            run_experiment(self, worker)
        except WorkerLostError as lost:
            for run in self._runs_lost_to(lost.cause):
                self.failed(run, f"{type(lost.cause).__name__}: {lost.cause}")
        for run in reversed(list(self.ledger.running.values())):  # each goes to the queue's front
            self.ledger.fail(run, "its experiment ended", own_fault=False)
            self._ended(run)
        gc.collect()  # Tune's trials refer to each other

    def next_order(self) -> Order | None:
        if not self._room.takes_another(self._slots):
            return None
        most = self.runs_per_experiment or max(_RUNS_PER_EXPERIMENT, _RUNS_PER_SLOT * self._slots)
        if self._is_full or self._handed_out >= most:
            self._is_full = True
            return None
        run = self.ledger.next_run()
        if run is None:
            return None
        self._handed_out += 1
        return self.order(run, self._room.admit(run))

    def reported(self, run: Run, report: Report) -> bool:
        if report.full_disk:
            raise OSError(errno.ENOSPC, report.full_disk)
        if report.worker is not None:
            self._workers[run.id] = report.worker
            report.worker.ping.options(name=run.id).remote()  # names the run in Ray's dashboard
        self.tracker.advance(run, report)
        if report.rung and (reason := self.ledger.reason_to_stop(run, report.epoch, report.rung)):
            self._workers[run.id].stop_early.remote(reason)  # arrives before Tune's next call
        if report.result is None:
            return True
        self.ledger.record(report.result)
        self._ended(run)
        return False

    def failed(self, run: Run, trace: str) -> None:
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

    def goes_on(self) -> bool:
        """Slow work waits for this call, which comes after a free slot has got its next run."""
        if self.ledger.done:
            raise _Ended(State.DONE)
        if self.stop.is_set() or (self.budget and self.tracker.elapsed > self.budget):
            self._checkpoint_runs()
            raise _Ended(State.INTERRUPTED if self.stop.is_set() else State.OUT_OF_TIME)
        if self.tracker.due:
            self._refresh()
            self._write_table()
        if self._is_full and not self._is_draining:
            if self._checkpoint_runs():
                return False
            self._is_draining = True
        return True

    def _ended(self, run: Run) -> None:
        self._room.release(run)
        self._workers.pop(run.id, None)
        self.tracker.forget(run.id)
        self._table_is_stale = True

    def _checkpoint_runs(self) -> bool:
        """Whether every run at work could be saved."""
        saving: list[Any] = [worker.checkpoint_now.remote() for worker in self._workers.values()]
        try:
            ray.wait(saving, num_returns=len(saving), timeout=_CHECKPOINT_WAIT)
            return all(ray.get(saving, timeout=1))
        except RayError:
            return False

    def _runs_lost_to(self, cause: RayError) -> list[Run]:
        """A dead worker answers every call with the error that it died of."""
        running = list(self.ledger.running.values())
        calls = {run_id: worker.ping.remote() for run_id, worker in self._workers.items()}
        ray.wait(list(calls.values()), num_returns=len(calls), timeout=_ANSWER_WAIT)
        lost = [run for run in running if run.id in calls and _raises(calls[run.id], type(cause))]
        # Failing that, it died between two runs. One must bear it, or this could recur for ever.
        between = [run for run in running if run.id not in calls]
        return lost or (between or running)[:1]

    def _write_table(self) -> None:
        if self._table_is_stale and (began := time.monotonic()) >= self._table_rests_until:
            self.ledger.table.write()
            self._table_is_stale = False
            self._table_rests_until = began + (time.monotonic() - began) / _TABLE_SHARE

    def _refresh(self) -> None:
        self.watch_nodes()
        self._room.watch_new_nodes()
        self._slots = resources.slots(self._room.request)
        if self._slots:
            self._last_slot = time.monotonic()
        elif time.monotonic() - self._last_slot > (self.cluster.wait or _NODE_WAIT):
            raise InputError(f"no node with {resources.describe(self._room.request)} is left.")
        self.tracker.progress.slots = min(self._slots, self.cluster.max_runs or self._slots)
        self.tracker.progress.per_run = resources.describe(self._room.request)
        self.tracker.count(self.ledger)
        self.tracker.write(State.RUNNING)


def _raises(call: Any, kind: type[RayError]) -> bool:
    try:
        ray.get(call, timeout=0)
    except RayError as error:
        return isinstance(error, kind)
    return False
