"""Which snapshots train, validate and test: by whole simulation or by time, never shuffled."""

import numpy as np
from numpy.typing import NDArray

from studyrunner.core.errors import InputError
from studyrunner.data.description import ROLES, TEST, TRAINING, UNUSED, VALIDATION

FEWEST = 3  # snapshots in a split: two always correlate perfectly
_MOST_REFERENCES = 2000  # simulations that stand for the whole design
_HELD_SHARE = 8  # under `limit`, validation snapshots are at most an eighth of it


def hold_out(
    role: NDArray[np.int8],
    simulation: NDArray[np.int64],
    parameters: NDArray[np.float64],
    amounts: dict[int, float],
) -> None:
    """Move a share or a count of the training units to each role in `amounts`."""
    several = len(np.unique(simulation[role == TRAINING])) > 1
    unit = simulation if several else np.arange(len(role))
    total = len(np.unique(unit[role == TRAINING]))
    fewest = -(-FEWEST * total // int(np.count_nonzero(role == TRAINING)))
    for target in (TEST, VALIDATION):
        if target not in amounts:
            continue
        amount, left = amounts[target], np.unique(unit[role == TRAINING])
        count = int(amount) if amount >= 1 else max(fewest, int(amount * total + 0.5))
        if count >= len(left):
            raise InputError(
                f"holding out {count} of {len(left)} {'simulations' if several else 'snapshots'} "
                "leaves none to train on. Hold out fewer, or check the order of 'axes'.",
                ("data", ROLES[target]),
            )
        chosen = left[-count:]
        if several and parameters.shape[1]:
            chosen = left[spread_inside(parameters[left], count)]
        if len(chosen) < count:
            raise InputError(
                f"{count} simulations are to be held out, but only {len(chosen)} lie inside the "
                "range that the others sample. Hold out fewer, name them, give a separate file, "
                "or drop 'parameters'.",
                ("data", ROLES[target]),
            )
        role[np.isin(unit, chosen)] = target


def in_hull(points: NDArray[np.float64], place: NDArray[np.float64]) -> bool:
    """Whether `place` is a convex combination of the points."""
    from scipy.optimize import nnls

    spread = np.ptp(np.vstack([points, place]), axis=0)
    offsets = (points - place) / np.where(spread > 0, spread, 1)
    system = np.vstack([offsets.T, np.ones(len(points))])
    return bool(nnls(system, np.eye(len(system))[-1])[1] < 1e-9)


def spread_inside(parameters: NDArray[np.float64], count: int) -> NDArray[np.intp]:
    """Up to `count` simulations that the others enclose, distributed as all of them are.

    Each is the one that most lowers the energy distance between the chosen and the whole design.
    Only each parameter's ranks count, so neither their order nor a logarithmic scale matters.
    """
    from scipy.spatial.distance import cdist

    ranks = np.column_stack([_ranks(values) for values in parameters.T])
    some = ranks[np.random.default_rng(0).permutation(len(ranks))[:_MOST_REFERENCES]]
    parts = np.array_split(ranks, 1 + len(ranks) // _MOST_REFERENCES)
    to_all = np.concatenate([cdist(part, some).mean(axis=1) for part in parts])
    to_chosen, chosen = np.zeros(len(ranks)), list[int]()
    for _ in ranks:
        index = int((to_all - to_chosen / (len(chosen) + 1)).round(9).argmin())
        to_all[index] = np.inf
        others = parameters[(parameters != parameters[index]).any(axis=1)]
        if len(others) and in_hull(others, parameters[index]):
            chosen.append(index)
            to_chosen += np.linalg.norm(ranks - ranks[index], axis=1)
        if len(chosen) == count:
            break
    return np.array(chosen, np.intp)


def _ranks(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """From 0 to 1; equal values share their middle rank."""
    ordered = np.sort(values)
    below, up_to = ordered.searchsorted(values, "left"), ordered.searchsorted(values, "right")
    return np.asarray((below + up_to) / 2 / len(values))


def thin(role: NDArray[np.int8], simulation: NDArray[np.int64], limit: int) -> None:
    """Set snapshots aside until about `limit` train; simulations stay whole where they can."""
    for target, most in ((TRAINING, limit), (VALIDATION, max(limit // _HELD_SHARE, 32))):
        members = np.flatnonzero(role == target)
        if len(members) <= most:
            continue
        units = np.unique(simulation[members])
        count = len(units) * most // len(members)
        if count >= 2:
            kept = np.isin(simulation[members], units[_spread(len(units), count)])
        else:
            kept = np.isin(np.arange(len(members)), _spread(len(members), most))
        role[members[~kept]] = UNUSED


def _spread(total: int, count: int) -> NDArray[np.int64]:
    return np.linspace(0, total - 1, count).round().astype(np.int64)
