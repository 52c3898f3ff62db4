"""Streams a source into a float32 file, then standardises that file in place."""

import hashlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from studyrunner.core.errors import InputError
from studyrunner.data.snapshots import chunks
from studyrunner.data.source import Block, Source


class Spool:
    """Writes each value less the first one seen at its point.

    That keeps the digits of small fluctuations on a large offset through the cast to float32,
    and makes a constant point exactly zero.
    """

    def __init__(self, file: BinaryIO, source: Source) -> None:
        self._file, self._source = file, source
        self.shape = (len(source.fields), *source.geometry.shape)
        self.offset = np.full(self.shape, np.nan)
        self.digest = hashlib.sha256()
        self.simulation: list[int] = []
        self.time: list[float] = []
        self.step: list[float] = []  # counted within each simulation
        self.is_zero: list[bool] = []
        self.all_have_times = True
        self.empty = 0
        self._step = (-1, 0)  # the simulation being written, and its next time step

    def add(self, block: Block, simulation: int) -> None:
        start = self._step[1] if self._step[0] == simulation else 0
        values, steps = block.values, start + np.arange(len(block.values), dtype=float)
        self._step = simulation, start + len(values)
        times = steps if block.times is None else block.times
        finite = np.isfinite(values)
        if not finite.all():
            self._refuse(np.isinf(values), block, start, "is infinite")
            present = finite.reshape(len(values), -1).any(axis=1)
            self.empty += int((~present).sum())
            values, finite = values[present], finite[present]
            times, steps = times[present], steps[present]
        unseen = np.isnan(self.offset)
        if unseen.any() and len(values):
            first = np.take_along_axis(values, finite.argmax(axis=0)[None], axis=0)[0]
            self.offset[unseen] = first[unseen]
        shifted = np.empty(values.shape, np.float32)
        with np.errstate(over="ignore"):
            np.subtract(values, self.offset, out=shifted, casting="same_kind")
        if np.nanmax(np.abs(self.offset), initial=0) > 1e29 or (np.abs(shifted) > 1e29).any():
            self._refuse(np.abs(block.values) > 5e28, block, start, "is beyond 1e29")
        self._file.write(shifted.data)
        self.digest.update(shifted.data)
        self.simulation += [simulation] * len(values)
        self.time += times.tolist()
        self.step += steps.tolist()
        nonzero = ((values != 0) & finite).any(axis=tuple(range(1, values.ndim)))
        self.is_zero += np.ravel(~nonzero).tolist()
        self.all_have_times &= block.times is not None and bool(np.isfinite(times).all())

    def _refuse(self, bad: NDArray[np.bool_], block: Block, start: int, problem: str) -> None:
        if not bad.any():
            return
        index = np.unravel_index(bad.argmax(), bad.shape)
        axes = zip(self._source.geometry.axes, index[2:], strict=True)
        raise InputError(
            f"'{self._source.fields[index[1]]}' in {block.label} {problem} "
            f"({block.values[index]:.9g}) at simulation {block.simulation}, snapshot "
            f"{start + index[0]}, {', '.join(f'{axis} index {i}' for axis, i in axes)} (counted "
            "from 0). Mend it, or if it marks missing values, set data.fill_value to it."
        )


class Scaling:
    """The training mean field and each field's deviation, and their application."""

    def __init__(
        self, path: Path, spool: Spool, training: NDArray[np.intp], cells: NDArray[np.float64]
    ) -> None:
        self.values: Any = np.memmap(path, np.float32, "r+").reshape(-1, *spool.shape)
        self._space = tuple(range(1, len(spool.shape)))
        total, squares, self._seen = np.zeros((3, *spool.shape))
        low, high = np.full((2, *spool.shape), np.nan, np.float32)
        for block in self._blocks(training):
            low, high = np.fmin(low, np.fmin.reduce(block)), np.fmax(high, np.fmax.reduce(block))
            missing = np.isnan(block)
            block[missing] = 0
            self._seen += len(block) - missing.sum(axis=0)
            total += block.sum(axis=0, dtype=np.float64)
        self.masked = self._seen == 0
        self._centre = np.where(low == high, low, total / np.where(self.masked, np.nan, self._seen))
        for block in self._blocks(training):
            block -= self._centre.astype(np.float32)
            block[np.isnan(block)] = 0
            squares += np.einsum("n...,n...->...", block, block, dtype=np.float64)
        self.mean = spool.offset + self._centre
        self.total_size = (cells * self._seen).sum(self._space)
        self.point_squares = squares
        self.total_squares = (cells * squares).sum(self._space)

    def _blocks(self, indices: NDArray[np.intp]) -> Iterator[NDArray[np.float32]]:
        return (self.values[chunk] for chunk in chunks(indices, self.values[0].size))

    def scale(self, shared: bool) -> NDArray[np.float64]:
        varies = self.total_squares > 0
        if shared and varies.any():
            pooled = self.total_squares.sum() / self.total_size[varies].sum()
            return np.asarray(varies * np.sqrt(pooled))
        return np.asarray(np.sqrt(self.total_squares / np.where(varies, self.total_size, 1)))

    def apply(self, scale: NDArray[np.float64], used: NDArray[np.intp]) -> tuple[int, list[int]]:
        """Standardise; return the number of gaps, and the constant fields that vary after all."""
        gaps, varying_after_all = 0, set()
        divisor = np.where(scale > 0, scale, 1).reshape(-1, *(1 for _ in self._space))
        for chunk in chunks(used, self.values[0].size):
            block = self.values[chunk]
            block -= self._centre.astype(np.float32)
            block /= divisor.astype(np.float32)
            block[:, self.masked] = 0
            for field in np.flatnonzero(scale == 0):
                if np.nan_to_num(block[:, field]).any():
                    varying_after_all.add(int(field))
                block[:, field] = 0
            gaps += int(np.count_nonzero(np.isnan(block)))
            self.values[chunk] = block
        return gaps, sorted(varying_after_all)
