"""What the models must beat: POD, and for parametric data plain interpolation."""

import contextlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from studyrunner.baselines.pod import Pod
from studyrunner.core import files, machine
from studyrunner.core.errors import DamagedFileError
from studyrunner.data.description import TEST, TRAINING, VALIDATION
from studyrunner.data.interpolation import enclosing_weights, radial_weights
from studyrunner.data.neighbours import blend
from studyrunner.data.prediction_error import PredictionErrors, prediction_errors
from studyrunner.data.sampling import BY_SERIES, BY_SNAPSHOT, sampling_of
from studyrunner.data.snapshots import Samples, Snapshots
from studyrunner.statistics.latents import Latents
from studyrunner.store.folder import BASELINE_ERRORS, BASELINES, StudyFolder
from studyrunner.store.points import Point

FEWEST_MODES = 20
# With all its modes, POD with interpolated coefficients equals that interpolation of the fields.
INTERPOLATIONS = {"linear": enclosing_weights, "pod_rbf": radial_weights}
_SUFFIXES = {VALIDATION: "", TEST: "_test"}

Summary = dict[str, Any]  # as in baselines.json
SampleErrors = dict[str, NDArray[Any]]  # as in baselines.npz


def _pod(name: str, samples: Samples, modes: int) -> tuple[Summary, SampleErrors]:
    pod, summary, errors = Pod(samples, modes), Summary(), SampleErrors()
    for role, suffix in _SUFFIXES.items():
        if len(rows := samples.indices(role)):
            fit = pod.fit(rows, modes)
            summary[name + suffix] = fit.nmse.tolist()
            errors[name + suffix] = fit.sample_nmse.astype(np.float32)
            if role == VALIDATION:
                summary[f"{name}_rms_corr"] = _correlations(fit.coefficients)
    return summary, errors


def _correlations(coefficients: NDArray[np.float64]) -> list[float | None]:
    """The RMS correlation of the first 0, 1, 2, ... coefficients."""
    latents, order = Latents.of(coefficients), np.arange(coefficients.shape[1])
    found = (latents.rms_correlation(order[:count], count) for count in range(len(order) + 1))
    return [None if np.isnan(value) else value for value in found]


def _interpolation(snapshots: Snapshots, role: int, method: str) -> PredictionErrors:
    description = snapshots.description
    training = description.simulations(TRAINING)

    class Filled:
        def __getitem__(self, rows: NDArray[np.intp]) -> Any:
            return np.nan_to_num(snapshots.samples.values[rows], copy=False)

    def predict(place: NDArray[np.float64]) -> NDArray[np.float32]:
        weights = INTERPOLATIONS[method](description.parameters[training], place)
        near = {int(s): float(w) for s, w in zip(training, weights, strict=True) if w}
        return blend(description, Filled(), near)

    return prediction_errors(snapshots, role, predict)


def _compute(snapshots: Snapshots, modes: int, whole_series: bool) -> tuple[Summary, SampleErrors]:
    description = snapshots.description
    summary, errors = _pod(BY_SNAPSHOT.pod_name, snapshots.samples, modes)
    if whole_series:  # with every mode there is, since the lower groups add to `latent_dim`
        every = max(modes, len(description.simulations(TRAINING)))
        series_summary, series_errors = _pod(
            BY_SERIES.pod_name, BY_SERIES.samples(snapshots), every
        )
        summary, errors = summary | series_summary, errors | series_errors
    for role, suffix in _SUFFIXES.items():
        if description.parameter_names and len(description.indices(role)):
            found = {name: _interpolation(snapshots, role, name) for name in INTERPOLATIONS}
            summary[f"prediction{suffix}"] = {
                name: {"error": own.pooled, "per_simulation": own.per_simulation.tolist()}
                for name, own in found.items()
            }
            errors |= {name + suffix: own.shares for name, own in found.items()}
    return summary, errors


def _cached(snapshots: Snapshots, modes: int, whole_series: bool) -> tuple[Summary, SampleErrors]:
    modes = max(modes, FEWEST_MODES)
    path = snapshots.folder / f"baselines-{modes}-{int(whole_series)}.json"
    with contextlib.suppress(DamagedFileError):
        if path.exists():
            return dict(files.read_json(path)), files.read_arrays(path.with_suffix(".npz"))
    summary, errors = _compute(snapshots, modes, whole_series)
    files.write(path.with_suffix(".npz"), files.pack(errors))
    files.write_json(path, summary)
    return summary, errors


def write_baselines(folder: StudyFolder, snapshots: Snapshots, largest: Sequence[Point]) -> None:
    """Save the baselines of these points and the folder's, with each held-out sample's error."""
    from threadpoolctl import threadpool_limits

    points = [*largest, *(record.point for record in folder.points())]
    with threadpool_limits(max(1, machine.cpus() // 4), user_api="blas"):
        summary, errors = _cached(
            snapshots,
            max(point.latent_dim for point in points),
            whole_series=any(sampling_of(point.model) is BY_SERIES for point in points),
        )
    files.write(folder.path / BASELINE_ERRORS, files.pack(errors))
    files.write_json(folder.path / BASELINES, summary)
