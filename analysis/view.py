"""Reduces snapshots of any geometry to something small that can be drawn."""

import math
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import NDArray

from studyrunner.data.geometry import Geometry

_MOST_MARKERS = 4000


@dataclass(frozen=True)
class Plane:
    """A `curve` over x, an `image` with rows along y, or scattered `markers`."""

    name: str
    kind: str
    x: NDArray[np.float64]
    y: NDArray[np.float64]
    labels: tuple[str, str]
    sources: NDArray[np.intp]  # (*drawn shape, k): the data's points that each drawn value blends
    weights: NDArray[np.float64] | None = None  # the same shape; NaN outside the mesh

    def take(self, values: NDArray[Any]) -> NDArray[np.float32]:
        """(..., point) to (..., *drawn shape)."""
        picked = values[..., self.sources]
        blended = picked[..., 0] if self.weights is None else (picked * self.weights).sum(axis=-1)
        return np.asarray(blended, np.float32)

    @property
    def aspect(self) -> float:
        """Width over height, as drawn."""
        if self.kind == "curve" or not np.ptp(self.y):
            return 1.8
        return float(np.ptp(self.x) / np.ptp(self.y))


def planes(geometry: Geometry, most: int) -> list[Plane]:
    """Together they hold about `most` values at most."""
    if geometry.points is not None:
        return _point_planes(geometry, geometry.points, most)
    numbers = np.arange(math.prod(geometry.shape)).reshape(geometry.shape)
    axes = sorted(a for a, n in zip(geometry.axes, geometry.shape, strict=True) if n > 1)
    if len(axes) < 2:
        axis = axes[0] if axes else geometry.axes[0]
        kept = np.argsort(geometry.line(axis))[:: -(-numbers.size // min(most, 2000))]
        labels = geometry.label(axis), ""
        return [Plane("", "curve", geometry.line(axis)[kept], np.empty(0), labels, kept[:, None])]
    found = []
    for across, up in combinations(axes, 2):
        stride = 1
        while (
            math.prod(-(-len(geometry.line(a)) // stride) for a in (across, up))
            * math.comb(len(axes), 2)
            > most
        ):
            stride += 1
        kept_lines = {a: np.argsort(geometry.line(a))[::stride] for a in (across, up)}
        middle = {a: len(geometry.line(a)) // 2 for a in geometry.axes if a not in kept_lines}
        index = middle | {across: kept_lines[across][None, :], up: kept_lines[up][:, None]}
        name = ", ".join(f"{a} = {geometry.line(a)[i]:.3g}" for a, i in middle.items() if a in axes)
        x, y = (geometry.line(a)[kept_lines[a]] for a in (across, up))
        sources = numbers[tuple(index[a] for a in geometry.axes)][..., None]
        found.append(
            Plane(name, "image", x, y, (geometry.label(across), geometry.label(up)), sources)
        )
    return found


def _point_planes(geometry: Geometry, points: NDArray[np.float64], most: int) -> list[Plane]:
    extent = np.ptp(points, axis=0)
    axes = np.flatnonzero(extent > 1e-9 * extent.max()).tolist() or [0]
    names = [geometry.label(name) for name in "xyz"]
    if len(axes) == 1:
        kept = np.argsort(points[:, axes[0]])[:: -(-len(points) // min(most, 2000))]
        return [
            Plane(
                "", "curve", points[kept, axes[0]], np.empty(0), (names[axes[0]], ""), kept[:, None]
            )
        ]
    if len(axes) == 2 and geometry.triangles is not None and len(geometry.triangles):
        return [
            _raster(points[:, axes], geometry.triangles, most, (names[axes[0]], names[axes[1]]))
        ]
    found = []
    for across, up in combinations(axes, 2):
        count, name = min(most // math.comb(len(axes), 2), _MOST_MARKERS), ""
        kept = np.arange(len(points))[:: -(-len(points) // count)]
        for depth in set(axes) - {across, up}:  # the points nearest to the middle plane
            middle = np.median(points[:, depth])
            count = min(count, round(1.5 * len(points) ** (2 / 3)))
            kept, name = (
                np.argsort(abs(points[:, depth] - middle))[:count],
                f"{'xyz'[depth]} ≈ {middle:.3g}",
            )
        x, y = points[kept, across], points[kept, up]
        found.append(Plane(name, "markers", x, y, (names[across], names[up]), kept[:, None]))
    return found


def _raster(
    points: NDArray[np.float64], triangles: NDArray[np.int64], most: int, labels: tuple[str, str]
) -> Plane:
    """A mesh on a regular grid, linear within each triangle, and empty in its holes."""
    from scipy.spatial import KDTree

    low, extent = points.min(axis=0), np.ptp(points, axis=0)
    counts = np.maximum(extent * math.sqrt(most / extent.prod()), 2).astype(int)
    x, y = (low[i] + extent[i] * (np.arange(counts[i]) + 0.5) / counts[i] for i in (0, 1))
    pixels = np.stack(np.meshgrid(x, y), axis=-1).reshape(-1, 2)
    tree = KDTree(points[triangles].mean(axis=1))
    near = triangles[np.reshape(tree.query(pixels, min(32, len(triangles)))[1], (len(pixels), -1))]
    arms = points[near] - pixels[:, None, None]
    after, last = np.roll(arms, -1, axis=2), np.roll(arms, -2, axis=2)
    areas = after[..., 0] * last[..., 1] - after[..., 1] * last[..., 0]
    with np.errstate(divide="ignore", invalid="ignore"):
        shares = np.nan_to_num(areas / areas.sum(axis=2, keepdims=True), nan=-1)
    chosen = np.arange(len(pixels)), shares.min(axis=2).argmax(axis=1)
    weights = np.where(shares[chosen].min(axis=1, keepdims=True) > -1e-6, shares[chosen], np.nan)
    shape = (len(y), len(x), 3)
    return Plane("", "image", x, y, labels, near[chosen].reshape(shape), weights.reshape(shape))
