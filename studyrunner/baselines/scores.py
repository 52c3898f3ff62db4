"""What the models must beat: POD, and for parametric data plain interpolation."""

import contextlib
import shutil
from collections.abc import Sequence
from typing import Any

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from studyrunner.baselines.basis import find_basis, stored_modes
from studyrunner.baselines.interpolation import linear_interpolation, pod_with_splines
from studyrunner.baselines.pod import Pod, Tiles
from studyrunner.baselines.pod_fit import Fit, fit
from studyrunner.core import files, machine
from studyrunner.core.errors import DamagedFileError
from studyrunner.core.families import POD
from studyrunner.core.model_spec import ModelSpec
from studyrunner.data.basis import Basis, cached_stem, copy_basis
from studyrunner.data.description import TEST, TRAINING, UNUSED, VALIDATION, Description
from studyrunner.data.prediction_error import Predictor, prediction_errors
from studyrunner.data.sampling import BY_SERIES, BY_SNAPSHOT, sampling_of
from studyrunner.data.snapshots import Samples, Snapshots
from studyrunner.statistics.cuts import cut_details
from studyrunner.statistics.latents import Latents
from studyrunner.store import weights
from studyrunner.store.folder import (
    BASELINE_ERRORS,
    BASELINES,
    DETAILS,
    LATENTS,
    WEIGHTS,
    StudyFolder,
)
from studyrunner.store.points import Point

_FEWEST_MODES = 20
_SUFFIXES = {VALIDATION: "", TEST: "_test"}

Summary = dict[str, Any]  # as in baselines.json
SampleErrors = dict[str, NDArray[Any]]  # as in baselines.npz


def _pod(
    name: str, samples: Samples, modes: int, basis: Basis | None = None
) -> tuple[Summary, SampleErrors, Fit]:
    """From the study's basis, if that has the modes. The fit is that of the validation data."""
    tiles, summary, errors = Tiles(samples), Summary(), SampleErrors()
    if basis and (basis.summary.modes >= modes or basis.is_complete):
        source, rank = stored_modes(basis.modes, tiles), basis.summary.modes
    else:
        pod = Pod(tiles, modes)
        source, rank = pod.modes, pod.rank
    fits = {
        role: fit(tiles, source, rank, rows, modes)
        for role in _SUFFIXES
        if len(rows := samples.indices(role))
    }
    for role, own in fits.items():
        summary[name + _SUFFIXES[role]] = own.nmse.tolist()
        errors[name + _SUFFIXES[role]] = np.array([each.sample_nmse for each in own.errors])
    summary[f"{name}_rms_corr"] = _correlations(fits[VALIDATION].coefficients)
    return summary, errors, fits[VALIDATION]


def _pod_details(description: Description, basis: Basis, fitted: Fit) -> SampleErrors:
    """What a trained run's details hold, for POD as a model."""
    count = min(len(fitted.errors) - 1, basis.summary.modes)
    z = basis.coefficients[:, :count]
    return {
        **Latents.of(z[description.role == VALIDATION]).details(),
        **cut_details(description, z, fitted.errors[1 : count + 1]),
        "training_mean": z[description.role == TRAINING].mean(axis=0, dtype=np.float64),
        "removal_cost": -np.diff(fitted.nmse[: count + 1]),
    }


def _correlations(coefficients: NDArray[np.float64]) -> list[float | None]:
    """The RMS correlation of the first 0, 1, 2, ... coefficients."""
    latents, order = Latents.of(coefficients), np.arange(coefficients.shape[1])
    found = (latents.rms_correlation(order[:count], count) for count in range(len(order) + 1))
    return [None if np.isnan(value) else value for value in found]


def _predictors(snapshots: Snapshots, basis: Basis) -> dict[str, Predictor]:
    splines = pod_with_splines(snapshots.description, basis)
    return {"linear": linear_interpolation(snapshots), "pod_rbf": splines}


