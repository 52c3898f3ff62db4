"""Keeps a study's progress.json up to date, with an estimate of the time left."""

import time
from typing import TYPE_CHECKING

from studyrunner.core import files
from studyrunner.execution.pace import Pace
from studyrunner.store.folder import StudyFolder
from studyrunner.store.progress import Progress, RunProgress, State

if TYPE_CHECKING:
    from studyrunner.execution.worker import Report
    from studyrunner.search.ledger import Ledger
    from studyrunner.search.run import Run
    from studyrunner.search.workload import Work

_EVERY = 0.5  # seconds


class ProgressTracker:
    def __init__(self, folder: StudyFolder) -> None:
        self.progress = Progress()
        self._folder, self._written = folder, 0.0
        self._began = time.monotonic() - folder.read_progress().elapsed
        self._epochs: dict[str, float] = {}  # of the running runs that have reported
        self._pace = Pace()

    @property
    def elapsed(self) -> float:
        """Seconds, over all launches."""
        return time.monotonic() - self._began

    def note(self, text: str) -> None:
        self.progress.notes.append(text)

    def advance(self, run: "Run", report: "Report") -> None:
        """A run's first slice is no measure of its pace: libraries load and kernels are chosen."""
        if self._epochs.get(run.id, 0) > 0 or report.result:
            self._pace.trained(run.point, report.trained, report.training_seconds)
        if report.result:
            self._pace.scored(run.point, report.scoring_seconds)
        self._epochs[run.id] = report.epoch
        self.progress.trained += report.trained

    def forget(self, run_id: str) -> None:
        self._epochs.pop(run_id, None)

    def count(self, ledger: "Ledger") -> None:
        progress = self.progress
        waiting = ledger.work_left()
        progress.statuses = dict(ledger.statuses())
        progress.running = [
            RunProgress(run.id, self._epochs.get(run.id, 0), run.spec.epochs)
            for run in ledger.running.values()
        ]
        progress.done = sum(progress.statuses.values())
        progress.total = progress.done + len(progress.running) + round(sum(w.most for w in waiting))
        progress.at_most = ledger.may_halve
        running = list(ledger.running.values())
        if progress.slots and running and all(self._pace.knows(run.point) for run in running):
            progress.seconds_left = self._seconds_left(running, waiting)

    def _seconds_left(self, running: "list[Run]", waiting: "list[Work]") -> float:
        """The work shared among the slots, or the longest single run if that takes more."""
        seconds = self._pace.seconds
        at_work = [seconds(r.point, r.spec.epochs - self._epochs.get(r.id, 0)) for r in running]
        each = [seconds(work.point, work.point.epochs) for work in waiting]
        total = sum(at_work) + sum(
            work.likely * own for work, own in zip(waiting, each, strict=True)
        )
        certain = (own for work, own in zip(waiting, each, strict=True) if work.likely >= 1)
        return max(total / self.progress.slots, *at_work, *certain)

    @property
    def due(self) -> bool:
        return time.monotonic() - self._written > _EVERY

    def write(self, state: State, error: str | None = None) -> None:
        progress = self.progress
        progress.state, progress.error = state, error
        progress.elapsed, progress.updated = self.elapsed, time.time()
        if state != State.RUNNING:
            progress.running = []
        self._written = time.monotonic()
        files.write_json(self._folder.progress, progress.plain(), durable=False)
