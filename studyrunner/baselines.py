"""What the models must beat: POD, and for parametric data plain interpolation."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from studyrunner import files
from studyrunner.data import series
from studyrunner.data.description import TEST, TRAINING, VALIDATION
from studyrunner.data.pod import Pod
from studyrunner.data.prediction_error import prediction_errors
from studyrunner.data.snapshots import Samples, Snapshots
from studyrunner.models.interpolation import enclosing_weights, radial_weights
from studyrunner.models.prediction import blend

FEWEST_MODES = 20
# With all its modes, POD with interpolated coefficients equals that interpolation of the fields.
INTERPOLATIONS = {"linear": enclosing_weights, "pod_rbf": radial_weights}


def _pod(name: str, samples: Samples, modes: int) -> dict[str, list[float]]:
    pod = Pod(samples, modes)
    held = {name: samples.indices(VALIDATION), f"{name}_test": samples.indices(TEST)}
    return {key: pod.errors(rows, modes).tolist() for key, rows in held.items() if len(rows)}


def _interpolation(snapshots: Snapshots, method: str) -> dict[str, Any]:
    about = snapshots.description
    training = about.simulations(TRAINING)

    class Filled:
        def __getitem__(self, rows: NDArray[np.intp]) -> Any:
            return np.nan_to_num(snapshots.samples.values[rows], copy=False)

    def predict(place: NDArray[np.float64]) -> NDArray[np.float32]:
        weights = INTERPOLATIONS[method](about.parameters[training], place)
        near = {int(s): float(w) for s, w in zip(training, weights, strict=True) if w}
        return blend(about, Filled(), near)

    pooled, each = prediction_errors(snapshots, VALIDATION, predict)
    return {"error": pooled, "per_simulation": each.tolist()}


def baselines(snapshots: Snapshots, modes: int, *, whole_series: bool) -> dict[str, Any]:
    """`pod[k]` is the validation `nmse` with k modes. Cached with the data."""
    modes = max(modes, FEWEST_MODES)
    path = snapshots.folder / f"baselines-{modes}-{int(whole_series)}.json"
    if path.exists():
        return dict(files.read_json(path))
    found: dict[str, Any] = _pod("pod", snapshots.samples, modes)
    if whole_series:
        found |= _pod("series_pod", series.as_series(snapshots), modes)
    if snapshots.description.parameter_names:
        found["prediction"] = {name: _interpolation(snapshots, name) for name in INTERPOLATIONS}
    files.write_json(path, found)
    return found
