"""The scores of an ordered model, or of POD, when it is cut to its first 1, 2, ... latents."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from studyrunner.data.description import VALIDATION, Description
from studyrunner.data.sampling import BY_SNAPSHOT
from studyrunner.statistics.columns import correlation_columns
from studyrunner.statistics.errors import Errors
from studyrunner.statistics.latents import NEEDED, Latents

Arrays = dict[str, NDArray[Any]]
_PREFIX, _SAMPLES = "cut_", "sample_nmse"
_PER_LATENT = ("training_mean", "removal_cost")


def cut_details(
    description: Description, z: NDArray[np.float32], errors: Sequence[Errors]
) -> Arrays:
    """Arrays for a run's details, with a row per cut; `errors` are the cuts' on validation data."""
    latents, rows = Latents.of(z[description.role == VALIDATION]), []
    curve = np.array([each.nmse for each in errors])
    for count, own in enumerate(errors, 1):
        scores, order = own.metrics(description), np.arange(count)
        explained = scores["mean_nmse"] - curve[:count]
        enough = explained >= NEEDED * explained[-1]
        needed = float(1 + enough.argmax()) if explained[-1] > 0 else np.nan
        scores |= latents.first(count).metrics(order, needed)
        most_needed = z[:, : min(count, int(np.fmax(2, needed)))]
        in_order = -np.arange(most_needed.shape[1], dtype=np.float64)
        scores |= correlation_columns(description, BY_SNAPSHOT, most_needed, in_order, needed)
        rows.append(scores | {_SAMPLES: own.sample_nmse})
    return {_PREFIX + name: np.array([row[name] for row in rows]) for name in rows[0]}


def cut_scores(details: Mapping[str, NDArray[Any]]) -> dict[str, NDArray[np.float64]]:
    """Each metric's values with 1, 2, ... latents. Empty for a model that cannot be cut."""
    cuts = {
        name.removeprefix(_PREFIX): v for name, v in details.items() if name.startswith(_PREFIX)
    }
    return {name: values.astype(float) for name, values in cuts.items() if name != _SAMPLES}


def details_of_cut(details: Mapping[str, NDArray[Any]], count: int) -> Arrays:
    """A run's details, as if it had only its first latents."""
    whole = Latents(int(details["samples"]), details["deviation"], details["correlation"])
    cut = {name: details[name][:count] for name in _PER_LATENT} | whole.first(count).details()
    cut["kept_nmse"] = details[f"{_PREFIX}nmse"][:count]
    cut[_SAMPLES] = details[_PREFIX + _SAMPLES][count - 1]
    return cut | {name: v for name, v in details.items() if name.startswith("curve_")}