def _compute(
    snapshots: Snapshots, basis: Basis, modes: int, whole_series: bool
) -> tuple[Summary, SampleErrors, SampleErrors]:
    """The summary, each sample's errors, and the POD model's details."""
    description = snapshots.description
    summary, errors, fitted = _pod(BY_SNAPSHOT.pod_name, snapshots.samples, modes, basis)
    if whole_series:  # with every mode there is, since the lower groups add to `latent_dim`
        every = max(modes, len(description.simulations(TRAINING)))
        series_summary, series_errors, _ = _pod(
            BY_SERIES.pod_name, BY_SERIES.samples(snapshots), every
        )
        summary, errors = summary | series_summary, errors | series_errors
    predictors = _predictors(snapshots, basis) if description.parameter_names else {}
    for role, suffix in _SUFFIXES.items():
        if predictors and len(description.indices(role)):
            found = {n: prediction_errors(snapshots, role, own) for n, own in predictors.items()}
            summary[f"prediction{suffix}"] = {
                name: {"error": own.pooled, "per_simulation": own.per_simulation.tolist()}
                for name, own in found.items()
            }
            errors |= {name + suffix: own.shares for name, own in found.items()}
    return summary, errors, _pod_details(description, basis, fitted)


def _cached(
    snapshots: Snapshots, basis: Basis, modes: int, whole_series: bool
) -> tuple[Summary, SampleErrors, SampleErrors]:
    path = snapshots.folder / f"baselines-{basis.summary.digest}-{modes}-{int(whole_series)}.json"
    arrays = path.with_suffix(".npz"), path.with_suffix(".pod.npz")
    with contextlib.suppress(DamagedFileError):
        errors, details = map(files.read_arrays, arrays)
        return dict(files.read_json(path)), errors, details
    summary, errors, details = _compute(snapshots, basis, modes, whole_series)
    for place, values in zip(arrays, (errors, details), strict=True):
        files.write(place, files.pack(values))
    files.write_json(path, summary)
    return summary, errors, details


def _basis(folder: StudyFolder, snapshots: Snapshots, modes: int) -> Basis:
    """A study with modal networks has had its basis from the start. Any other gets one now."""
    if not folder.manifest.basis:
        summary = find_basis(snapshots, modes, modal=False)
        copy_basis(summary, cached_stem(snapshots.folder, summary.digest), folder.basis)
    return Basis.open(folder.basis)


def write_baselines(folder: StudyFolder, snapshots: Snapshots, largest: Sequence[Point]) -> None:
    """Save the baselines of these points and the folder's, with each held-out sample's error."""
    from threadpoolctl import threadpool_limits

    points = [*largest, *(record.point for record in folder.points())]
    modes = max(_FEWEST_MODES, folder.manifest.most_latents, *(p.latent_dim for p in points))
    whole_series = any(sampling_of(point.model) is BY_SERIES for point in points)
    with threadpool_limits(max(1, machine.cpus() // 4), user_api="blas"):
        basis = _basis(folder, snapshots, modes)
        if snapshots.description.parameter_names:  # POD predicts with all its modes
            modes = max(modes, basis.summary.modes)
        summary, errors, details = _cached(snapshots, basis, modes, whole_series)
    files.write(folder.path / BASELINE_ERRORS, files.pack(errors))
    files.write_json(folder.path / BASELINES, summary)
    _write_pod_model(folder, basis, details)


def _write_pod_model(folder: StudyFolder, basis: Basis, details: SampleErrors) -> None:
    """The files that a trained run has. POD's only weights are the basis."""
    description, modes = folder.description, len(details["deviation"])
    spec = ModelSpec.of_pod(description.shape, modes, basis.summary.digest)
    with contextlib.suppress(DamagedFileError):
        if weights.read_header(folder.run(POD) / WEIGHTS)["spec"]["basis"] != spec.basis:
            shutil.rmtree(folder.run(POD))  # with what was fitted to the other modes
    z = np.where((description.role == UNUSED)[:, None], np.nan, basis.coefficients[:, :modes])
    files.write(folder.run(POD) / WEIGHTS, safetensors.numpy.save({}, weights.metadata(spec, None)))
    files.write(folder.run(POD) / LATENTS, files.pack({"z": z}))
    files.write(folder.run(POD) / DETAILS, files.pack(details))
