"""The linear baseline: proper orthogonal decomposition of the standardised training data."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from studyrunner.data.description import TRAINING
from studyrunner.data.snapshots import Samples, chunks

Matrix = NDArray[np.float64]

_DIRECT = 2500  # samples, up to which their whole Gram matrix is diagonalised
_TOLERANCE = 1e-5  # on the variance left unexplained, relative, for larger sets
_REFILL_MODES, _REFILLS = 20, 4
_TILE = 1 << 22  # values in memory at a time
_STRETCH = 1 << 16  # consecutive values that a disk reads efficiently


@dataclass(frozen=True)
class Fit:
    """Held-out samples, as 0, 1, 2, ... modes reconstruct them."""

    sample_nmse: Matrix  # (modes, sample, field), without the constant fields
    coefficients: Matrix  # (sample, mode)

    @property
    def nmse(self) -> Matrix:
        return np.asarray(self.sample_nmse.mean(axis=(1, 2)))


class Pod:
    """Modes that are optimal in the weighted norm of `nmse`.

    The data is streamed in tiles, and only the modes' combinations of training samples are stored,
    never the modes. So memory does not grow with the size of a sample.
    """

    def __init__(self, samples: Samples, count: int) -> None:
        self._samples, self._training = samples, samples.indices(TRAINING)
        width = int(np.prod(samples.shape))
        self._values: Any = samples.values.reshape(-1, width)
        self._root = np.sqrt(np.broadcast_to(samples.loss_factors, samples.shape)).ravel()
        self._direct = len(self._training) <= _DIRECT
        step = max(1, _TILE // len(self._training)) if self._direct else min(width, _STRETCH)
        self._spans = [slice(start, start + step) for start in range(0, width, step)]
        self._height = max(1, _TILE // step)
        self._fill: dict[tuple[int, int], Matrix] = {}  # per tile, the estimates for its gaps
        for _ in range(_REFILLS if samples.has_gaps else 0):
            self._refill(self._decompose(min(_REFILL_MODES, max(1, len(self._training) // 8)))[0])
        self._vectors, self._singular = self._decompose(count)

    def _tiles(self, indices: NDArray[np.intp], span: slice) -> Iterator[tuple[slice, Matrix]]:
        for start in range(0, len(indices), self._height):
            rows = slice(start, start + self._height)
            yield rows, self._values[indices[rows], span] * self._root[span]

    def _training_tiles(self, span: slice) -> Iterator[tuple[slice, Matrix]]:
        for rows, tile in self._tiles(self._training, span):
            if self._samples.has_gaps:
                tile[np.isnan(tile)] = self._fill.get((rows.start, span.start), 0)
            yield rows, tile

    def _combine(self, vectors: Matrix, span: slice) -> Matrix:
        """Each vector's combination of the training samples."""
        return np.asarray(sum(vectors[rows].T @ tile for rows, tile in self._training_tiles(span)))

    def _refill(self, vectors: Matrix) -> None:
        """Estimate the gaps from the leading modes (Everson and Sirovich's gappy POD)."""
        for span in self._spans:
            modes = self._combine(vectors, span)
            for rows, tile in self._tiles(self._training, span):
                self._fill[rows.start, span.start] = (vectors[rows] @ modes)[np.isnan(tile)]

    def _decompose(self, count: int) -> tuple[Matrix, Matrix]:
        """The leading left singular vectors and values."""
        if self._direct:
            tiles = (tile for span in self._spans for _, tile in self._training_tiles(span))
            values, vectors = np.linalg.eigh(sum(tile @ tile.T for tile in tiles))
        else:
            values, vectors = self._krylov(count)
        values, vectors = values[::-1][:count], vectors[:, ::-1][:, :count]
        kept = values > 1e-13 * values[0]
        return vectors[:, kept], np.sqrt(values[kept])

    def _krylov(self, count: int) -> tuple[Matrix, Matrix]:
        """Block Lanczos on the Gram matrix, until the leading eigenvalues stand still."""
        size = len(self._training)
        block = np.random.default_rng(0).standard_normal((size, min(count + 16, size)))
        basis, image, left = np.empty((size, 0)), np.empty((size, 0)), np.inf
        while True:
            for _ in range(2):
                block = np.linalg.qr(block - basis @ (basis.T @ block))[0]
            fresh = block[:, : size - basis.shape[1]]
            block, total = np.zeros_like(fresh), 0.0
            for span in self._spans:
                combined = self._combine(fresh, span)
                for rows, tile in self._training_tiles(span):
                    block[rows] += tile @ combined.T
                    total += float(np.vdot(tile, tile))
            basis, image = np.hstack([basis, fresh]), np.hstack([image, block])
            values, vectors = np.linalg.eigh(basis.T @ image)
            before, left = left, total - values[-count:].sum()
            if before - left <= _TOLERANCE * left + 1e-12 * total or basis.shape[1] == size:
                return values, basis @ vectors

    def fit(self, indices: NDArray[np.intp], count: int) -> Fit:
        """With up to `count` modes. With gaps, modes are fitted to what is there."""
        rank = len(self._singular)
        sums = [self._sums(part) for part in chunks(indices, rank ** (1 + self._samples.has_gaps))]
        squares, sizes, coefficients = map(np.concatenate, zip(*sums, strict=True))
        varies = sizes.any(axis=0)
        errors = np.maximum(squares[..., varies], 0) / sizes.mean(axis=0)[varies]
        return Fit(errors.swapaxes(0, 1)[np.minimum(np.arange(count + 1), rank)], coefficients)

    def _sums(self, indices: NDArray[np.intp]) -> tuple[Matrix, Matrix, Matrix]:
        """Per sample: squared errors (modes, field), cell sizes (field,), and coefficients."""
        rank, fields = len(self._singular), self._samples.shape[0]
        per_field, gappy = len(self._root) // fields, self._samples.has_gaps
        norms, sizes = np.zeros((2, len(indices), fields))
        dots = np.zeros((fields, len(indices), rank))
        grams = np.zeros((fields, len(indices) if gappy else 1, rank, rank))
        for span in self._spans:
            modes = self._combine(self._vectors / self._singular, span)
            field_of = np.arange(*span.indices(len(self._root))) // per_field
            for field in np.unique(field_of):
                own = np.flatnonzero(field_of == field)
                basis, stretch = modes[:, own], slice(span.start + own[0], span.start + own[-1] + 1)
                grams[field] += basis @ basis.T
                for rows, tile in self._tiles(indices, stretch):
                    gaps = np.isnan(tile)
                    tile[gaps] = 0
                    norms[rows, field] += np.einsum("ij,ij->i", tile, tile)
                    sizes[rows, field] += ~gaps @ self._root[stretch] ** 2
                    dots[field, rows] += tile @ basis.T
                    for row in np.flatnonzero(gaps.any(axis=1)):
                        grams[field, rows.start + row] -= (
                            basis[:, gaps[row]] @ basis[:, gaps[row]].T
                        )
        # Orthonormalise the modes, in order, on each sample's own points: then the fit with k
        # modes is the first k terms of one series.
        lower = np.linalg.cholesky(grams.sum(axis=0) + 1e-12 * np.eye(rank))
        inverse = np.linalg.inv(lower)
        terms = (inverse @ dots.sum(axis=0)[..., None])[..., 0]
        squares = np.repeat(norms[:, None], rank + 1, axis=1)
        for field in range(fields):
            cross = (inverse @ dots[field][..., None])[..., 0]
            gram = inverse @ grams[field] @ inverse.swapaxes(1, 2)
            # Each term adds its own square, and twice its products with the terms before it.
            overlaps = ((np.tril(gram) + np.tril(gram, -1)) @ terms[..., None])[..., 0]
            squares[:, 1:, field] += (terms * (overlaps - 2 * cross)).cumsum(axis=1)
        return squares, sizes, terms
