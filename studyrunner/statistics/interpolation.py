"""Interpolation between simulations: the weight of each known one at a place in parameter space."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
Weights = Callable[[Array], Array]  # from a place to a weight for each known place

LINEAR, RBF, GP = "linear", "rbf", "gp"
TITLES = {
    LINEAR: "linear interpolation",
    RBF: "radial basis functions",
    GP: "a Gaussian process",
}
_MOST_TRIANGULATED = 5  # parameters; beyond that, a triangulation has too many simplices
_MOST_SOLVED, _NEAREST = 1000, 200  # places in one system; with more, each place takes its nearest


@dataclass(frozen=True)
class Method:
    name: str
    lengths: Array = field(default_factory=lambda: np.empty(0))  # of a GP, in the `UnitBox`
    nugget: float = 0.0  # of a GP: the share of the variance that is noise
    power: float = 1.0  # that `Warp` raises the wide parameters to


class Warp:
    """Takes a power of the parameters that are positive and span a decade; 0 is the logarithm.

    A flow often changes fastest where a viscosity or a Reynolds number is smallest.
    """

    def __init__(self, known: Array, power: float) -> None:
        self._power, self._lowest = power, known.min(axis=0)
        self.wide = (self._lowest > 0) & (known.max(axis=0) >= 10 * self._lowest)

    def __call__(self, places: Array) -> Array:
        if self._power == 1:
            return places
        # Far below the known places, where only extrapolation goes, it must stay finite.
        positive = np.where(self.wide, np.maximum(places, self._lowest / 10), 1)
        return np.where(
            self.wide, positive**self._power if self._power else np.log(positive), places
        )


class UnitBox:
    """Coordinates that span the places' own line, plane or box, each parameter's range being 1."""

    def __init__(self, known: Array) -> None:
        self._low, spread = known.min(axis=0), np.ptp(known, axis=0)
        self._spread = np.where(spread > 0, spread, np.maximum(abs(self._low), 1))
        scaled = (known - self._low) / self._spread
        self._centre = scaled.mean(axis=0)
        _, singular, axes = np.linalg.svd(scaled - self._centre, full_matrices=False)
        axes = axes[singular > 1e-9 * max(singular[0], 1)]
        self._axes = axes if len(axes) < known.shape[1] else np.eye(len(axes))

    def __call__(self, places: Array) -> Array:
        return np.asarray(((places - self._low) / self._spread - self._centre) @ self._axes.T)


def weigher(method: Method, known: Array) -> Weights:
    """Fitted once, for any number of places."""
    warp = Warp(known, method.power)
    box = UnitBox(warp(known))
    boxed = box(warp(known))
    if boxed.shape[1] == 0:
        return lambda place: np.full(len(known), 1 / len(known))
    weights = _in_simplex(boxed) if method.name == LINEAR else _by_kernel(method, boxed)
    return lambda place: weights(box(warp(place)))


def _in_simplex(known: Array) -> Weights:
    """Barycentric weights in the Delaunay simplex around a place, or else in the nearest one."""
    if known.shape[1] > _MOST_TRIANGULATED:
        return lambda place: _by_linear_program(known, place)
    if known.shape[1] == 1:
        order = np.unique(known[:, 0], return_index=True)[1]
        simplices = np.column_stack([order[:-1], order[1:]])
    else:
        from scipy.spatial import Delaunay

        simplices = Delaunay(known).simplices
    corners = np.concatenate([known[simplices], np.ones((*simplices.shape, 1))], axis=2)
    solid = abs(np.linalg.det(corners)) > 1e-12
    simplices = simplices[solid]
    # (corner, simplex, coordinate), since the smallest share is quickest found along the first axis
    inverses = np.linalg.inv(corners[solid]).transpose(2, 0, 1).copy()

    def weights(place: Array) -> Array:
        shares, found = inverses @ np.r_[place, 1], np.zeros(len(known))
        best = shares.min(axis=0).argmax()
        found[simplices[best]] = shares[:, best]
        return np.where(abs(found) > 1e-12, found, 0)

    return weights


def _by_linear_program(known: Array, place: Array) -> Array:
    """Of all blends that give the place, the Delaunay simplex's has the nearest corners.

    Outside the known places there is no such blend, and a plane is fitted to the nearest ones.
    """
    from scipy.optimize import linprog

    system, target = np.vstack([known.T, np.ones(len(known))]), np.r_[place, 1]
    distances = ((known - place) ** 2).sum(axis=1)
    solution = linprog(distances, A_eq=system, b_eq=target)
    if solution.success:
        return np.asarray(solution.x)
    nearest, found = np.argsort(distances)[: 4 * len(target)], np.zeros(len(known))
    found[nearest] = np.linalg.lstsq(system[:, nearest], target)[0]
    return found


def _by_kernel(method: Method, known: Array) -> Weights:
    """Simulations at one place share its weight."""
    places, which, counts = np.unique(known, axis=0, return_inverse=True, return_counts=True)
    lengths = method.lengths if method.name == GP else 1
    fit = _solved if len(places) <= _MOST_SOLVED else _solved_nearby
    weights = fit(method, places / lengths)
    return lambda place: (weights(place / lengths) / counts)[which]


def _solved(method: Method, known: Array) -> Weights:
    """A thin-plate spline, or the mean of a Gaussian process. Both are linear in the values."""
    from scipy.interpolate import RBFInterpolator

    if method.name == GP:
        kernel = {"kernel": "gaussian", "epsilon": 1, "degree": 0, "smoothing": method.nugget}
        process = RBFInterpolator(known, np.eye(len(known)), **kernel)
        return lambda place: process(place[None])[0]
    box = UnitBox(known)  # a spline needs places that span their space
    spline = RBFInterpolator(box(known), np.eye(len(known)), smoothing=1e-12)
    return lambda place: spline(box(place[None]))[0]


def _solved_nearby(method: Method, known: Array) -> Weights:
    def weights(place: Array) -> Array:
        nearest = np.argsort(((known - place) ** 2).sum(axis=1), kind="stable")[:_NEAREST]
        found = np.zeros(len(known))
        found[nearest] = _solved(method, known[nearest])(place)
        return found

    return weights
