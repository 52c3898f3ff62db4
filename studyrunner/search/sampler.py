"""Optuna proposes points and learns their scores."""

import math
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import optuna
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)
from optuna.storages.journal import JournalFileBackend, JournalStorage
from optuna.trial import FrozenTrial, TrialState

from studyrunner.files import PARTIAL
from studyrunner.search.dimension import Dimension, Point, identity
from studyrunner.search.space import Space
from studyrunner.table import MAXIMISED

_ERRORS = ("nmse", "mse", "prediction_error")  # compared by ratio, so sampled on a log scale
_ATTEMPTS, _RANDOM_ATTEMPTS = 10, 2000
_FEASIBLE = "all seeds learned"


def _distribution(dimension: Dimension) -> BaseDistribution:
    if dimension.range is None:
        return CategoricalDistribution(dimension.values or ())
    kind: Any = FloatDistribution if dimension.values is None else IntDistribution
    distribution: BaseDistribution = kind(*dimension.bounds, log=dimension.range.log)
    return distribution


def _to_unit(dimension: Dimension, value: Any) -> float:
    if dimension.range:
        return min(max(dimension.range.share(value), 0), 1)
    values = sorted(dimension.values or ())
    return (values.index(value) + 0.5) / len(values)


def _from_unit(dimension: Dimension, share: float) -> Any:
    if dimension.range:
        return dimension.range.at(share)
    values = sorted(dimension.values or ())
    return values[min(int(share * len(values)), len(values) - 1)]


class Coordinates:
    """Points as Optuna parameters.

    With `flat`, each setting is a share of its model's range, under a name that the models have in
    common. The GP sampler needs that: it draws conditional parameters at random.
    """

    def __init__(self, space: Space, *, flat: bool) -> None:
        self._models, self._fitted, self._flat = space.models, space.fitted, flat
        self._names = sorted(
            {n for own in space.models.values() for n, d in own.items() if d.searched}
        )
        self._model = CategoricalDistribution(tuple(space.models))

    def describe(self, point: Point) -> tuple[dict[str, Any], dict[str, BaseDistribution]]:
        own = self._models[point["model"]]
        params, kinds = {"model": point["model"]}, dict[str, BaseDistribution](model=self._model)
        for name in self._names:
            searched = name in own and own[name].searched
            if self._flat:
                params[name] = _to_unit(own[name], point[name]) if searched else 0.5
                kinds[name] = FloatDistribution(0, 1)
            elif searched:
                params[own[name].label] = point[name]
                kinds[own[name].label] = _distribution(own[name])
        return params, kinds

    def draw(self, trial: optuna.Trial) -> Point:
        model = str(trial.suggest_categorical("model", tuple(self._models)))
        shares = {name: trial.suggest_float(name, 0, 1) for name in self._names if self._flat}
        point: Point = {"model": model}
        for name, dimension in self._models[model].items():
            label, (low, high) = dimension.label, dimension.bounds
            if not dimension.searched:
                point[name] = low
            elif self._flat:
                point[name] = _from_unit(dimension, shares[name])
            elif dimension.range is None:
                point[name] = trial.suggest_categorical(label, dimension.values or ())
            else:
                suggest: Callable[..., Any] = (
                    trial.suggest_float if dimension.values is None else trial.suggest_int
                )
                point[name] = suggest(label, low, high, log=dimension.range.log)
        return self._fitted(point)


