"""A search that goes for the answer: the ordered model finds the bend, and the rest follow it.

1. **Scouts:** the ordered model at the largest size, on each network.
2. **Sizes:** the first other model at the bend and below it, on the best network.
3. **Curves:** every other model over its weights, at the fewest latents that were accurate.
   Where POD interpolates badly between parameters, two convolutional points come first.

What comes next follows from the results alone, so a resumed study goes on as it would have.
"""

import contextlib
from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice, zip_longest
from typing import Any

import numpy as np

from studyrunner.core.architecture import MODAL
from studyrunner.core.errors import DamagedFileError
from studyrunner.core.families import family_of
from studyrunner.search.goal import Goal
from studyrunner.search.space import Space
from studyrunner.search.standing import Standing
from studyrunner.statistics.cuts import cut_scores
from studyrunner.store.folder import DETAILS, StudyFolder
from studyrunner.store.points import Point
from studyrunner.store.results import RunResult, Status

_BELOW, _ABOVE = 2, 2  # sizes beside the bend: tried along with it, and at most if it falls short
_WEIGHTS = (0.5, 0, 1, 0.25, 0.75)  # shares of a range; a short study takes the first ones


@dataclass(frozen=True)
class Advice:
    points: Sequence[Point]  # to train with every seed; some may have been trained already
    final: bool  # whether no further ones depend on their results
    sizes: Sequence[int] = ()  # for the sampler to go on with
    to_come: int = 0  # about how many further points there will be
    like: Point | None = None  # a point that costs about as much as they will


@dataclass(frozen=True)
class _Scout:
    point: Point
    errors: Any  # with 1, 2, ... latents; means over its seeds
    standing: Standing


