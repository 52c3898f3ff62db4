"""Asynchronous successive halving, on all that the study's goal weighs.

A point's first seed is compared with its peers after a fifth and after half of its epochs, and at
its end. It goes on, and in the end earns the further seeds, if it is among the best third.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from studyrunner.core.metrics import Kind, is_metric, metric_of
from studyrunner.search.goal import GOOD_ENOUGH, Goal
from studyrunner.store.results import Assessment, Status

RUNGS = (0.2, 0.5)
FEWEST_PEERS = 8
_FEWEST_EPOCHS = 10
_KEPT = 1 / 3
_ERROR_MARGIN = 1.1  # a smaller difference in error may be the seed's
_SEED_FACTOR = 1.5  # how far two first seeds may misstate the ratio of their points' errors
_LEARNING = 0.9  # of `mean_nmse`: a run above it has yet to start, and may


def rung_epochs(epochs: int) -> list[int]:
    return [round(share * epochs) for share in RUNGS] if epochs >= _FEWEST_EPOCHS else []


Costs = dict[str, float]  # by metric; lower is better


@dataclass(frozen=True)
class Judge:
    goal: Goal
    objectives: Sequence[str] = ()  # those that the study file states

    def costs(self, run: Assessment, latents: int) -> Costs:
        weighed = self.goal.trade_offs(self.goal.scores_of(run, latents))
        costs = {name: float(values[0]) for name, values in weighed.items()}
        for name in self.objectives:
            metric, value = metric_of(name), run.score(name)
            floor = self.goal.correlation if metric.kind is Kind.CORRELATION else 0
            costs.setdefault(name, np.maximum(1 - value if metric.maximised else value, floor))
        useless = run.status == Status.COLLAPSED
        return {name: np.inf if useless or np.isnan(cost) else cost for name, cost in costs.items()}

    def promising(self, run: Assessment, latents: int, peers: list[Costs], *, final: bool) -> bool:
        """Whether it does well for the goal, or for the objectives that the study file states."""
        if len(peers) < FEWEST_PEERS:
            return True
        if not final and not run.score("nmse") < _LEARNING * run.score("mean_nmse"):
            return True
        everyone = [self.costs(run, latents), *peers[-200:]]
        if self.objectives and _first_is_among_the_best(everyone, self.objectives):
            return True
        # Early errors say little about the last, so a run with few latents gets its chance.
        if (final or self.objectives) and not self._within_reach(everyone[0], peers):
            return False
        weighed = list(self.goal.trade_offs(self.goal.scores_of(run, latents)))
        return _first_is_among_the_best(everyone, weighed)

    def _within_reach(self, costs: Costs, peers: list[Costs]) -> bool:
        """Whether other seeds could still make it accurate, without which no point wins."""
        lowest = min(peer[self.goal.error] for peer in peers)
        limit = self.goal.error_factor * lowest
        if self.goal.error == "nmse":
            limit = max(limit, self.goal.target or GOOD_ENOUGH)
        return costs[self.goal.error] <= _SEED_FACTOR * limit


def _first_is_among_the_best(everyone: list[Costs], metrics: Sequence[str]) -> bool:
    """Points are ranked by how many others beat them on all the metrics at once."""
    costs = np.array([[own[name] for name in metrics] for own in everyone])
    errors = [is_metric(n) and metric_of(n).kind in (Kind.ERROR, Kind.EXPLAINED) for n in metrics]
    others, one = costs[:, None] * np.where(errors, _ERROR_MARGIN, 1), costs[None]
    beaten = ((others <= one).all(axis=2) & (others < one).any(axis=2)).sum(axis=0)
    return bool((beaten < beaten[0]).sum() < _KEPT * len(costs))
