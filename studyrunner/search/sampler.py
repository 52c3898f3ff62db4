"""Optuna proposes points and learns their scores."""

import math
import warnings
from collections.abc import Callable

import optuna
from optuna.trial import TrialState

from studyrunner.core.metrics import metric_of
from studyrunner.search.coordinates import Coordinates
from studyrunner.search.goal import Goal
from studyrunner.search.space import Space
from studyrunner.search.standing import Standing
from studyrunner.store.points import Point
from studyrunner.store.results import Status

_ATTEMPTS, _RANDOM_ATTEMPTS = 10, 2000
_FEASIBLE = "all seeds learned"


class Sampler:
    """Holds an Optuna study in memory, rebuilt from the study folder at each launch.

    Unless the study file states objectives, it minimises the goal's cost. TPE minimises the error
    too, since the lowest error decides which points count as accurate.
    """

    def __init__(self, space: Space, goal: Goal, known: int) -> None:
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        warnings.filterwarnings("ignore", category=optuna.exceptions.ExperimentalWarning)
        search = space.study.search
        seed = (search.seed * 100_003 + known) % 2**32  # a resumed study must not draw the same
        samplers: dict[str, Callable[[], optuna.samplers.BaseSampler]] = {
            "tpe": lambda: optuna.samplers.TPESampler(seed=seed),
            "gp": lambda: optuna.samplers.GPSampler(seed=seed),
        }
        random = optuna.samplers.RandomSampler(seed)
        self._space, self._listed, self._goal = space, space.listed(), goal
        self._learns = search.sampler in samplers
        self._sampler = samplers[search.sampler]() if self._learns else random
        self._pursues_goal = not search.objectives and goal.error == "nmse"
        self._objectives = space.objectives
        if self._pursues_goal:  # given the error as well, the GP spends its points on that
            self._objectives = [] if search.sampler == "gp" else ["nmse"]
        self._random = optuna.create_study(sampler=random)
        self._own = Coordinates(space, flat=search.sampler == "gp" or self._pursues_goal)
        self._plain = Coordinates(space, flat=False)
        self._grid = iter(self._listed or ())
        self._told: list[tuple[Point, Standing]] = []
        self._best = {"nmse": math.inf, "mean_nmse": 1.0}  # the scores with the lowest error
        self._study: optuna.Study | None = None  # None while its costs are out of date
        self._open: dict[str, optuna.Trial] = {}

    def ask(self, tried: set[str], size: int | None = None) -> Point | None:
        """A point that is new and can be trained; None if there is none left.

        It has this latent dimension, as long as such points are found.
        """
        fixed = {"latent_dim": size} if size else {}

        def fresh(point: Point) -> bool:
            return point.identity not in tried and not self._space.why_untrainable(point)

        if self._space.study.search.sampler != "grid":
            for _ in range(_ATTEMPTS if self._learns else 0):
                study = self._study = self._study or self._rebuilt()
                trial = study.ask()
                if fresh(point := self._own.draw(trial, **fixed)) and not fixed:
                    self._open[point.identity] = trial
                    return point
                study.tell(trial, state=TrialState.FAIL)  # `tell` adds one with the true size
                if fresh(point):
                    return point
            for attempt in range(_RANDOM_ATTEMPTS if self._listed is None else 100):
                own = fixed if attempt < _ATTEMPTS else {}
                if fresh(point := self._plain.draw(self._random.ask(), **own)):
                    return point
        return next(filter(fresh, self._grid), None)

    def tell(self, point: Point, standing: Standing) -> None:
        trial = self._open.pop(point.identity, None)
        lowest = standing.status == Status.FINISHED and standing.scores["nmse"] < self._best["nmse"]
        if lowest and self._pursues_goal:
            self._best, self._study = standing.scores, None
        if standing.status == Status.FAILED:  # the machine's fault, which says nothing of the point
            if trial and self._study:
                self._study.tell(trial, state=TrialState.FAIL)
        elif self._learns and point in self._space:
            self._told.append((point, standing))
            if self._study and trial:
                trial.set_constraint(_FEASIBLE, self._violation(standing))
                self._study.tell(trial, self._values(standing))
            elif self._study:
                self._study.add_trial(self._trial(point, standing))

    def _rebuilt(self) -> optuna.Study:
        directions = [metric_of(name).direction for name in self._objectives]
        if self._pursues_goal:
            directions.append("minimize")
        study = optuna.create_study(directions=directions, sampler=self._sampler)
        study.add_trials([self._trial(point, standing) for point, standing in self._told])
        self._open.clear()
        return study

    def _trial(self, point: Point, standing: Standing) -> optuna.trial.FrozenTrial:
        params, kinds = self._own.describe(point)
        return optuna.create_trial(
            params=params,
            distributions=kinds,
            values=self._values(standing),
            constraints={_FEASIBLE: self._violation(standing)},
        )

    def _violation(self, standing: Standing) -> float:
        """TPE ignores failed trials and would return to them, so they violate a constraint."""
        measured = all(math.isfinite(standing.scores[name]) for name in self._objectives)
        return float(not (standing.sound and measured))

    def _values(self, standing: Standing) -> list[float]:
        values = [self._for_sampler(name, standing.scores[name]) for name in self._objectives]
        if self._pursues_goal:
            fits_surface = self._space.study.search.sampler == "gp"
            cost = self._goal.smooth_cost if fits_surface else self._goal.cost
            values.append(float(cost(standing.scores, self._best)))
        return values

    @staticmethod
    def _for_sampler(objective: str, score: float) -> float:
        """Errors are compared by their ratio, so they are sampled on a log scale."""
        metric = metric_of(objective)
        if not math.isfinite(score):
            return 0.0 if metric.maximised or metric.is_error else 1.0
        return math.log10(max(score, 1e-300)) if metric.is_error else score
