"""Between simulations: weights in parameter space, and spherical means of latents."""

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]


def _unit_box(known: Array, place: Array) -> tuple[Array, Array]:
    """In coordinates that span the samples' own line, plane or box, each parameter's range 1."""
    low, spread = known.min(axis=0), np.ptp(known, axis=0)
    spread = np.where(spread > 0, spread, np.maximum(abs(low), 1))
    known, place = (known - low) / spread, (place - low) / spread
    centre = known.mean(axis=0)
    _, singular, axes = np.linalg.svd(known - centre, full_matrices=False)
    axes = axes[singular > 1e-9 * max(singular[0], 1)]
    axes = axes if len(axes) < known.shape[1] else np.eye(len(axes))
    return (known - centre) @ axes.T, (place - centre) @ axes.T


def enclosing_weights(known: Array, place: Array) -> Array:
    """Barycentric weights in the Delaunay simplex around `place`, or else in the nearest one."""
    known, place = _unit_box(known, place)
    weights = np.zeros(len(known))
    if known.shape[1] == 0:
        return weights + 1 / len(known)
    if known.shape[1] == 1:
        order = np.unique(known[:, 0], return_index=True)[1]
        simplices = np.column_stack([order[:-1], order[1:]])
    else:
        from scipy.spatial import Delaunay

        simplices = Delaunay(known).simplices
    corners = np.concatenate([known[simplices], np.ones((*simplices.shape, 1))], axis=2)
    solid = abs(np.linalg.det(corners)) > 1e-12
    shares = np.linalg.solve(corners[solid].swapaxes(1, 2), np.r_[place, 1][:, None])[..., 0]
    best = shares.min(axis=1).argmax()
    weights[simplices[solid][best]] = shares[best]
    return np.where(abs(weights) > 1e-12, weights, 0)


def radial_weights(known: Array, place: Array) -> Array:
    """Those of thin-plate-spline interpolation, which is linear in the values."""
    from scipy.interpolate import RBFInterpolator

    known, place = _unit_box(known, place)
    if known.shape[1] == 0:
        return np.full(len(known), 1 / len(known))
    spline = RBFInterpolator(known, np.eye(len(known)), smoothing=1e-12)
    return np.asarray(spline(place[None])[0])


def spherical_mean(vectors: Array, weights: Array) -> Array:
    """The weighted mean length, times the weighted mean direction on the unit sphere.

    For two vectors this is slerp with length. Where the direction is not defined (opposite or
    zero vectors, or a single dimension), the mean is linear.
    """
    linear: Array = weights @ vectors
    lengths = np.linalg.norm(vectors, axis=1)
    if lengths.min() <= 1e-12 * lengths.max():
        return linear
    units = vectors / lengths[:, None]
    if (units @ units.T).min() < -1 + 1e-9:
        return linear
    direction = units[weights.argmax()]
    for _ in range(100):  # Buss and Fillmore's iteration; for two vectors one step is exact
        along = np.clip(units @ direction, -1, 1)
        across = units - along[:, None] * direction
        angles = np.arctan2(np.linalg.norm(across, axis=1), along)
        step = weights @ (across / np.sinc(angles / np.pi)[:, None])
        size = np.linalg.norm(step)
        direction = np.cos(size) * direction + np.sinc(size / np.pi) * step
        direction /= np.linalg.norm(direction)
        if size < 1e-12:
            break
    return np.asarray(weights @ lengths * direction)


def slerp(a: Array, b: Array, share: float) -> Array:
    return spherical_mean(np.array([a, b], float), np.array([1 - share, share]))
