"""Users' own errors: functions of true and reconstructed fields, in the data's units."""

import hashlib
import inspect
import math
import pkgutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from studyrunner.core.errors import InputError
from studyrunner.core.uses import OWN_METRICS, Arrays
from studyrunner.data import series
from studyrunner.data.description import VALIDATION, Description
from studyrunner.data.sampling import sampling_of
from studyrunner.data.snapshots import Snapshots
from studyrunner.models.trained import decode_steps
from studyrunner.training.uses.use import Scored, Subject, Use

Fields = NDArray[np.float64]  # (snapshot, field, *space)


def _in_units(description: Description, values: NDArray[Any]) -> Fields:
    """Read-only, so that one metric cannot change what the next is given."""
    fields: Fields = values * description.scale.reshape(-1, *(1 for _ in description.shape[1:]))
    fields += description.mean
    fields.flags.writeable = False
    return fields


def _measure(name: str, true: Fields, reconstructed: Fields) -> float:
    """Whatever goes wrong in the user's code is an `InputError`."""
    try:
        value = float(np.mean(pkgutil.resolve_name(name)(true, reconstructed)))
    except Exception as error:
        raise InputError(f"{name} raised {type(error).__name__}: {error}") from error
    if math.isnan(value) and np.isnan(true).any():
        raise InputError(f"{name} gave nan. Missing and masked values are NaN: use numpy.nansum")
    if not 0 <= value < math.inf:
        raise InputError(f"{name} gave {value:.3g}, but an error must be finite and at least 0")
    return value


def rehearse(names: Sequence[str], snapshots: Snapshots) -> None:
    """Before anything is trained, tries them on a reconstruction of half the true amplitude."""
    description = snapshots.description
    values = snapshots.samples.values[description.indices(VALIDATION)]
    true, halved = _in_units(description, values), _in_units(description, np.nan_to_num(values) / 2)
    for name in names:
        try:
            _measure(name, true, halved)
        except InputError as error:
            called = f"It is called with (true, reconstructed), each of shape {true.shape}."
            raise InputError(f"{error}. {called}", ("search",)) from error.__cause__


def _reconstructed(subject: Subject, role: int) -> NDArray[np.float32]:
    """Each snapshot of a split, standardised."""
    description, spec, network = subject.description, subject.spec, subject.on_fields
    if not sampling_of(spec.model).spans_time:
        return decode_steps(network, spec, subject.latents[description.role == role])
    lengths = series.lengths(description)
    return np.concatenate(
        [
            series.resample(decode_steps(network, spec, subject.latents[[each]]), lengths[each])
            for each in description.simulations(role)
        ]
    )


class OwnMetrics(Use):
    name = OWN_METRICS

    def __init__(self, names: Sequence[str]) -> None:
        self._names = sorted(names)

    @property
    def stamp(self) -> str:
        """Their names and their modules' text, so that an edited metric is measured again."""
        digest = hashlib.sha256(repr(self._names).encode())
        for name in self._names:
            module = pkgutil.resolve_name(name.partition(":")[0])
            digest.update(Path(inspect.getfile(module)).read_bytes())
        return digest.hexdigest()

    def score(self, subject: Subject, fitted: Arrays, role: int) -> Scored:
        """A metric that fails is missing, which must not cost the run its weights."""
        description = subject.description
        true = _in_units(description, subject.snapshots.samples.values[description.indices(role)])
        reconstructed = _in_units(description, _reconstructed(subject, role))
        scores, problems = dict.fromkeys(self._names, math.nan), []
        for name in self._names:
            try:
                scores[name] = _measure(name, true, reconstructed)
            except InputError as error:
                problems.append(str(error))
        return Scored(scores, remark="; ".join(problems) or None)
