"""Standardised snapshots, mapped from the cache."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from studyrunner.core.errors import DamagedFileError
from studyrunner.data.description import Description

VALUES = "values.f32"
FILES = (VALUES, "description.npz", "description.json")  # in the order written
BLOCK_VALUES = 1 << 23


def chunks(indices: NDArray[np.intp], width: int) -> Iterator[NDArray[np.intp]]:
    """The indices, in pieces whose snapshots of `width` values are comfortable in memory."""
    step = max(1, BLOCK_VALUES // 2 // width)
    return (indices[start : start + step] for start in range(0, len(indices), step))


def _field_shares(cell_sizes: NDArray[Any], coverage: NDArray[np.float64]) -> NDArray[np.float64]:
    varies = cell_sizes.reshape(len(cell_sizes), -1).any(axis=1)
    return np.asarray(varies / np.maximum(coverage, 1e-300) / varies.sum())


def loss_factors(cell_sizes: NDArray[Any], coverage: NDArray[np.float64]) -> NDArray[np.float64]:
    shares = _field_shares(cell_sizes, coverage)
    return np.asarray(cell_sizes * shares.reshape(-1, *(1 for _ in cell_sizes.shape[1:])))


@dataclass(frozen=True)
class Samples:
    """What a network is trained on and scored on: snapshots, or whole series."""

    values: Any  # (sample, field, ...) float32, indexed by arrays; NaN in gaps
    role: NDArray[np.int8]
    cell_sizes: NDArray[np.float32]  # broadcasts against one sample
    coverage: NDArray[np.float64]  # (field,): the size of all a training sample's cells
    has_gaps: bool

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.values.shape[1:])

    def indices(self, role: int) -> NDArray[np.intp]:
        return np.flatnonzero(self.role == role)

    @property
    def loss_factors(self) -> NDArray[np.float64]:
        """With it, a training sample's squared errors sum to its `nmse`."""
        return loss_factors(self.cell_sizes, self.coverage)

    @property
    def to_cell_sums(self) -> NDArray[np.float64]:
        """Per field: turns a sum weighted by `loss_factors` into one weighted by `cell_sizes`."""
        shares = _field_shares(self.cell_sizes, self.coverage)
        return np.asarray(np.divide(1, shares, out=np.zeros_like(shares), where=shares > 0))


@dataclass(frozen=True)
class Snapshots:
    folder: Path
    description: Description
    samples: Samples

    @staticmethod
    def exist(folder: Path) -> bool:
        """Whether they are all there, and whole."""
        try:
            description = Description.load(folder)
            return (folder / VALUES).stat().st_size == 4 * len(
                description.role
            ) * description.mean.size
        except (DamagedFileError, FileNotFoundError):
            return False

    @classmethod
    def open(cls, folder: Path) -> "Snapshots":
        description = Description.load(folder)
        values = np.asarray(np.memmap(folder / VALUES, np.float32, "r")).reshape(
            -1, *description.shape
        )
        cells, coverage = description.cell_sizes, description.coverage
        samples = Samples(values, description.role, cells, coverage, description.gaps > 0)
        return cls(folder, description, samples)
