"""Brings the points of every part into the order of one geometry, or refuses the part.

Coordinates decide first. Points that have moved are known by their ids, or by their cells.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from studyrunner.core.errors import InputError
from studyrunner.data.geometry import Geometry
from studyrunner.data.reading.locating import Locator

Indices = NDArray[np.intp]
_MOVED = (
    "The points move from snapshot to snapshot. They are followed by their {}, and pictures and "
    "cell sizes are those of the first snapshot."
)


class ElsewhereError(InputError):
    """The data has the right number of points, but they are others. No other layout mends that."""


@dataclass(frozen=True)
class _Order:
    """For each of the geometry's points, the part's."""

    indices: Indices  # into the flattened snapshot
    # Pairs of the part's points that lie in one place, and so may have been swapped:
    twins: Sequence[int] = ()
    first_twins: Sequence[int] = ()


def _varying(points: NDArray[np.float64]) -> NDArray[np.float64]:
    """Without the coordinates that are the same for all, as z is in a plane."""
    extent = np.ptp(points, axis=0)
    return points[:, extent > np.maximum(1e-6 * extent.max(), 2e-7 * abs(points).max(axis=0))]


def _by_position(wanted: NDArray[np.float64], given: NDArray[np.float64]) -> _Order | None:
    """None unless each wanted point has one of its own among those given, within rounding."""
    wanted, given = _varying(wanted), _varying(given)
    if wanted.shape == given.shape and np.array_equal(wanted, given):
        return _Order(np.arange(len(given)))
    if wanted.shape[1] != given.shape[1] or len(given) < len(wanted) or not wanted.size:
        return None
    from scipy.spatial import KDTree

    distinct, place, counts = np.unique(given, axis=0, return_inverse=True, return_counts=True)
    distances, nearest = KDTree(distinct).query(wanted, k=2)
    extent, size = np.ptp(wanted, axis=0).max(), abs(wanted).max()
    # Few printed digits are forgiven only while no other point is nearly as close.
    always = 1e-4 * extent + 2e-7 * size
    allowed = np.clip(distances[:, 1] / 4, always, 1e-3 * extent + 1e-5 * size)
    found, taken = nearest[:, 0], np.bincount(nearest[:, 0], minlength=len(distinct))
    if (distances[:, 0] > allowed).any() or (taken > counts).any():
        in_step = wanted.shape == given.shape and abs(wanted - given).max() <= always
        return _Order(np.arange(len(given))) if in_step else None
    # The n-th of several points in one place takes the n-th of those given there.
    rows, starts = np.argsort(place, kind="stable"), np.cumsum(counts) - counts
    by_place = np.argsort(found, kind="stable")
    rank = np.empty(len(found), np.intp)
    rank[by_place] = np.arange(len(found)) - (np.cumsum(taken) - taken)[found[by_place]]
    indices = rows[starts[found] + rank]
    if not rank.any() or np.array_equal(indices, np.arange(len(given))):
        return _Order(indices)
    return _Order(indices, indices[rank > 0].tolist(), rows[starts[found[rank > 0]]].tolist())


def _by_id(wanted: NDArray[Any], given: NDArray[Any]) -> _Order | None:
    if wanted.dtype.kind != given.dtype.kind:
        return None
    rows = np.argsort(given)
    indices = rows[np.searchsorted(given, wanted, sorter=rows).clip(max=len(rows) - 1)]
    return _Order(indices) if np.array_equal(given[indices], wanted) else None


def _all_of(places: Geometry) -> Indices:
    return np.arange(math.prod(places.shape)).reshape(places.shape)


def _are_alike(one: Geometry, other: Geometry) -> bool:
    own, others = one.arrays(), other.arrays()
    same_arrays = own.keys() == others.keys() and all(
        np.array_equal(own[n], others[n]) for n in own
    )
    return (one.axes, one.shape) == (other.axes, other.shape) and same_arrays


def _share_some_ids(one: Geometry, other: Geometry) -> bool:
    """Ids that share none are a running count of rows, and say nothing."""
    return one.ids is not None and other.ids is not None and bool(np.isin(one.ids, other.ids).any())


class Matcher:
    """`name` says whose the geometry is. With a `stride`, parts may be on its finer grid."""

    def __init__(self, geometry: Geometry, name: str, stride: int, notes: list[str]) -> None:
        self._geometry, self._name, self._stride, self._notes = geometry, name, stride, notes
        self._positions = geometry.positions()
        self._has_moved = False
        self._last: tuple[Geometry, _Order, bool] | None = None
        self._neighbours: Indices | None = None

    def arranger(self, locator: Locator) -> Callable[[NDArray[Any]], NDArray[Any]]:
        """Takes (..., *space) of the part to (..., *space) of the geometry."""
        places = locator.places
        if self._last is None or not _are_alike(places, self._last[0]):
            order = self._order(locator)
            self._last = places, order, np.array_equal(order.indices, _all_of(places).ravel())
        _, order, in_order = self._last

        def arranged(values: NDArray[Any]) -> NDArray[Any]:
            leading = values.shape[: values.ndim - len(places.shape)]
            if in_order:
                return values.reshape(*leading, *self._geometry.shape)
            flat = values.reshape(*leading, -1)
            one, other = flat[..., list(order.twins)], flat[..., list(order.first_twins)]
            if not np.allclose(one, other, rtol=1e-5, atol=0, equal_nan=True):
                raise InputError(
                    f"{locator.layout.part.label} lists its points in another order than "
                    f"{self._name}, and some lie in one place but differ in value, so they cannot "
                    "be told apart. Save the points' ids too, and name them as coordinates: "
                    "{point: NAME}."
                )
            return flat[..., order.indices].reshape(*leading, *self._geometry.shape)

        return arranged

    def _order(self, locator: Locator) -> _Order:
        geometry, places = self._geometry, locator.places
        count, wanted = math.prod(places.shape), math.prod(geometry.shape)
        if count != wanted and not (self._stride > 1 and count > wanted):
            raise self._refusal(locator, f"{places}, not {geometry}")
        by_id, is_stated_moving = self._by_id(locator), locator.layout.data.moving
        if is_stated_moving:
            return by_id or self._as_stored(locator)
        both_grids = geometry.is_grid and set(geometry.axes) == set(places.axes)
        if both_grids and geometry.points is None and places.points is None and not by_id:
            return self._by_lines(locator)
        positions = places.positions()
        if self._positions is None or positions is None:
            if not by_id and _share_some_ids(geometry, places):
                raise self._elsewhere(locator, "its points have other ids")
            return by_id or (self._by_lines(locator) if both_grids else self._as_stored(locator))
        by_position = _by_position(self._positions, positions)
        # Once points are known to move, one that lands where another was is no longer that one.
        trusts_ids = self._has_moved or locator.has_stated_ids
        if by_position and not trusts_ids and not (by_position.twins and by_id):
            return by_position
        if by_id and self._keeps_neighbours(positions[by_id.indices]):
            return by_id if by_position else self._moved(by_id, "ids")
        if geometry.topology and geometry.topology == locator.topology():
            return self._moved(self._as_stored(locator), "cells")
        if by_position:
            return by_position
        raise self._elsewhere(locator, "they lie elsewhere")

    def _by_id(self, locator: Locator) -> _Order | None:
        geometry, ids = self._geometry, locator.places.ids
        if geometry.ids is None:
            return None
        if ids is None and geometry.topology and geometry.topology == locator.topology():
            ids = _all_of(locator.places).ravel()
        return None if ids is None else _by_id(geometry.ids, ids)

    def _moved(self, order: _Order, known_by: str) -> _Order:
        self._has_moved = True
        self._notes.append(_MOVED.format(known_by))
        return order

    def _keeps_neighbours(self, moved: NDArray[np.float64]) -> bool:
        """Ids that merely count the rows of another mesh would tear neighbours apart."""
        assert self._positions is not None
        if self._neighbours is None:
            from scipy.spatial import KDTree

            self._neighbours = KDTree(self._positions).query(self._positions, k=2)[1][:, 1]

        def spacing(points: NDArray[np.float64]) -> float:
            gaps = np.linalg.norm(points - points[self._neighbours], axis=1)
            return float(gaps.mean() / max(np.linalg.norm(points.std(axis=0)), 1e-300))

        return spacing(moved) <= 1.5 * spacing(self._positions)

    def _kept(self, locator: Locator, axis: str, size: int, wanted: int) -> Indices:
        if wanted not in (size, len(range(0, size, self._stride))):
            raise self._refusal(locator, f"{size} along {axis}, not {wanted}")
        return np.arange(0, size, 1 if size == wanted else self._stride)

    def _as_stored(self, locator: Locator) -> _Order:
        geometry, places = self._geometry, locator.places
        if len(geometry.shape) != len(places.shape):
            raise self._refusal(locator, f"{places}, not {geometry}")
        axes = zip(geometry.axes, places.shape, geometry.shape, strict=True)
        return _Order(_all_of(places)[np.ix_(*(self._kept(locator, *own) for own in axes))].ravel())

    def _by_lines(self, locator: Locator) -> _Order:
        geometry, places, kept = self._geometry, locator.places, []
        turned = _all_of(places).transpose([places.axes.index(axis) for axis in geometry.axes])
        for axis, size, wanted in zip(geometry.axes, turned.shape, geometry.shape, strict=True):
            kept.append(self._kept(locator, axis, size, wanted))
            if axis in geometry.lines and axis in places.lines and wanted > 1:
                known, given = geometry.lines[axis], places.lines[axis]
                order = _by_position(known[:, None], given[:, None])
                if order is None:
                    ends = (f"{line[0]:g}, {line[1]:g} ... {line[-1]:g}" for line in (given, known))
                    raise self._elsewhere(locator, "its {} is {}, not {}".format(axis, *ends))
                kept[-1] = order.indices
        return _Order(turned[np.ix_(*kept)].ravel())

    def _complaint(self, locator: Locator, cause: str) -> str:
        label = locator.layout.part.label
        return f"{label} has other points than {self._name}: {cause}. All need the same points."

    def _refusal(self, locator: Locator, cause: str) -> InputError:
        remedy = "Sample them on one mesh, and leave missing values empty or NaN."
        return InputError(f"{self._complaint(locator, cause)} {remedy}")

    def _elsewhere(self, locator: Locator, cause: str) -> ElsewhereError:
        remedy = "If they only move, and keep their order, set data.moving to true."
        return ElsewhereError(f"{self._complaint(locator, cause)} {remedy}")
