"""progress.json: what the driver tells the console and `status`."""

import time
from typing import TYPE_CHECKING, Any

from studyrunner.core import files
from studyrunner.store.folder import StudyFolder

if TYPE_CHECKING:
    from studyrunner.search.ledger import Ledger

_EVERY = 0.5  # seconds


class Progress:
    def __init__(self, folder: StudyFolder) -> None:
        self._folder, self._written = folder, 0.0
        self._began: float = time.monotonic() - folder.optional("progress.json").get("elapsed", 0)
        self.values: dict[str, Any] = {"state": "starting", "notes": [], "trained": 0.0}
        self.epochs: dict[str, float] = {}  # of the runs that have reported
        self._seconds = 0.0  # that the epochs in `trained` took
        self._scoring, self._scored = 0.0, 0  # seconds, and runs

    @property
    def elapsed(self) -> float:
        """Over all launches."""
        return time.monotonic() - self._began

    def note(self, text: str) -> None:
        self.values["notes"].append(text)

    def advance(self, run_id: str, epoch: float, pace: tuple[float, float]) -> None:
        self.epochs[run_id] = epoch
        self.values["trained"] += pace[0]
        self._seconds += pace[1]

    def scored(self, seconds: float) -> None:
        self._scoring += seconds
        self._scored += 1

    def count(self, ledger: "Ledger") -> None:
        runs, epochs = ledger.work_left()
        left = {i: run.spec.epochs - self.epochs.get(i, 0) for i, run in ledger.running.items()}
        statuses = ledger.statuses()
        self.values |= {
            "statuses": statuses,
            "done": statuses.total(),
            "total": statuses.total() + len(left) + round(runs),
            "at_most": ledger.may_halve,
            "running": [
                {"run_id": i, "epoch": self.epochs.get(i, 0), "epochs": run.spec.epochs}
                for i, run in ledger.running.items()
            ],
        }
        if self.values["trained"] and self.values.get("slots"):
            pace = self._seconds / self.values["trained"]
            overhead = self._scoring / max(self._scored, 1)
            work = (epochs + sum(left.values())) * pace + (runs + len(left)) * overhead
            longest = max([*left.values(), epochs / max(runs, 1)]) * pace
            self.values["seconds_left"] = max(work / self.values["slots"], longest)

    @property
    def due(self) -> bool:
        return time.monotonic() - self._written > _EVERY

    def write(self, **changes: Any) -> None:
        self.values |= changes | {"elapsed": self.elapsed, "updated": time.time()}
        self._written = time.monotonic()
        files.write_json(self._folder.progress, self.values, durable=False)
