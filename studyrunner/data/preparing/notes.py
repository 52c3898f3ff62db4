"""What the user should know about the prepared data."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from studyrunner.data.description import TRAINING
from studyrunner.data.preparing.gathering import Gathered

_LONGEST_START_UP = 1 / 3  # of the training snapshots


def on_values(
    data: Gathered, masked: NDArray[np.bool_], scale: NDArray[np.float64], gaps: int
) -> list[str]:
    fields, empty = data.source.fields, data.spool.empty
    constant = [name for name, deviation in zip(fields, scale, strict=True) if not deviation]
    backwards = (np.diff(data.time) <= 0) & (np.diff(data.simulation) == 0)
    is_zero = np.array(data.spool.is_zero)
    ends_in_zeros = is_zero & np.r_[np.diff(data.simulation) > 0, True]
    points = data.source.geometry.points
    twice = 0 if points is None else len(points) - len(np.unique(points, axis=0))
    notes = {
        f"Time does not advance after {backwards.sum():,} of the snapshots. They are taken in the "
        "order stored; check it, since the split follows it.": backwards.any(),
        f"Constant, and left out of all averages: {', '.join(constant)}.": constant,
        f"{masked.any(axis=0).sum():,} points are masked, and left out of loss, metrics "
        "and POD.": masked.any(),
        f"{gaps:,} scattered values are missing, and left out of loss, metrics and POD.": gaps,
        f"{empty:,} snapshots hold no value at all, and are skipped.": empty,
        f"{is_zero.sum():,} snapshots are zero everywhere, the last of a simulation among them. If "
        "they were never written, cut them with data.time.": ends_in_zeros.any(),
        f"{twice:,} points lie where another does, as on a seam. All are kept.": twice,
    }
    return [note for note, applies in notes.items() if applies]


def on_start_up(data: Gathered, energies: NDArray[np.float64], skipped: int) -> Iterator[str]:
    """`energies` are the snapshots' shares of the variance; `skipped` steps are cut already."""
    training = data.role == TRAINING
    steps = np.array(data.spool.step, np.int64)[training]
    shares = np.cumsum(np.bincount(steps, energies[training])) / energies[training].sum()
    counts = np.cumsum(np.bincount(steps))
    end = int(np.argmax(shares - counts / counts[-1]))  # the last step with more than its part
    if shares[end] > 0.5 and counts[end] <= _LONGEST_START_UP * counts[-1]:
        several = len(np.unique(data.simulation[training])) > 1
        yield (
            f"The first {counts[end]:,} of {counts[-1]:,} training snapshots"
            f"{' in time' if several else ''} hold {shares[end]:.0%} of the variance, so they "
            "decide the scaling and the comparison with POD. If they are a start-up transient, "
            f"cut it with data.time: {{from: {skipped + end + 1}}}."
        )
