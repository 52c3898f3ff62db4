"""A study's POD basis: its modes, and every snapshot's coefficients. Two files hold it."""

from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from studyrunner.core import files
from studyrunner.core.errors import DamagedFileError

Values = TypeVar("Values", bound=Any)  # a NumPy array, or a PyTorch tensor
BASIS = "basis"  # the files' stem, in a study's data/ and in an exported model
SUFFIXES = (".npy", ".npz")  # the modes, and all else; in the order written
_REFILLS = 12


@dataclass(frozen=True)
class BasisSummary:
    digest: str
    modes: int  # that are stored
    rank: int  # that a modal network takes at least
    floor: float  # the share of the validation variance that `rank` modes leave unexplained
    interpolation: float = 0.0  # in parametric data: about the `prediction_error` of POD


@dataclass(frozen=True)
class Basis:
    """The modes are orthonormal in the norm of `nmse`, so squared coefficients add up to that."""

    summary: BasisSummary
    modes: Any  # (mode, value) float32, of standardised and flattened snapshots; mapped
    coefficients: NDArray[np.float32]  # (snapshot, mode)
    unexplained: NDArray[np.float64]  # the training data's `nmse` with 0, 1, 2, ... modes
    is_complete: NDArray[np.bool_]  # whether the training data has no further modes
    # Inner products in that norm, field by field, which give any error in the full field:
    validation_norms: NDArray[np.float64]  # (snapshot, field)
    validation_dots: NDArray[np.float64]  # (field, snapshot, mode)
    grams: NDArray[np.float64]  # (field, mode, mode)

    @classmethod
    def open(cls, stem: Path) -> "Basis":
        arrays, path = files.read_arrays(stem.with_suffix(".npz")), stem.with_suffix(".npy")
        stored = (f.name for f in _SUMMARY if f"summary_{f.name}" in arrays)
        summary = BasisSummary(**{name: arrays.pop(f"summary_{name}").item() for name in stored})
        try:
            modes = np.asarray(np.load(path, mmap_mode="c"))  # writable, as PyTorch wants it
        except (OSError, ValueError, EOFError) as error:
            raise DamagedFileError(path, existed=path.exists()) from error
        return cls(summary, modes, **arrays)

    def without_snapshots(self) -> "Basis":
        """What a trained model needs of it."""
        none = np.empty(0)
        return replace(
            self,
            coefficients=self.coefficients[:0],
            validation_norms=none,
            validation_dots=none,
            grams=none,
        )

    def save_beside_modes(self, stem: Path) -> None:
        arrays = {f.name: getattr(self, f.name) for f in fields(self)[2:]}
        arrays |= {f"summary_{f.name}": getattr(self.summary, f.name) for f in _SUMMARY}
        files.write(stem.with_suffix(".npz"), files.pack(arrays))


_SUMMARY = fields(BasisSummary)


def cached_stem(cache: Path, digest: str) -> Path:
    """Where workers find a basis: beside the snapshots."""
    return cache / f"{BASIS}-{digest}"


def copy_basis(summary: BasisSummary, source: Path, target: Path) -> None:
    """Unless the target holds that basis already."""
    if summary_at(target) == summary:
        return
    target.with_suffix(".npz").unlink(missing_ok=True)  # or it could be left beside other modes
    for suffix in SUFFIXES:
        files.copy(source.with_suffix(suffix), target.with_suffix(suffix))


def summary_at(stem: Path) -> BasisSummary | None:
    """None unless a whole basis is there."""
    try:
        return Basis.open(stem).summary
    except DamagedFileError:
        return None


def project(x: Values, gaps: Values | None, modes: Values, factors: Values) -> Values:
    """The coefficients of flattened snapshots that are zero in their gaps.

    Gaps are filled from the modes again and again, which tends to the best fit of the other values.
    """
    coefficients: Values = (x * factors) @ modes.T
    for _ in range(0 if gaps is None else _REFILLS):
        coefficients = ((x + gaps * (coefficients @ modes)) * factors) @ modes.T
    return coefficients
