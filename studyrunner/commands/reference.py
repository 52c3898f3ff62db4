"""The held-out snapshots that a study folder keeps, so that its report needs no data file."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from studyrunner.analysis.preview import PEAK
from studyrunner.baselines.interpolation import linear_interpolation
from studyrunner.core import files
from studyrunner.core.errors import DamagedFileError
from studyrunner.core.uses import Arrays
from studyrunner.data import series
from studyrunner.data.description import VALIDATION, Description
from studyrunner.data.snapshots import Snapshots, chunks
from studyrunner.store.folder import REFERENCE, RELAUNCH, StudyFolder

_FRAMES, _VALUES = 36, 8_000_000  # in a row, at most
_ELSEWHERE = (0.55, 0.9)  # places in the validation data, as shares of it


@dataclass(frozen=True)
class Reference:
    indices: NDArray[np.intp]  # first a simulation or part of a series, and then single ones
    values: NDArray[np.float32]  # standardised
    kinds: NDArray[np.str_]  # of the single ones: why each is kept, or nothing
    linear: NDArray[np.float32] | None  # their linear interpolation, in parametric data

    @classmethod
    def of(cls, snapshots: Snapshots) -> "Reference":
        held = snapshots.description.indices(VALIDATION)
        elsewhere = np.unique(held[(np.array(_ELSEWHERE) * len(held)).astype(int)])
        indices = np.r_[_in_a_row(snapshots.description), _peak(snapshots), elsewhere]
        return cls._at(snapshots, indices, np.array([PEAK, *[""] * len(elsewhere)]))

    @classmethod
    def _at(cls, snapshots: Snapshots, indices: NDArray[np.intp], kinds: Any) -> "Reference":
        description, values, linear = snapshots.description, snapshots.samples.values[indices], None
        if description.parameter_names:
            predict, linear = linear_interpolation(snapshots), np.empty_like(values)
            for simulation in np.unique(description.simulation[indices]):
                own = description.simulation[indices] == simulation
                history = predict(description.parameters[simulation])
                linear[own] = series.at_snapshots(description, history, indices[own])
        return cls(indices, values, kinds, linear)

    def with_another(self, snapshots: Snapshots, index: int) -> "Reference":
        return self._at(snapshots, np.r_[self.indices, index], np.r_[self.kinds, [""]])

    @property
    def in_a_row(self) -> int:
        return len(self.indices) - len(self.kinds)

    def save(self, folder: StudyFolder) -> None:
        arrays: Arrays = {name: v for name, v in vars(self).items() if v is not None}
        files.write(folder.path / REFERENCE, files.pack(arrays))

    @classmethod
    def load(cls, folder: StudyFolder) -> "Reference":
        try:
            stored = files.read_arrays(folder.path / REFERENCE)
        except DamagedFileError as error:
            raise error.remedied(RELAUNCH) from None
        kinds = stored.get("kinds", np.empty(0, str))
        return cls(stored["indices"], stored["values"], kinds, stored.get("linear"))


def _in_a_row(description: Description) -> NDArray[np.intp]:
    members = description.indices(VALIDATION)
    if not series.is_steady(description):  # whose pictures are of several simulations
        members = members[description.simulation[members] == description.simulation[members[0]]]
    count = min(len(members), _FRAMES, max(3, _VALUES // description.mean.size))
    whole = np.linspace(0, len(members) - 1, count).round().astype(int)
    return np.asarray(members[whole] if description.simulation.any() else members[:count])


def _peak(snapshots: Snapshots) -> int:
    """The validation snapshot with the largest magnitude of the first field that varies."""
    description = snapshots.description
    held, field = description.indices(VALIDATION), int(np.flatnonzero(description.scale)[0])
    mean, scale = description.mean[field].astype(np.float32), np.float32(description.scale[field])
    peaks = [
        np.fmax.reduce(
            abs(snapshots.samples.values[rows, field] * scale + mean).reshape(len(rows), -1), 1
        )
        for rows in chunks(held, mean.size)
    ]
    return int(held[np.nan_to_num(np.concatenate(peaks)).argmax()])
