"""Reads, splits, standardises and checks a study's data, into one folder."""

import hashlib
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from studyrunner.core.errors import InputError
from studyrunner.data import builtin
from studyrunner.data.description import TRAINING, UNUSED, Description
from studyrunner.data.formats.arrays import Array
from studyrunner.data.preparing import checks, notes, repeats
from studyrunner.data.preparing.gathering import Gathered, gather
from studyrunner.data.preparing.standardise import Scaling
from studyrunner.data.snapshots import VALUES, chunks, loss_factors
from studyrunner.settings.data import Data

_SKETCH_WIDTH = 4


def _summaries(
    values: Any, used: NDArray[np.intp], factors: NDArray[np.float64], has_gaps: bool
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Each snapshot's weighted mean square, and a few random projections that keep distances."""
    energies, sketches = np.zeros(len(values)), np.zeros((len(values), _SKETCH_WIDTH))
    root = np.sqrt(factors).astype(np.float32).ravel()
    directions = np.random.default_rng(0).standard_normal((len(root), _SKETCH_WIDTH), np.float32)
    for chunk in chunks(used, len(root)):
        block = values[chunk].reshape(len(chunk), -1)
        block *= root
        if has_gaps:
            block[np.isnan(block)] = 0
        energies[chunk], sketches[chunk] = np.einsum("nv,nv->n", block, block), block @ directions
    return energies, sketches


def _fingerprint(data: Data, gathered: Gathered, cell_sizes: NDArray[np.float32]) -> str:
    # Generated numbers may differ in their last digit between machines; their recipe does not.
    recipe = repr((builtin.VERSION, data.builtin, data.seed or 0)).encode()
    spool = gathered.spool
    digest = hashlib.sha256(recipe) if data.builtin else spool.digest
    numbers: tuple[NDArray[Any], ...] = () if data.builtin else (spool.offset, gathered.parameters)
    for values in [gathered.role, gathered.simulation, cell_sizes, *numbers]:
        digest.update(np.nan_to_num(np.asarray(values)).tobytes())
    digest.update(repr((spool.shape, data.scaling)).encode())
    if data.builtin and data.time:
        digest.update(gathered.time.tobytes())
    return digest.hexdigest()[:24]


def build(data: Data, arrays: Mapping[str, Array] | None, folder: Path) -> Description:
    gathered = gather(data, arrays, folder / VALUES)
    source, role = gathered.source, gathered.role
    training, used = np.flatnonzero(role == TRAINING), np.flatnonzero(role != UNUSED)
    scaling = Scaling(folder / VALUES, gathered.spool, training, source.cell_sizes)
    for name, covered in zip(source.fields, scaling.total_size, strict=True):
        if not covered:
            raise InputError(
                f"'{name}' has no value in the training data. Leave it out.", ("data", "fields")
            )
    scale = scaling.scale(data.scaling == "shared")
    if not scale.any():
        raise InputError("no field varies over the training snapshots.", ("data", "fields"))
    checks.refuse_spikes(scaling.point_squares, source)
    gaps, varying_after_all = scaling.apply(scale, used)
    for field in varying_after_all:
        raise InputError(
            f"'{source.fields[field]}' is constant in the training data but not in the held-out "
            "data, so no model can learn it. Leave it out, or change the split.",
            ("data", "fields"),
        )
    varies = (scale > 0).reshape(-1, *(1 for _ in source.geometry.shape))
    cell_sizes = (source.cell_sizes * ~scaling.masked * varies).astype(np.float32)
    checks.refuse_unusable_held_out(scaling.values, role, gathered.simulation, cell_sizes, source)
    coverage = scaling.total_size / len(training)
    said = [*source.notes, *notes.on_values(gathered, scaling.masked, scale, gaps)]
    if not data.builtin:
        checks.refuse_blank_held_out(role, np.array(gathered.spool.is_zero))
        factors = loss_factors(cell_sizes, coverage)
        energies, sketches = _summaries(scaling.values, used, factors, gaps > 0)
        is_one_series = "simulation" not in (data.axes or ()) and not data.parameters
        said += repeats.check(gathered, scaling.values, sketches, is_one_series)
        if "time" in (data.axes or ()) and (data.steps.start or 0) >= 0:
            said += notes.on_start_up(gathered, energies, data.steps.start or 0)
    return Description(
        fingerprint=_fingerprint(data, gathered, cell_sizes),
        origin=data.builtin or os.path.basename(data.path or ""),
        synthetic=data.builtin is not None,
        fields=source.fields,
        units=source.units,
        geometry=source.geometry,
        mean=scaling.mean,
        scale=scale,
        cell_sizes=cell_sizes,
        role=role,
        simulation=gathered.simulation,
        time=gathered.time,
        parameters=gathered.parameters,
        parameter_names=source.parameter_names,
        coverage=coverage,
        gaps=gaps,
        notes=said,
        simulation_names=source.simulation_names,
    )
