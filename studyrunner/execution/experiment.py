"""One Ray Tune experiment, through Tune's public interface: a searcher, a scheduler, a callback."""

import contextlib
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Protocol

from ray import tune
from ray.exceptions import RayError
from ray.tune.experiment import Trial
from ray.tune.schedulers import FIFOScheduler
from ray.tune.search import Searcher

from studyrunner.execution import environment
from studyrunner.execution.worker import Order, Report, Worker
from studyrunner.search.run import Run


class Director(Protocol):
    """Decides what an experiment does. Tune places the runs, and reuses their workers."""

    def next_order(self) -> Order | None:
        """A run to start now, if there is one and room for it."""

    def reported(self, run: Run, report: Report) -> bool:
        """Whether the run goes on."""

    def failed(self, run: Run, trace: str) -> None: ...

    def goes_on(self) -> bool:
        """Called between Tune's steps, ten times a second or more."""


class WorkerLostError(Exception):
    """Ray reported a worker's death in a way that Tune takes for the end of the experiment.

    Ray's memory monitor does. Tune has ended the other workers, and does not say whose run it was.
    """

    def __init__(self, cause: RayError) -> None:
        super().__init__(str(cause))
        self.cause = cause


def run_experiment(director: Director, worker: type[Worker]) -> None:
    """Until `goes_on` says no; Tune then ends the workers, which checkpoint their runs.

    Whatever the director raises leaves at once, with the workers as they are.
    """
    try:
        tune.run(
            worker,
            name="study",
            search_alg=_Searcher(director),
            scheduler=_Scheduler(director),
            callbacks=[_Heartbeat(director)],
            num_samples=-1,
            reuse_actors=True,
            trial_name_creator=lambda trial: _run_of(trial).id,
            trial_dirname_creator=lambda trial: trial.trial_id,
            storage_path=str(Path(os.environ[environment.HOME]) / "tune"),
            verbose=0,
        )
    except _Over:
        pass
    except _PastTune as carrier:
        raise carrier.error from None
    except RuntimeError as error:
        if not isinstance(error.__cause__, RayError):
            raise
        raise WorkerLostError(error.__cause__) from error


class _Over(Exception):
    """On an exception Tune ends its workers, and skips the summary of every trial."""


class _PastTune(BaseException):
    """Carries an exception of the director's, which Tune would take for a trial's."""

    def __init__(self, error: Exception) -> None:
        self.error = error


@contextlib.contextmanager
def _past_tune() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise _PastTune(error) from error


def _run_of(trial: Trial) -> Run:
    order: Order = trial.config["order"]
    return order.run


class _Searcher(Searcher):
    def __init__(self, director: Director) -> None:
        super().__init__()
        self._director = director
        self._live: set[str] = set()

    def suggest(self, trial_id: str) -> Any:
        with _past_tune():
            order = self._director.next_order()
        if order:
            self._live.add(trial_id)
            return {"order": order}
        if not self._live:  # Tune would ask again every second, and call nothing else
            raise _Over
        return None

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        self._live.discard(trial_id)

    def save(self, checkpoint_path: str) -> None:
        Path(checkpoint_path).touch()


class _Scheduler(FIFOScheduler):
    def __init__(self, director: Director) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._director = director

    def on_trial_result(self, tune_controller: Any, trial: Trial, result: dict[str, Any]) -> str:
        with _past_tune():
            goes_on = self._director.reported(_run_of(trial), result["report"])
        return self.CONTINUE if goes_on else self.STOP

    def on_trial_error(self, tune_controller: Any, trial: Trial) -> None:
        with _past_tune():
            trace = Path(trial.error_file).read_text() if trial.error_file else ""
            self._director.failed(_run_of(trial), re.sub(r"\x1b\[\d+m", "", trace))

    def choose_trial_to_run(self, tune_controller: Any) -> None:
        """Tune starts pending trials unasked; the default would search all trials at every step."""


class _Heartbeat(tune.Callback):
    def __init__(self, director: Director) -> None:
        self._director = director

    def on_step_end(self, iteration: int, trials: list[Trial], **info: Any) -> None:
        with _past_tune():
            goes_on = self._director.goes_on()
        if not goes_on:
            raise _Over