class Guide:
    def __init__(self, space: Space, goal: Goal) -> None:
        self._space, self._goal = space, goal
        self._sizes: Sequence[int] = space.sizes.values or ()
        if not isinstance(self._sizes, range):
            self._sizes = sorted(self._sizes)
        takers = [model for model, own in space.models.items() if "network" in own]
        self._nested = [model for model in takers if family_of(model).nested]
        self._others = [model for model in takers if model not in self._nested]
        self._standings: dict[str, Standing] = {}
        self._scouted: dict[str, _Scout] = {}
        self.scouts = list(self._scouts()) if space.is_guided and goal.error == "nmse" else []

    def _scouts(self) -> Iterator[Point]:
        for model in self._nested[:1]:
            for network in self._space.models[model]["network"].values or ():
                points = (self._point(model, size, network) for size in reversed(self._sizes))
                yield from islice(filter(self._can_train, points), 1)

    def _can_train(self, point: Point) -> bool:
        return not self._space.why_untrainable(point)

    def _point(self, model: str, size: int, network: str | None, **fixed: Any) -> Point:
        """With its other numbers in the middle of their ranges, and the first recipe."""
        own = self._space.models[model]
        settings = {name: values.at(0.5) for name, values in own.items()}
        settings |= {"latent_dim": size, "network": network, **fixed}
        settings["recipe"] = (own["recipe"].values or ())[0]
        return self._space.fitted(Point(model, settings))

    def tell(
        self, point: Point, standing: Standing, runs: Sequence[RunResult], folder: StudyFolder
    ) -> None:
        self._standings[point.identity] = standing
        if point in self.scouts:
            with contextlib.suppress(DamagedFileError):  # deleted to make room
                finished = (run.run_id for run in runs if run.status == Status.FINISHED)
                curves = [cut_scores(folder.arrays(i, DETAILS))["nmse"] for i in finished]
                if curves:
                    self._scouted[point.identity] = _Scout(point, np.mean(curves, axis=0), standing)

    def advice(self) -> Advice:
        curve_points = len(_WEIGHTS) * len(self._others)
        if not self._have_ended(self.scouts):
            to_come = curve_points + _BELOW if self._others else 0
            return Advice(self.scouts, final=False, to_come=to_come, like=self.scouts[0])
        scouts = [self._scouted[p.identity] for p in self.scouts if p.identity in self._scouted]
        if not (scouts and self._others):
            return Advice(self.scouts, final=True)
        best = min((scout.standing.scores for scout in scouts), key=lambda own: own["nmse"])
        network, bend = self._bend(scouts, best)
        tried, size = self._try_sizes(network, bend, best)
        if size is None:
            return Advice([*self.scouts, *tried], final=False, to_come=curve_points, like=tried[0])
        place = self._sizes.index(size)
        around = [size, *self._sizes[max(place - 1, 0) : place + 2]]
        # One latent correlates with nothing, so it would make a curve that says nothing.
        curves = self._curves(network, self._sizes[1] if size == 1 else size)
        return Advice(
            [*self.scouts, *tried, *self._predictors(place), *curves], final=True, sizes=around
        )

    def _predictors(self, place: int) -> list[Point]:
        """Latents interpolate best with a little room, and with the weakest penalty."""
        if not (network := self._space.prediction_network):
            return []
        weights = self._space.models[self._others[0]].get("weight")
        weakest = {"weight": weights.at(0)} if weights else {}
        sizes = self._sizes[place + 1 : place + 3]
        points = (self._point(self._others[0], size, network, **weakest) for size in sizes)
        return list(filter(self._can_train, points))

    def _have_ended(self, points: Sequence[Point]) -> bool:
        return all(point.identity in self._standings for point in points)

    def _bend(self, scouts: list[_Scout], best: Mapping[str, float]) -> tuple[str | None, int]:
        """The best network, and the fewest latents with which its ordered model is accurate."""
        limit = self._goal.error_limit(best)

        def bend(scout: _Scout) -> int:
            accurate = np.flatnonzero(scout.errors <= limit)
            return int(accurate[0]) + 1 if len(accurate) else len(scout.errors)

        def rank(scout: _Scout) -> tuple[bool, bool, int, float]:
            """The modal network is far the quickest, so it is taken if it is good enough."""
            error = float(scout.errors[bend(scout) - 1])
            suffices = scout.point.network == MODAL and scout.errors.min() <= good_enough
            return not suffices, error > limit, bend(scout), error

        good_enough = self._goal.good_enough(best)
        chosen = min(scouts, key=rank)
        return chosen.point.network, bend(chosen)

    def _try_sizes(
        self, network: str | None, bend: int, best: Mapping[str, float]
    ) -> tuple[list[Point], int | None]:
        """The points so far; and once they have ended, the fewest latents that were accurate.

        A model trained for one size often beats the ordered model cut to it.
        """
        start = min(bisect_left(self._sizes, bend), len(self._sizes) - 1)
        low, high = max(start - _BELOW, 0), start
        while True:
            sized = (self._point(self._others[0], n, network) for n in self._sizes[low : high + 1])
            points = list(filter(self._can_train, sized))
            if not self._have_ended(points):
                return points, None
            accurate = [point.latent_dim for point in points if self._is_accurate(point, best)]
            if accurate and accurate[0] == self._sizes[low] and low > 0:
                low -= 1
            elif not accurate and high < min(start + _ABOVE, len(self._sizes) - 1):
                high += 1
            else:
                return points, accurate[0] if accurate else self._sizes[start]

    def _is_accurate(self, point: Point, best: Mapping[str, float]) -> bool:
        standing = self._standings[point.identity]
        return standing.status == Status.FINISHED and bool(
            self._goal.accurate(standing.scores, best)
        )

    def _curves(self, network: str | None, size: int) -> list[Point]:
        """The models take turns."""
        curves = []
        for model in self._others:
            weights = self._space.models[model].get("weight")
            settings = [{"weight": weights.at(share)} for share in _WEIGHTS] if weights else [{}]
            curves.append([self._point(model, size, network, **own) for own in settings])
        turns = (point for turn in zip_longest(*curves) for point in turn)
        return [point for point in turns if point and self._can_train(point)]
