"""Refuses values that would make every score meaningless, before anything is trained on them."""

import numpy as np
from numpy.typing import NDArray

from studyrunner.core.errors import InputError
from studyrunner.data.description import ROLES, TEST, VALIDATION
from studyrunner.data.snapshots import chunks
from studyrunner.data.source import Source

_FARTHEST = 1e6  # deviations; single precision keeps about seven digits beside such a value
_REMEDY = "Mend it, or if it marks missing values, set data.fill_value to it."


def _place(source: Source, index: tuple[np.intp, ...]) -> str:
    return ", ".join(
        f"{axis} index {i}" for axis, i in zip(source.geometry.axes, index, strict=True)
    )


def refuse_spikes(squares: NDArray[np.float64], source: Source) -> None:
    """`squares` are the training data's about its mean, summed per (field, *space).

    One point that dwarfs all others together would set the field's scale, and hide the field.
    """
    for name, own in zip(source.fields, squares, strict=True):
        rest = np.delete(own, own.argmax()).sum()
        if 0 < rest * _FARTHEST**2 < own.max():
            place = _place(source, np.unravel_index(own.argmax(), own.shape))
            raise InputError(
                f"'{name}' has a training value at {place} (counted from 0) that is over a million "
                f"times as large as the fluctuations everywhere else. {_REMEDY}",
                ("data", "fields"),
            )


def refuse_unusable_held_out(
    values: NDArray[np.float32],
    role: NDArray[np.int8],
    simulation: NDArray[np.int64],
    weight: NDArray[np.float32],
    source: Source,
) -> None:
    """`values` are standardised, and `weight` is zero wherever they are left out."""
    counted = weight > 0
    for held in (VALIDATION, TEST):
        rows, seen = np.flatnonzero(role == held), np.zeros_like(counted)
        for chunk in chunks(rows, weight.size):
            block = values[chunk]
            seen |= ~np.isnan(block).all(axis=0)
            if (far := abs(block) > _FARTHEST).any():
                row, field, *point = index = np.unravel_index(far.argmax(), far.shape)
                own = simulation[chunk[row]]
                step = chunk[row] - np.argmax(simulation == own)
                raise InputError(
                    f"'{source.fields[field]}' lies {abs(block[index]):.2g} deviations from the "
                    f"training mean in the {ROLES[held]} data, at simulation {own}, snapshot "
                    f"{step}, {_place(source, tuple(point))} (counted from 0). {_REMEDY}",
                    ("data", ROLES[held]),
                )
        for name, wanted, there in zip(source.fields, counted, seen, strict=True):
            if len(rows) and wanted.any() and not (wanted & there).any():
                raise InputError(
                    f"'{name}' has no value in the {ROLES[held]} data at any point that the "
                    "training data covers, so no model can be scored on it. Change the split, or "
                    "leave the field out.",
                    ("data", ROLES[held]),
                )


def refuse_blank_held_out(role: NDArray[np.int8], is_zero: NDArray[np.bool_]) -> None:
    """An array that was made in full and filled in part ends in zeros."""
    for held in (VALIDATION, TEST):
        if (role == held).any() and is_zero[role == held].all():
            raise InputError(
                f"the {ROLES[held]} snapshots are zero everywhere. If they were never written, "
                "cut them with data.time, or set data.fill_value to 0.",
                ("data", ROLES[held]),
            )
