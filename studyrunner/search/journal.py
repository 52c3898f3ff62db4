"""The study as optuna-dashboard shows it: a trial for each point, under the point's number."""

import math
import warnings
from pathlib import Path
from typing import Any

import optuna
from optuna.storages import BaseStorage
from optuna.storages.journal import JournalFileBackend, JournalStorage
from optuna.trial import TrialState

from studyrunner.core.metrics import metric_of
from studyrunner.search.coordinates import Coordinates
from studyrunner.search.space import Space
from studyrunner.search.standing import Standing
from studyrunner.store.points import Point
from studyrunner.store.results import Status

# Only a complete trial can be among the best, so only sound, fully trained points are complete.
_STATES = {Status.FINISHED: TrialState.COMPLETE, Status.STOPPED: TrialState.PRUNED}


class Journal:
    def __init__(self, space: Space, storage: BaseStorage) -> None:
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        warnings.filterwarnings("ignore", category=optuna.exceptions.ExperimentalWarning)
        directions = [metric_of(name).direction for name in space.objectives]
        self._space, self._storage = space, storage
        self._coordinates = Coordinates(space, flat=False)
        self._study = optuna.create_study(
            study_name=space.study.name, storage=storage, directions=directions
        )
        self._study.set_metric_names(space.objectives)
        self._id = storage.get_study_id_from_name(self._study.study_name)
        self._trials: list[int] = []  # the storage's ids, by number

    @classmethod
    def anew_at(cls, path: Path, space: Space) -> "Journal":
        """It is written from the folder at each launch, so a torn one needs no repair."""
        path.unlink(missing_ok=True)
        return cls(space, JournalStorage(JournalFileBackend(str(path), _OneWriter())))

    def settle(
        self,
        number: int,
        point: Point,
        standing: Standing,
        *,
        aligned: bool = False,
        counts: bool = True,
    ) -> None:
        """Trials of earlier points that have not settled yet are opened, and show as running."""
        values = [standing.scores[name] for name in self._space.objectives]
        state = _STATES.get(standing.status, TrialState.FAIL)
        if not all(map(math.isfinite, values)):
            state = TrialState.FAIL
        elif state == TrialState.COMPLETE and not counts:
            state = TrialState.PRUNED
        attributes: dict[str, Any] = {"point": number, "status": standing.status.value}
        if aligned:
            attributes["aligned"] = True
        if point in self._space:
            params, kinds = self._coordinates.describe(point)
        else:  # a starting point, or one from before the search space changed
            params, kinds, attributes = {}, {}, attributes | point.plain()
        scores = values if state == TrialState.COMPLETE else None
        while len(self._trials) < number:
            self._trials.append(self._storage.create_new_trial(self._id))
        if number == len(self._trials):  # in one write, as most points are
            trial = optuna.create_trial(
                state=state,
                values=scores,
                params=params,
                distributions=kinds,
                user_attrs=attributes,
            )
            self._trials.append(self._storage.create_new_trial(self._id, trial))
            return
        trial_id = self._trials[number]
        for name, kind in kinds.items():
            self._storage.set_trial_param(trial_id, name, kind.to_internal_repr(params[name]), kind)
        for name, value in attributes.items():
            self._storage.set_trial_user_attr(trial_id, name, value)
        self._storage.set_trial_state_values(trial_id, state, scores)


class _OneWriter(optuna.storages.journal._file.BaseJournalFileLock):
    """The study folder's lock already admits one writer, and leaves no stale file behind."""

    def acquire(self) -> bool:
        return True

    def release(self) -> None:
        pass
