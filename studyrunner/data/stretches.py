"""Stretches of snapshots at even time steps, and the rollouts that held-out ones are cut into."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from studyrunner.data.description import TRAINING, UNUSED, Description

Rows = NDArray[np.intp]
_JITTER = 0.25  # of a step: times may have been rounded, as in file names
_DRIFT = 0.02  # of the usual step, by which a stretch's mean step may differ
_MOST_BREAKS = 0.1  # the share of steps that may be of another size, as where a frame is lost


def _steps(description: Description) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    """The time between each snapshot and the next, and whether both are used, of one simulation."""
    used = description.role != UNUSED
    return np.diff(description.time), (np.diff(description.simulation) == 0) & used[1:] & used[:-1]


def is_near(steps: NDArray[np.float64], usual: float) -> NDArray[np.bool_]:
    return abs(steps - usual) < _JITTER * usual


def _even(description: Description) -> NDArray[np.bool_]:
    steps, follows = _steps(description)
    usual = np.median(steps[follows]) if follows.any() else 0
    return np.asarray(follows & is_near(steps, usual))


def time_step(description: Description) -> float:
    """In the data's units, or 1 if it has no times."""
    return float(np.diff(description.time)[_even(description)].mean())


def stretches(description: Description, role: int | None = None) -> list[Rows]:
    """Of one split, or across the splits."""
    wanted = description.role != UNUSED if role is None else description.role == role
    joined = _even(description) & wanted[1:] & wanted[:-1]
    edges = [0, *(1 + np.flatnonzero(~joined)), len(wanted)]
    return [np.arange(start, end) for start, end in pairwise(edges) if wanted[start]]


def why_uneven(description: Description) -> str | None:
    """Why the snapshots have no one time step, as the end of a sentence."""
    steps, follows = _steps(description)
    if not follows.any():
        return "no snapshot is followed by another of its simulation"
    span = f"from {steps[follows].min():.4g} to {steps[follows].max():.4g}"
    if _even(description).sum() < (1 - _MOST_BREAKS) * follows.sum():
        return f"the time steps range {span}"
    usual = time_step(description)
    for rows in stretches(description):
        planned = usual * (len(rows) - 1)
        if abs(np.ptp(description.time[rows]) - planned) > _DRIFT * planned + _JITTER * usual:
            return f"the simulations differ in their time step, which ranges {span}"
    return None


@dataclass(frozen=True)
class Rollouts:
    """They follow each other, each from true snapshots, so no snapshot is forecast twice."""

    given: Rows  # (rollout, history): the snapshots that each starts from
    targets: Rows  # the snapshots that are forecast, in order
    rollout: Rows  # of each target
    lead: Rows  # of each target: 0 for a rollout's first step

    @classmethod
    def of(cls, description: Description, role: int, history: int, horizon: int) -> "Rollouts":
        """In one long series, the first starts from the snapshots before the split."""
        given, pieces = [], []
        for rows in stretches(description):
            own = rows[history:][description.role[rows[history:]] == role]
            for start in range(0, len(own), horizon):
                given.append(own[start] + np.arange(-history, 0))
                pieces.append(own[start : start + horizon])
        lengths = [len(piece) for piece in pieces]
        rollout = np.repeat(np.arange(len(pieces)), lengths)
        targets = np.concatenate([np.empty(0, np.intp), *pieces])
        starts = np.array(given, np.intp).reshape(-1, history)
        return cls(starts, targets, rollout, targets - starts[rollout, -1] - 1)

    @property
    def steps(self) -> int:
        """Of the longest."""
        return int(self.lead.max()) + 1


def why_no_forecast(description: Description, history: int) -> str | None:
    if uneven := why_uneven(description):
        return f"a forecast needs snapshots at even time steps, but {uneven}."
    for role in np.unique(description.role[description.role != UNUSED]):
        if not len(Rollouts.of(description, role, history, len(description.role)).targets):
            split = "training" if role == TRAINING else "held-out"
            return (
                f"no {split} snapshot has {history} others before it, in a row, to start from. "
                "Shorten the history."
            )
    return None