class Sampler:
    """Holds a study in memory, and mirrors settled points to a journal for optuna-dashboard.

    Both are rebuilt from the study folder at each launch. So a torn journal, or a search space
    that has grown, needs no repair.
    """

    def __init__(self, space: Space, known: int) -> None:
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        warnings.filterwarnings("ignore", category=optuna.exceptions.ExperimentalWarning)
        search = space.study.search
        seed = (search.seed * 100_003 + known) % 2**32  # a resumed study must not draw the same
        samplers: dict[str, Callable[[], optuna.samplers.BaseSampler]] = {
            "tpe": lambda: optuna.samplers.TPESampler(seed=seed),
            "gp": lambda: optuna.samplers.GPSampler(seed=seed),
        }
        random = optuna.samplers.RandomSampler(seed)
        self._space, self._listed = space, space.listed()
        self._learns = search.sampler in samplers
        self._directions: list[Any] = [
            "maximize" if o in MAXIMISED else "minimize" for o in space.objectives
        ]
        sampler = samplers[search.sampler]() if self._learns else random
        self._study = optuna.create_study(directions=self._directions, sampler=sampler)
        self._random = optuna.create_study(sampler=random)
        self._own = Coordinates(space, flat=search.sampler == "gp")
        self._plain = Coordinates(space, flat=False)
        self._open: dict[str, optuna.Trial] = {}
        self._told: list[FrozenTrial] = []
        self._journal: optuna.Study | None = None
        self._grid = iter(self._listed or ())

    def ask(self, tried: set[str]) -> Point | None:
        """A point that is new and can be trained; None if there is none left."""

        def fresh(point: Point) -> bool:
            return identity(point) not in tried and not self._space.objection(point)

        if self._space.study.search.sampler != "grid":
            for _ in range(_ATTEMPTS if self._learns else 0):
                trial = self._study.ask()
                if fresh(point := self._own.draw(trial)):
                    self._open[identity(point)] = trial
                    return point
                self._study.tell(trial, state=TrialState.FAIL)
            for _ in range(_RANDOM_ATTEMPTS if self._listed is None else 100):
                if fresh(point := self._plain.draw(self._random.ask())):
                    return point
        return next(filter(fresh, self._grid), None)

    def tell(
        self, point: Point, number: int, scores: list[float] | None, *, feasible: bool
    ) -> None:
        """`scores` is None if the machine failed, and has NaN for what could not be measured."""
        if point not in self._space:
            return
        trial = self._open.pop(identity(point), None)
        measured = scores is not None and all(map(math.isfinite, scores))
        constraints = {_FEASIBLE: float(not (feasible and measured))}
        if scores is None:
            if trial:
                self._study.tell(trial, state=TrialState.FAIL)
        elif self._learns:
            # TPE ignores failed trials and would return to them, so they violate a constraint.
            values = [
                self._for_sampler(o, s) for o, s in zip(self._space.objectives, scores, strict=True)
            ]
            if trial:
                trial.set_constraint(_FEASIBLE, constraints[_FEASIBLE])
                self._study.tell(trial, values)
            else:
                params, kinds = self._own.describe(point)
                self._study.add_trial(
                    optuna.create_trial(
                        params=params, distributions=kinds, values=values, constraints=constraints
                    )
                )
        params, kinds = self._plain.describe(point)
        record = optuna.create_trial(
            state=TrialState.COMPLETE if measured else TrialState.FAIL,
            values=scores if measured else None,
            params=params,
            distributions=kinds,
            constraints=constraints,
            user_attrs={"point": number},
        )
        if self._journal:
            self._journal.add_trial(record)
        else:
            self._told.append(record)

    @staticmethod
    def _for_sampler(objective: str, score: float) -> float:
        if not math.isfinite(score):
            return 0.0 if objective in (*MAXIMISED, *_ERRORS) else 1.0
        return math.log10(max(score, 1e-300)) if objective in _ERRORS else score

    def keep_journal(self, path: Path) -> None:
        """Write the journal anew with all told so far, and append to it from now on."""
        name, partial = self._space.study.name, path.with_name(f".{path.name}{PARTIAL}")
        partial.unlink(missing_ok=True)
        storage = JournalStorage(JournalFileBackend(str(partial), _OneWriter()))
        study = optuna.create_study(study_name=name, storage=storage, directions=self._directions)
        study.set_metric_names(self._space.objectives)
        study.add_trials(self._told)
        partial.replace(path)
        storage = JournalStorage(JournalFileBackend(str(path), _OneWriter()))
        self._journal = optuna.load_study(study_name=name, storage=storage)


class _OneWriter(optuna.storages.journal._file.BaseJournalFileLock):
    """The study folder's lock already admits one writer, and leaves no stale file behind."""

    def acquire(self) -> bool:
        return True

    def release(self) -> None:
        pass
