"""The linear baseline: proper orthogonal decomposition of the standardised training data."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from studyrunner.data.description import TRAINING
from studyrunner.data.snapshots import Samples
from studyrunner.data.standardise import chunks

Matrix = NDArray[np.float64]

_DIRECT = 2500  # samples, up to which their whole Gram matrix is diagonalised
_TOLERANCE = 1e-5  # on the variance left unexplained, relative, for larger sets
_REFILL_MODES, _REFILLS = 20, 4
_SLAB = 1 << 23


class Pod:
    """Modes that are optimal in the weighted norm of `nmse`.

    Only the modes' combinations of training samples are stored, never the modes, and the data is
    streamed, so memory does not grow with the data.
    """

    def __init__(self, samples: Samples, count: int) -> None:
        self._samples, self._training = samples, samples.indices(TRAINING)
        self._width = int(np.prod(samples.shape))
        self._values: Any = samples.values.reshape(-1, self._width)
        share = np.where(samples.varies, 1 / np.maximum(samples.coverage, 1e-300), 0)
        weight = samples.weight * share.reshape(-1, *(1 for _ in samples.shape[1:]))
        self._root = np.sqrt(np.broadcast_to(weight, samples.shape)).ravel()
        self._fill: dict[int, Matrix] = {}  # per slab, the estimates for the training gaps
        for _ in range(_REFILLS if samples.has_gaps else 0):
            self._refill(self._fit(min(_REFILL_MODES, max(1, len(self._training) // 8)))[0])
        self._vectors, self._singular = self._fit(count)

    def _spans(self) -> Iterator[slice]:
        step = max(64, _SLAB // len(self._training))
        return (slice(start, start + step) for start in range(0, self._width, step))

    def _slab(self, indices: NDArray[np.intp], span: slice) -> Matrix:
        return np.asarray(self._values[indices, span] * self._root[span])

    def _training_slabs(self) -> Iterator[tuple[slice, Matrix]]:
        for span in self._spans():
            slab = self._slab(self._training, span)
            if self._samples.has_gaps:
                slab[np.isnan(slab)] = self._fill.get(span.start, 0)
            yield span, slab

    def _refill(self, vectors: Matrix) -> None:
        """Estimate the gaps from the leading modes (Everson and Sirovich's gappy POD)."""
        for span, slab in self._training_slabs():
            gaps = np.isnan(self._values[self._training, span])
            self._fill[span.start] = (vectors @ (vectors.T @ slab))[gaps]

    def _fit(self, count: int) -> tuple[Matrix, Matrix]:
        """The leading left singular vectors and values."""
        if len(self._training) <= _DIRECT:
            values, vectors = np.linalg.eigh(sum(s @ s.T for _, s in self._training_slabs()))
        else:
            values, vectors = self._krylov(count)
        values, vectors = values[::-1][:count], vectors[:, ::-1][:, :count]
        kept = values > 1e-13 * values[0]
        return vectors[:, kept], np.sqrt(values[kept])

    def _krylov(self, count: int) -> tuple[Matrix, Matrix]:
        """Block Lanczos on the Gram matrix, until the leading eigenvalues stand still."""
        size = len(self._training)
        total = sum(float(np.vdot(slab, slab)) for _, slab in self._training_slabs())
        block = np.random.default_rng(0).standard_normal((size, min(count + 16, size)))
        basis, image, left = np.empty((size, 0)), np.empty((size, 0)), np.inf
        while True:
            for _ in range(2):
                block = np.linalg.qr(block - basis @ (basis.T @ block))[0]
            block = block[:, : size - basis.shape[1]]
            basis = np.hstack([basis, block])
            block = np.asarray(sum(s @ (s.T @ block) for _, s in self._training_slabs()))
            image = np.hstack([image, block])
            values, vectors = np.linalg.eigh(basis.T @ image)
            before, left = left, total - values[-count:].sum()
            if before - left <= _TOLERANCE * left + 1e-12 * total or basis.shape[1] == size:
                return values, basis @ vectors

    def _modes(self) -> Iterator[tuple[slice, Matrix]]:
        for span, slab in self._training_slabs():
            yield span, (self._vectors / self._singular).T @ slab

    def errors(self, indices: NDArray[np.intp], count: int) -> Matrix:
        """`nmse` with 0, 1, ..., `count` modes. With gaps, modes are fitted to what is there."""
        rank = len(self._singular)
        pieces = list(chunks(indices, (rank * rank + self._width) // 16 + 1))
        sums = [self._sums(piece) for piece in pieces]
        squares, weights = sum(s for s, _ in sums), sum(w for _, w in sums)
        scored = np.asarray(weights) > 0
        curve = (np.asarray(squares)[:, scored] / np.asarray(weights)[scored]).mean(axis=1)
        return np.asarray(np.maximum(curve, 0)[np.minimum(np.arange(count + 1), rank)])

    def _sums(self, indices: NDArray[np.intp]) -> tuple[Matrix, Matrix]:
        """Per field: squared errors for each number of modes, and the weight that they sum over."""
        rank, fields = len(self._singular), self._samples.shape[0]
        field_of = np.arange(self._width) // (self._width // fields)
        gappy = self._samples.has_gaps
        norms, weights = np.zeros((2, fields))
        dots = np.zeros((fields, len(indices), rank))
        grams = np.zeros((fields, len(indices) if gappy else 1, rank, rank))
        for span, modes in self._modes():
            slab = self._slab(indices, span)
            for field in np.unique(field_of[span]):
                own = field_of[span] == field
                part, basis = slab[:, own], modes[:, own]
                gaps = np.isnan(part)
                part[gaps] = 0
                norms[field] += np.vdot(part, part)
                weights[field] += (~gaps).sum(axis=0) @ self._root[span][own] ** 2
                dots[field] += part @ basis.T
                grams[field] += basis @ basis.T
                for row in np.flatnonzero(gaps.any(axis=1)):
                    grams[field, row] -= basis[:, gaps[row]] @ basis[:, gaps[row]].T
        # Orthonormalise the modes, in order, on each sample's own points: then the fit with k
        # modes is the first k terms of one series.
        lower = np.linalg.cholesky(grams.sum(axis=0) + 1e-12 * np.eye(rank))
        inverse = np.linalg.inv(lower)
        terms = (inverse @ dots.sum(axis=0)[..., None])[..., 0]
        squares = np.empty((rank + 1, fields))
        for field in range(fields):
            cross = (terms * (inverse @ dots[field][..., None])[..., 0]).sum(axis=0)
            gram = inverse @ grams[field] @ inverse.swapaxes(1, 2)
            pairs = (
                np.einsum("ni,nij,nj->ij", terms, gram, terms)
                if gappy
                else terms.T @ terms * gram[0]
            )
            fitted = pairs.cumsum(axis=0).cumsum(axis=1).diagonal()
            squares[:, field] = norms[field] + np.r_[0, fitted - 2 * cross.cumsum()]
        return squares, weights
