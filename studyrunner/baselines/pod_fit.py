"""How well the first 0, 1, 2, ... modes reconstruct held-out samples."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from studyrunner.baselines.pod import Matrix, Tiles
from studyrunner.data.snapshots import chunks
from studyrunner.statistics.errors import Errors

ModeSource = Callable[[slice, int], Matrix]  # a stretch of so many modes, scaled as the tiles are


@dataclass(frozen=True)
class InnerProducts:
    """In the norm of `nmse`, field by field, over the values that each sample has."""

    norms: Matrix  # (sample, field)
    sizes: Matrix  # (sample, field): the norms of ones
    dots: Matrix  # (field, sample, mode)
    grams: Matrix  # (field, sample, mode, mode); of one sample for all, unless there are gaps


@dataclass(frozen=True)
class Fit:
    errors: list[Errors]  # with 0, 1, 2, ... modes
    coefficients: Matrix  # (sample, mode)

    @property
    def nmse(self) -> Matrix:
        return np.array([errors.nmse for errors in self.errors])


def inner_products(
    tiles: Tiles, source: ModeSource, rank: int, indices: NDArray[np.intp]
) -> InnerProducts:
    fields, gappy = tiles.samples.shape[0], tiles.samples.has_gaps
    per_field = len(tiles.root) // fields
    norms, sizes = np.zeros((2, len(indices), fields))
    dots = np.zeros((fields, len(indices), rank))
    grams = np.zeros((fields, len(indices) if gappy else 1, rank, rank))
    for span in tiles.spans:
        modes = source(span, rank).astype(np.float64, copy=False)
        start, end = span.start, min(span.stop, len(tiles.root))
        for field in range(start // per_field, (end - 1) // per_field + 1):
            stretch = slice(max(start, field * per_field), min(end, (field + 1) * per_field))
            basis = np.ascontiguousarray(modes[:, stretch.start - start : stretch.stop - start])
            grams[field] += basis @ basis.T
            for rows, tile in tiles.of(indices, stretch):
                gaps = np.isnan(tile)
                tile[gaps] = 0
                norms[rows, field] += np.einsum("ij,ij->i", tile, tile)
                sizes[rows, field] += ~gaps @ tiles.root[stretch] ** 2
                dots[field, rows] += tile @ basis.T
                for row in np.flatnonzero(gaps.any(axis=1)):
                    grams[field, rows.start + row] -= basis[:, gaps[row]] @ basis[:, gaps[row]].T
    return InnerProducts(norms, sizes, dots, grams)


def fit(tiles: Tiles, source: ModeSource, rank: int, indices: NDArray[np.intp], count: int) -> Fit:
    """With up to `count` of the `rank` modes. With gaps, modes are fitted to what is there."""
    rank = min(rank, count)
    parts = chunks(indices, rank**2 if tiles.samples.has_gaps else rank)
    sums = [_series(inner_products(tiles, source, rank, part)) for part in parts]
    squares, sizes, coefficients = map(np.concatenate, zip(*sums, strict=True))
    to_cells = tiles.samples.to_cell_sums
    squares, sizes = np.maximum(squares, 0) * to_cells, sizes.sum(axis=0) * to_cells
    spread = squares[:, 0].sum(axis=0)
    by_count = (squares[:, min(modes, rank)] for modes in range(count + 1))
    return Fit([Errors(own.sum(axis=0), spread, sizes, own) for own in by_count], coefficients)


def _series(products: InnerProducts) -> tuple[Matrix, Matrix, Matrix]:
    """Per sample: squared errors (modes, field), sizes (field,), and coefficients.

    The modes are orthonormalised, in order, on each sample's own points. Then the fit with k modes
    is the first k terms of one series.
    """
    fields, _, rank = products.dots.shape
    lower = np.linalg.cholesky(products.grams.sum(axis=0) + 1e-12 * np.eye(rank))
    inverse = np.linalg.inv(lower)
    terms = (inverse @ products.dots.sum(axis=0)[..., None])[..., 0]
    squares = np.repeat(products.norms[:, None], rank + 1, axis=1)
    for field in range(fields):
        cross = (inverse @ products.dots[field][..., None])[..., 0]
        gram = inverse @ products.grams[field] @ inverse.swapaxes(1, 2)
        # Each term adds its own square, and twice its products with the terms before it.
        overlaps = ((np.tril(gram) + np.tril(gram, -1)) @ terms[..., None])[..., 0]
        squares[:, 1:, field] += (terms * (overlaps - 2 * cross)).cumsum(axis=1)
    return squares, products.sizes, terms
