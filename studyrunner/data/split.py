"""Which snapshots train, validate and test: by whole simulation or by time, never shuffled."""

import numpy as np
from numpy.typing import NDArray

from studyrunner.core.errors import InputError
from studyrunner.data.description import ROLES, TEST, TRAINING, UNUSED, VALIDATION

FEWEST = 3  # snapshots in a split: two always correlate perfectly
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
            chosen = left[_interior(parameters[left], count, ROLES[target])]
        role[np.isin(unit, chosen)] = target


def in_hull(points: NDArray[np.float64], place: NDArray[np.float64]) -> bool:
    """Whether `place` is a convex combination of the points."""
    from scipy.optimize import nnls

    spread = np.ptp(np.vstack([points, place]), axis=0)
    offsets = (points - place) / np.where(spread > 0, spread, 1)
    system = np.vstack([offsets.T, np.ones(len(points))])
    return bool(nnls(system, np.eye(len(system))[-1])[1] < 1e-9)


def _interior(parameters: NDArray[np.float64], count: int, name: str) -> NDArray[np.intp]:
    """Simulations that the others enclose, spread evenly along the first parameter."""
    order = np.lexsort(parameters.T[::-1])
    unique = np.unique(parameters, axis=0)
    inside = [
        index
        for index in order
        if len(others := unique[(unique != parameters[index]).any(axis=1)])
        and in_hull(others, parameters[index])
    ]
    if len(inside) < count:
        raise InputError(
            f"{count} simulations are to be held out, but only {len(inside)} lie inside the range "
            "that the others sample. Hold out fewer, give a separate file, or drop 'parameters'.",
            ("data", name),
        )
    return np.array([inside[int((i + 0.5) * len(inside) / count)] for i in range(count)])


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
