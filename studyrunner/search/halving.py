"""Asynchronous successive halving on several objectives.

A point's first seed is compared with its peers after a fifth and after half of its epochs, and at
its end. It goes on, and in the end earns the further seeds, if it is among the best third.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from studyrunner.table import MAXIMISED

RUNGS = (0.2, 0.5)
FEWEST_PEERS = 8
_FEWEST_EPOCHS = 10
_KEPT = 1 / 3
_ERROR_MARGIN = 1.1  # a smaller difference in error may be the seed's
_LEARNING = 0.9  # of `mean_nmse`: a run above it has yet to start, and may


def rung_epochs(epochs: int) -> list[int]:
    return [round(share * epochs) for share in RUNGS] if epochs >= _FEWEST_EPOCHS else []


@dataclass(frozen=True)
class Judge:
    objectives: list[str]
    uncorrelated: float  # correlations below this are equally good

    def costs(self, row: dict[str, Any]) -> list[float]:
        """The objectives, turned so that lower is better."""
        costs = []
        for name in self.objectives:
            value = np.nan if row.get(name) is None else row[name]
            value = 1 - value if name in MAXIMISED else value
            floor = self.uncorrelated if name.endswith("_corr") else 0
            costs.append(
                np.inf if np.isnan(value) or row["status"] == "collapsed" else max(value, floor)
            )
        return costs

    def promising(self, row: dict[str, Any], peers: list[list[float]], *, final: bool) -> bool:
        """Points are ranked by how many others beat them on all objectives at once."""
        if len(peers) < FEWEST_PEERS:
            return True
        if not final and not row["nmse"] < _LEARNING * row["mean_nmse"]:
            return True
        everyone = np.array([self.costs(row), *peers[-200:]])
        errors = np.isin(self.objectives, ("nmse", "mse", "energy", "prediction_error"))
        others, one = everyone[:, None] * np.where(errors, _ERROR_MARGIN, 1), everyone[None]
        beaten = ((others <= one).all(axis=2) & (others < one).any(axis=2)).sum(axis=0)
        return bool((beaten < beaten[0]).sum() < _KEPT * len(everyone))
