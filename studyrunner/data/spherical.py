"""Means of latent vectors on a sphere, as LSH-VAE takes them between simulations."""

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]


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
