"""Refuses held-out data that is training data again, which every model would seem to explain.

Two snapshots alike prove little: simulations may start alike, or pass through the same states at
other speeds. So it takes the same snapshots in the same order. And a flow that repeats itself
within the training data is periodic, and may go on doing so.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from studyrunner.core.errors import InputError
from studyrunner.data.description import ROLES, TEST, TRAINING, VALIDATION
from studyrunner.data.preparing.gathering import Gathered

Indices = NDArray[np.intp]
_SAME = 2e-5  # deviations: the rounding of a copy with six digits
_MOVED = 100 * _SAME
_MOST = 0.9  # of a held-out simulation's steps, which no other simulation shares by chance
_SOME = 0.1  # of the steps held out from a single series


class _Moves:
    """Pairs of consecutive snapshots that differ, each known by the later one."""

    def __init__(self, data: Gathered, sketches: NDArray[np.float64]) -> None:
        from scipy.spatial import KDTree

        self._data, self._pairs = data, np.hstack([np.roll(sketches, 1, axis=0), sketches])
        follows = np.r_[False, (np.diff(data.simulation) == 0) & (np.diff(data.role) == 0)]
        self.moves = follows & (abs(sketches - np.roll(sketches, 1, axis=0)).max(axis=1) > _MOVED)
        self._training = np.flatnonzero(self.moves & (data.role == TRAINING))
        self._tree = KDTree(self._pairs[self._training])

    def originals(self, rows: Indices) -> list[Indices]:
        """For each, the training snapshots that it repeats."""
        if not len(self._training):
            return [rows[:0] for _ in rows]
        found = self._tree.query(self._pairs[rows], k=16, p=np.inf, distance_upper_bound=_SAME)[1]
        return [self._training[own[own < len(self._training)]] for own in found]

    def is_periodic(self, simulation: int) -> bool:
        rows = self._training[self._data.simulation[self._training] == simulation][-8:]
        return any(
            (self._data.simulation[own] == simulation).sum() > 1 for own in self.originals(rows)
        )


def _name(data: Gathered, simulation: int) -> str:
    labels = data.source.simulation_labels
    name = data.source.simulation_names[simulation] or (len(set(labels)) > 1 and labels[simulation])
    return f"simulation {simulation} ({name})" if name else f"simulation {simulation}"


def _refusal(data: Gathered, role: int, held: int, original: int) -> InputError:
    what = f"{_name(data, held)} repeats the training data's {_name(data, original)}"
    if held == original:
        what = "snapshots repeat training snapshots, and their times too"
    return InputError(
        f"the {ROLES[role]} data's {what}, so its errors would say nothing about new data. Is "
        "something read twice? Remove the copy.",
        ("data", ROLES[role]),
    )


def _held_out(data: Gathered) -> Iterator[tuple[int, Indices]]:
    for role in (VALIDATION, TEST):
        rows = np.flatnonzero(data.role == role)
        if len(rows):
            yield from (
                (role, own)
                for own in np.split(rows, 1 + np.flatnonzero(np.diff(data.simulation[rows])))
            )


def _refuse_repeated_states(data: Gathered, values: Any, sketches: NDArray[np.float64]) -> None:
    """Among steady simulations. Other parameters may well give the same state."""
    from scipy.spatial import KDTree

    is_first = np.r_[True, np.diff(data.simulation) > 0]
    changes = np.r_[False, abs(np.diff(sketches, axis=0)).max(axis=1) > _SAME] & ~is_first
    is_steady = np.bincount(data.simulation, changes)[data.simulation] == 0
    alone = is_first & is_steady & ~np.array(data.spool.is_zero)
    training = np.flatnonzero(alone & (data.role == TRAINING))
    tree = KDTree(sketches[training])
    for row in np.flatnonzero(alone & np.isin(data.role, (VALIDATION, TEST))):
        for other in training[tree.query_ball_point(sketches[row], _SAME, p=np.inf)]:
            held, original = data.simulation[[row, other]]
            same_case = np.array_equal(data.parameters[held], data.parameters[original])
            if same_case and np.array_equal(values[row], values[other], equal_nan=True):
                raise _refusal(data, int(data.role[row]), held, original)


def check(
    data: Gathered, values: Any, sketches: NDArray[np.float64], is_one_series: bool
) -> list[str]:
    """Returns notes. `sketches` are a few numbers per snapshot, as far apart as those are."""
    _refuse_repeated_states(data, values, sketches)
    moves, notes = _Moves(data, sketches), []
    lengths, has_times = np.bincount(data.simulation), "time" in data.source.geometry.labels
    for role, rows in _held_out(data):
        held, moving = int(data.simulation[rows[0]]), rows[moves.moves[rows]]
        found = moves.originals(moving)
        repeated = np.array([len(own) > 0 for own in found])
        if not repeated.any():
            continue
        original = int(np.bincount(data.simulation[np.concatenate(found)]).argmax())
        if original == held:  # a later stretch of one series
            at_once = (
                data.time[row] in data.time[own] for row, own in zip(moving, found, strict=True)
            )
            is_copy = has_times and any(at_once)
        elif moves.is_periodic(original):
            first = np.argmax(data.simulation == original)
            starts_alike = abs(sketches[first] - sketches[rows[0]]).max() <= _SAME
            is_copy = bool(repeated.all() and starts_alike and lengths[held] == lengths[original])
        else:
            is_copy = repeated.mean() >= (_SOME if is_one_series else _MOST)
            if not is_copy and repeated.mean() >= _SOME:
                notes.append(
                    f"The {ROLES[role]} data's {_name(data, held)} shares {repeated.mean():.0%} of "
                    f"its steps with the training data's {_name(data, original)}."
                )
        if is_copy:
            raise _refusal(data, role, held, original)
    return notes[:3]
