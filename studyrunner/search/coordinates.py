"""Translates between a study's points and Optuna's parameters."""

from collections.abc import Callable
from typing import Any

import optuna
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)

from studyrunner.search.dimension import Dimension
from studyrunner.search.space import Space
from studyrunner.store.points import Point


def _distribution(dimension: Dimension) -> BaseDistribution:
    if dimension.range is None:
        return CategoricalDistribution(dimension.values or ())
    kind: Any = FloatDistribution if dimension.values is None else IntDistribution
    distribution: BaseDistribution = kind(*dimension.bounds, log=dimension.range.log)
    return distribution


class Coordinates:
    """Points as Optuna parameters.

    With `flat`, each setting is a share of its model's range, under a name that the models have in
    common. The GP sampler needs that: it draws conditional parameters at random. It also puts
    listed sizes in order, so that TPE can learn to try fewer latents.
    """

    def __init__(self, space: Space, *, flat: bool) -> None:
        self._models, self._fitted, self._flat = space.models, space.fitted, flat
        self._names = sorted(
            {n for own in space.models.values() for n, d in own.items() if d.searched}
        )
        self._model = CategoricalDistribution(tuple(space.models) or (None,))

    def describe(self, point: Point) -> tuple[dict[str, Any], dict[str, BaseDistribution]]:
        own = self._models[point.model]
        params, kinds = (
            dict[str, Any](model=point.model),
            dict[str, BaseDistribution](model=self._model),
        )
        for name in self._names:
            searched = name in own and own[name].searched
            if self._flat:
                params[name] = own[name].share(point.settings[name]) if searched else 0.5
                kinds[name] = FloatDistribution(0, 1)
            elif searched:
                params[own[name].label] = point.settings[name]
                kinds[own[name].label] = _distribution(own[name])
        return params, kinds

    def draw(self, trial: optuna.Trial, **fixed: Any) -> Point:
        model = str(trial.suggest_categorical("model", tuple(self._models)))
        shares = {name: trial.suggest_float(name, 0, 1) for name in self._names if self._flat}
        settings: dict[str, Any] = {}
        for name, dimension in self._models[model].items():
            label, (low, high) = dimension.label, dimension.bounds
            if not dimension.searched:
                settings[name] = low
            elif self._flat:
                settings[name] = dimension.at(shares[name])
            elif dimension.range is None:
                settings[name] = trial.suggest_categorical(label, dimension.values or ())
            else:
                suggest: Callable[..., Any] = (
                    trial.suggest_float if dimension.values is None else trial.suggest_int
                )
                settings[name] = suggest(label, low, high, log=dimension.range.log)
        return self._fitted(Point(model, settings | fixed))
