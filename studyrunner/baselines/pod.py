"""Proper orthogonal decomposition of the standardised training data, a tile at a time."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from studyrunner.data.description import TRAINING
from studyrunner.data.snapshots import Samples

Matrix = NDArray[Any]

_DIRECT = 2500  # samples, up to which their whole Gram matrix is diagonalised
_TOLERANCE = 1e-3  # for larger sets: what one more step would gain, of the unexplained variance
_REFILL_MODES, _REFILLS = 20, 4
_TILE = 1 << 22  # values in memory at a time
_STRETCH = 1 << 13  # consecutive values that a disk reads efficiently


class Tiles:
    """Flattened samples, scaled so that their plain inner product is that of `nmse`."""

    root: NDArray[np.float64]  # per value: the factor that it is scaled by

    def __init__(self, samples: Samples) -> None:
        self.samples = samples
        self.root = np.sqrt(np.broadcast_to(samples.loss_factors, samples.shape)).ravel()
        self._values: Any = samples.values.reshape(-1, len(self.root))
        count = len(samples.indices(TRAINING))
        self.is_small = count <= _DIRECT  # then a tile holds every training sample
        step = min(len(self.root), max(1, _TILE // count) if self.is_small else _STRETCH)
        self.spans = [slice(start, start + step) for start in range(0, len(self.root), step)]
        self._height = max(1, _TILE // step, count if self.is_small else 1)

    def of(
        self, indices: NDArray[np.intp], span: slice, precision: type = np.float64
    ) -> Iterator[tuple[slice, Matrix]]:
        root: Matrix = self.root[span].astype(precision)
        for start in range(0, len(indices), self._height):
            rows = slice(start, start + self._height)
            tile = self._values[indices[rows], span].astype(precision, copy=False)
            tile *= root
            yield rows, tile


class Pod:
    """Modes that are optimal in the weighted norm of `nmse`.

    Only the modes' combinations of training samples are held, so memory does not grow with the
    size of a sample. The first `count` are converged; `most` are found if they come cheaply.
    """

    def __init__(self, tiles: Tiles, count: int, most: int = 0) -> None:
        self._tiles, self._training = tiles, tiles.samples.indices(TRAINING)
        self._precision: type = np.float64 if tiles.is_small else np.float32
        self._fill: dict[tuple[int, int], Matrix] = {}  # per tile, the estimates for its gaps
        for _ in range(_REFILLS if tiles.samples.has_gaps else 0):
            few = min(_REFILL_MODES, max(1, len(self._training) // 8))
            self._refill(self._decompose(few, few)[0])
        self._vectors, energies, total = self._decompose(count, max(count, most))
        self._singular = np.sqrt(energies)
        self.rank = len(energies)
        left = np.maximum(total - np.cumsum([0, *energies]), 0)
        self.unexplained = left / len(self._training)  # `nmse` with 0, 1, 2, ... modes

    def modes(self, span: slice, count: int) -> Matrix:
        """A stretch of the first modes, scaled as the tiles are."""
        return self._combine((self._vectors / self._singular)[:, :count], span)

    def _training_tiles(self, span: slice) -> Iterator[tuple[slice, Matrix]]:
        for rows, tile in self._tiles.of(self._training, span, self._precision):
            if self._tiles.samples.has_gaps:
                tile[np.isnan(tile)] = self._fill.get((rows.start, span.start), 0)
            yield rows, tile

    def _combine(self, vectors: Matrix, span: slice) -> Matrix:
        """Each vector's combination of the training samples."""
        vectors = vectors.astype(self._precision, copy=False)
        return np.asarray(sum(vectors[rows].T @ tile for rows, tile in self._training_tiles(span)))

    def _refill(self, vectors: Matrix) -> None:
        """Estimate the gaps from the leading modes (Everson and Sirovich's gappy POD)."""
        for span in self._tiles.spans:
            modes = self._combine(vectors, span)
            for rows, tile in self._tiles.of(self._training, span, self._precision):
                self._fill[rows.start, span.start] = (vectors[rows] @ modes)[np.isnan(tile)]

    def _decompose(self, count: int, most: int) -> tuple[Matrix, Matrix, float]:
        """The leading left singular vectors, their squared singular values, and the sum of all."""
        if self._tiles.is_small:
            tiles = (tile for span in self._tiles.spans for _, tile in self._training_tiles(span))
            values, vectors = np.linalg.eigh(sum(tile @ tile.T for tile in tiles))
            total, rounding = float(values.sum()), 1e-13
        else:
            (values, vectors, total), rounding = self._krylov(count, most), 1e-7
        values, vectors = values[::-1][:most], vectors[:, ::-1][:, :most]
        kept = values > rounding * values[0]
        return vectors[:, kept], values[kept], total

    def _times_gram(self, block: Matrix) -> tuple[Matrix, float]:
        """The Gram matrix's product with a block, and its trace."""
        image, trace = np.zeros_like(block), 0.0
        for span in self._tiles.spans:
            combined = self._combine(block, span)
            for rows, tile in self._training_tiles(span):
                image[rows] += tile @ combined.T
                trace += float(np.einsum("ij,ij->i", tile, tile).sum(dtype=np.float64))
        return image, trace

    def _krylov(self, count: int, most: int) -> tuple[Matrix, Matrix, float]:
        """Block Lanczos on the Gram matrix, until the leading eigenvectors stand still."""
        size = len(self._training)
        block = np.random.default_rng(0).standard_normal((size, min(most + 16, size)))
        basis, image = np.empty((2, size, 0))
        while True:
            for _ in range(2 if basis.size else 1):
                block = np.linalg.qr(block - basis @ (basis.T @ block))[0]
            fresh = block[:, : size - basis.shape[1]]
            block, total = self._times_gram(fresh)
            basis, image = np.hstack([basis, fresh]), np.hstack([image, block])
            values, vectors = np.linalg.eigh(basis.T @ image)
            top, leading = values[-count:], vectors[:, -count:]
            residuals = ((image @ leading - basis @ leading * top) ** 2).sum(axis=0)
            gain = (residuals / np.maximum(top, 1e-7 * total)).sum()
            if gain <= _TOLERANCE * (total - top.sum()) + 1e-6 * total or basis.shape[1] == size:
                return values[-most:], basis @ vectors[:, -most:], total
