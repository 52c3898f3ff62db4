"""Reconstruction errors, from their sums to the table's columns."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from studyrunner.data.description import Description

Vector = NDArray[np.float64]


def snapshot_nmse(differences: NDArray[Any], description: Description) -> Vector:
    """From standardised (snapshot, field, *space), each over the values that it has."""
    space, varies = tuple(range(2, differences.ndim)), description.scale > 0
    squares, sizes = (
        np.asarray(np.nansum(terms * description.cell_sizes, space, np.float64))[:, varies]
        for terms in (differences**2, ~np.isnan(differences))
    )
    with np.errstate(invalid="ignore"):
        shares = np.ma.masked_invalid(squares / sizes)  # a snapshot may lack a whole field
    return np.asarray(shares.mean(axis=1).filled(np.nan))


@dataclass(frozen=True)
class Errors:
    """Weighted sums per field, in standardised units."""

    squares: Vector
    spread: Vector  # of the data about the training mean
    sizes: Vector  # of the cells that the sums cover
    sample_squares: NDArray[np.float64]  # (sample, field): the terms of `squares`

    @property
    def sample_nmse(self) -> NDArray[np.float32]:
        """As (sample, field), without the constant fields. Its mean is `nmse`."""
        varies = self.sizes > 0
        mean_size = self.sizes[varies] / len(self.sample_squares)
        return np.asarray(self.sample_squares[:, varies] / mean_size, np.float32)

    @property
    def nmse(self) -> float:
        return self.mean(self.squares)

    def mean(self, sums: Vector) -> float:
        return float((sums[self.sizes > 0] / self.sizes[self.sizes > 0]).mean())

    def metrics(self, description: Description) -> dict[str, float]:
        squares, spread = self.squares * description.scale**2, self.spread * description.scale**2
        with np.errstate(divide="ignore", invalid="ignore"):
            metrics = {
                "nmse": self.nmse,
                "mean_nmse": self.mean(self.spread),
                "mse": squares.sum() / self.sizes.sum(),
                "energy": 1 - squares.sum() / spread.sum(),
            }
            for index, name in enumerate(description.fields if len(description.fields) > 1 else ()):
                metrics[f"mse_{name}"] = squares[index] / self.sizes[index]
                metrics[f"energy_{name}"] = 1 - squares[index] / spread[index]
        return {name: float(v) if np.isfinite(v) else np.nan for name, v in metrics.items()}
