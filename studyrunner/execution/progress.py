"""Keeps a study's progress.json up to date, with an estimate of the time left."""

import time
from typing import TYPE_CHECKING

from studyrunner.core import files
from studyrunner.store.folder import StudyFolder
from studyrunner.store.progress import Progress, RunProgress, State

if TYPE_CHECKING:
    from studyrunner.search.ledger import Ledger

_EVERY = 0.5  # seconds


class ProgressTracker:
    def __init__(self, folder: StudyFolder) -> None:
        self.progress = Progress()
        self._folder, self._written = folder, 0.0
        self._began = time.monotonic() - folder.read_progress().elapsed
        self._epochs: dict[str, float] = {}  # of the running runs that have reported
        self._training_seconds = self._scoring_seconds = 0.0
        self._scored_runs = 0

    @property
    def elapsed(self) -> float:
        """Seconds, over all launches."""
        return time.monotonic() - self._began

    def note(self, text: str) -> None:
        self.progress.notes.append(text)

    def advance(self, run_id: str, epoch: float, trained: float, seconds: float) -> None:
        """A run has reached `epoch`, by training `trained` epochs in `seconds`."""
        self._epochs[run_id] = epoch
        self.progress.trained += trained
        self._training_seconds += seconds

    def scored(self, seconds: float) -> None:
        self._scoring_seconds += seconds
        self._scored_runs += 1

    def forget(self, run_id: str) -> None:
        self._epochs.pop(run_id, None)

    def count(self, ledger: "Ledger") -> None:
        progress = self.progress
        waiting_runs, waiting_epochs = ledger.work_left()
        progress.statuses = dict(ledger.statuses())
        progress.running = [
            RunProgress(run.id, self._epochs.get(run.id, 0), run.spec.epochs)
            for run in ledger.running.values()
        ]
        progress.done = sum(progress.statuses.values())
        progress.total = progress.done + len(progress.running) + round(waiting_runs)
        progress.at_most = ledger.may_halve
        if progress.trained and progress.slots:
            progress.seconds_left = self._seconds_left(waiting_runs, waiting_epochs)

    def _seconds_left(self, waiting_runs: float, waiting_epochs: float) -> float:
        """The work shared among the slots, or the longest single run if that takes more."""
        left = [run.epochs - run.epoch for run in self.progress.running]
        per_epoch = self._training_seconds / self.progress.trained
        per_score = self._scoring_seconds / max(self._scored_runs, 1)
        work = (waiting_epochs + sum(left)) * per_epoch + (waiting_runs + len(left)) * per_score
        longest = max([*left, waiting_epochs / max(waiting_runs, 1)]) * per_epoch
        return max(work / self.progress.slots, longest)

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
