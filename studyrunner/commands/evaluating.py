"""`evaluate`: a model's errors on new data, beside POD's, and the snapshots that are new to it."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from studyrunner.analysis.words import number
from studyrunner.commands.coding import TABLES, identities, write_table
from studyrunner.commands.field_file import check_new
from studyrunner.commands.loading import load_model
from studyrunner.commands.new_data import pieces_of
from studyrunner.commands.reduced_model import ReducedModel
from studyrunner.core.errors import DamagedFileError, warn
from studyrunner.core.wording import counted
from studyrunner.data import series
from studyrunner.data.description import TRAINING
from studyrunner.statistics.errors import snapshot_nmse

_ERROR_FACTOR = 3  # times the worst validation sample's error, above which an error is unusual
_WORST_TO_MEAN = 5  # where only the mean validation error is known
_HARMLESS = 1e-3  # an `nmse` that is never unusual
_LATENT_MARGIN = 0.25  # of a latent's range in training, by which it may leave that
_LISTED = 10


@dataclass(frozen=True)
class Familiar:
    """What the model's snapshots are like."""

    highest_error: float
    low: NDArray[Any]  # of each latent
    high: NDArray[Any]

    @classmethod
    def of(cls, model: ReducedModel) -> "Familiar":
        z = model.latents[model.sampling.roles(model.description) == TRAINING]
        try:
            worst = model.details()["sample_nmse"].mean(axis=1).max()
        except (DamagedFileError, KeyError):  # made by an earlier release
            worst = _WORST_TO_MEAN * model.origin.row()["nmse"]
        if model.sampling.spans_time:  # whose samples' errors are means over time
            worst *= _WORST_TO_MEAN
        margin = _LATENT_MARGIN * np.ptp(z, axis=0) + 1e-6 * abs(z).max()
        return cls(max(_ERROR_FACTOR * worst, _HARMLESS), z.min(0) - margin, z.max(0) + margin)

    def objections(self, errors: NDArray[Any], z: NDArray[Any]) -> NDArray[np.str_]:
        """For each snapshot: why it is unlike the training data, or nothing."""
        outside = np.broadcast_to(((z < self.low) | (z > self.high)).any(axis=1), errors.shape)
        large = errors > self.highest_error
        return np.select([large & outside, large, outside], ["both", "error", "latents"], "")


def _errors(model: ReducedModel, true: NDArray[Any], estimate: NDArray[Any]) -> NDArray[Any]:
    return snapshot_nmse((estimate - true) * model.gain, model.description)


def errors_on(model: ReducedModel, data: Any) -> pd.DataFrame:
    description, sampling, tables = model.description, model.sampling, []
    familiar, pod = Familiar.of(model), model.pod
    if pod is None:
        warn("there is no POD model to compare with. Launch the study again, and export it anew.")
    elif pod.latent_dim < model.latent_dim:
        warn(f"POD has only {counted(pod.latent_dim, 'mode')}, for {model.latent_dim} latents.")
    for piece in pieces_of(model.origin, data, whole=sampling.spans_time):
        true = piece.values
        z = model.encode(sampling.as_samples(true))
        estimate = series.resample(sampling.history(model.decode(z)), len(true))
        errors = _errors(model, true, estimate)
        columns = {
            "nmse": errors,
            "pod_nmse": _errors(model, true, pod.decode(pod.encode(true))) if pod else np.nan,
            "mean_nmse": _errors(model, true, description.mean),
            "unusual": (why := familiar.objections(errors, z)) != "",
            "unusual_in": why,
        }
        tables.append(pd.DataFrame(identities(piece) | columns))
    return pd.concat(tables, ignore_index=True)


def evaluate(
    model: str | Path,
    data: Any,
    run_id: str | None = None,
    *,
    latents: int | None = None,
    trust: bool = False,
) -> pd.DataFrame:
    """A row for each snapshot of `data`: its `nmse`, POD's, and whether it is `unusual`.

    `data` is a path, or is as for `encode`. The other arguments are those of `load_model`.
    """
    return errors_on(load_model(model, run_id, latents=latents, trust=trust), data)


def evaluate_file(model: ReducedModel, data: str, to: Path | None) -> list[str]:
    """Returns what to tell the user."""
    if to:
        check_new(to, *TABLES)
    table = errors_on(model, data)
    if to:
        write_table(table, to)
    return list(_summary(model, table))


def _summary(model: ReducedModel, table: pd.DataFrame) -> Iterator[str]:
    means, worst = table.mean(numeric_only=True), table.nlargest(1, "nmse").iloc[0]
    yield (
        f"On {counted(len(table), 'snapshot')} the error (nmse) is {number(means.nmse)}, against "
        f"{number(means.pod_nmse)} for POD and {number(means.mean_nmse)} for the training mean. "
        f"On the study's validation data it was {number(model.origin.row()['nmse'])}."
    )
    yield f"The highest is {number(worst.nmse)}, at time {number(worst.time, 6)} of {worst.source}."
    unusual = table[table.unusual].sort_values("nmse", ascending=False)
    if unusual.empty:
        yield "No snapshot is unlike the training data."
        return
    yield f"Unlike the training data, by error or by latents: {counted(len(unusual), 'snapshot')}."
    shown = unusual.drop(columns=["unusual", "mean_nmse"]).head(_LISTED)
    yield shown.to_string(index=False, formatters=dict.fromkeys(("nmse", "pod_nmse"), number))
