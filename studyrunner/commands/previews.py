"""Decodes the pictures that the report shows of a run, from the study folder alone."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from studyrunner.analysis import preview
from studyrunner.commands.reduced_model import ReducedModel
from studyrunner.core import files
from studyrunner.core.errors import DamagedFileError
from studyrunner.data import series
from studyrunner.models.trained import decode_steps
from studyrunner.statistics.errors import snapshot_nmse
from studyrunner.store.folder import REFERENCE, RELAUNCH, StudyFolder
from studyrunner.store.saved import Chosen

Array = NDArray[Any]
_GREEDY_POOL, _PROBES = 12, 3


class Explorer:
    """A run's decoder, aimed at the study's reference snapshots. Values are standardised."""

    def __init__(self, folder: StudyFolder, model: ReducedModel) -> None:
        self.description = description = folder.description
        self.model = model
        self.details = model.details()
        try:
            reference = files.read_arrays(folder.path / REFERENCE)
        except DamagedFileError as error:
            raise error.remedied(RELAUNCH) from None
        self.indices, self.truth = reference["indices"], reference["values"]
        self._simulations = np.unique(description.simulation[self.indices])  # several if steady
        sampling = model.sampling
        self.latents = model.latents
        self.z = self.latents[sampling.samples_holding(description, self.indices)]
        self._range = self.latents[sampling.roles(description) == sampling.judged_role]
        self._spans_time = sampling.spans_time  # then one row of latents gives every snapshot
        self._frame = len(self.indices) // 3
        self._step = self._frame // len(self._simulations)  # of a simulation's own snapshots

    def history(self, z: Array) -> Array:
        """A whole simulation's latents, decoded at its reference snapshots' times."""
        members = series.members(self.description, self._simulations[0])
        steps = series.resample(decode_steps(self.model.network, self.model.spec, z), len(members))
        return steps[np.isin(members, self.indices)]

    def decode(self, z: Array) -> Array:
        if self._spans_time:
            return np.concatenate([self.history(row[None]) for row in z])
        return decode_steps(self.model.network, self.model.spec, z)

    def predicted(self) -> Array:
        """The reference snapshots, from their parameters alone."""
        places = self.description.parameters[self._simulations]
        return np.concatenate([self.history(self.model.predictor.latents(at)) for at in places])

    def forecast(self) -> Array:
        """The reference snapshots as the scored rollouts give them, or take them as given."""
        targets, z = self.details["forecast_targets"], self.details["forecast_latents"]
        estimate, reached = self.truth.copy(), np.isin(self.indices, targets)
        if reached.any():
            estimate[reached] = self.decode(z[np.isin(targets, self.indices)])
        return estimate

    def errors(self, estimate: Array) -> Array:
        """`nmse` of each reference snapshot."""
        return snapshot_nmse(estimate - self.truth, self.description)

    def with_only(self, kept: list[int]) -> Array:
        return self.decode(self.z * np.isin(np.arange(self.z.shape[1]), kept))

    def rankings(self) -> dict[str, list[int]]:
        keys = {"need": "removal_cost", "deviation": "deviation", "kl": "kl"}
        ranks = {
            n: np.argsort(-self.details[k], kind="stable").tolist()
            for n, k in keys.items()
            if k in self.details
        }
        pool, greedy = ranks["need"][:_GREEDY_POOL], list[int]()
        while pool and len(greedy) < preview.LATENTS:
            greedy.append(
                min(pool, key=lambda one: self.errors(self.with_only([*greedy, one])).sum())
            )
            pool = [latent for latent in pool if latent != greedy[-1]]
        return {
            name: rank[: preview.LATENTS] for name, rank in (ranks | {"energy": greedy}).items()
        }

    def levels(self, latent: int) -> Array:
        return np.linspace(
            self._range[:, latent].min(), self._range[:, latent].max(), preview.STEPS
        )

    def sweep(self, latent: int, base: str) -> Array:
        """(step, field, *space): one latent over its range, the others held."""
        held = {
            "reference": self.z[0 if self._spans_time else self._frame],
            "mean": self.details["training_mean"],
        }
        z = np.tile(held.get(base, 0 * self.z[0]), (preview.STEPS, 1)).astype(np.float32)
        z[:, latent] = self.levels(latent)
        return (
            np.array([self.history(row[None])[self._step] for row in z])
            if self._spans_time
            else self.decode(z)
        )


def write_preview(chosen: Chosen, model: ReducedModel) -> None:
    run, description = Explorer(chosen.folder, model), model.description
    planes, fields = preview.shown_planes(description), preview.shown_fields(description)
    frames = np.unique(np.linspace(0, len(run.indices) - 1, preview.FRAMES).round().astype(int))
    rankings = run.rankings()
    swept = list(dict.fromkeys(latent for rank in rankings.values() for latent in rank))
    stored: dict[str, Array] = {f"rank_{name}": np.array(rank) for name, rank in rankings.items()}
    stored |= {"times": description.time[run.indices], "frames": frames, "swept": np.array(swept)}
    stored["simulations"] = description.simulation[run.indices]
    stored["levels"] = np.array([run.levels(latent) for latent in swept])
    pictures: dict[str, list[Array]] = {}

    def keep(name: str, values: Array) -> None:
        flat = values[:, fields].reshape(len(values), len(fields), -1)
        for index, plane in enumerate(planes):
            pictures.setdefault(f"{name}_{index}", []).append(
                plane.take(flat).clip(-6e4, 6e4).astype(np.float16)
            )

    estimates = {"reconstruction": run.decode(run.z)}
    if description.parameter_names:
        estimates["prediction"] = run.predicted()
        liveliness = np.nan_to_num(run.truth.std(axis=0)).ravel()
        lively = np.flatnonzero(liveliness >= 0.7 * liveliness.max())
        stored["probes"] = probes = lively[
            ((np.arange(_PROBES) + 0.5) * len(lively) / _PROBES).astype(int)
        ]
        for name, values in (("true", run.truth), ("predicted", estimates["prediction"])):
            stored[f"{name}_histories"] = values.reshape(len(values), -1)[:, probes]
    if "forecast_latents" in run.details:
        estimates["forecast"] = run.forecast()
    keep("truth", run.truth[frames])
    for name, estimate in estimates.items():
        keep(name, estimate[frames])
        keep(f"{name}_error", (estimate - run.truth)[frames])
    stored |= {name: values[0] for name, values in pictures.items()}
    pictures.clear()

    errors = [run.errors(estimates["reconstruction"])]
    for latent in rankings["need"]:
        without = run.with_only([other for other in range(run.z.shape[1]) if other != latent])
        errors.append(run.errors(without))
        keep("suppressed", without[frames])
    for base in preview.BASES:
        for latent in swept:
            keep(f"modes_{base}", run.sweep(latent, base))
    stored |= {name: np.array(values) for name, values in pictures.items()} | {
        "suppression": np.array(errors)
    }
    files.write(chosen.folder.preview(chosen.run_id, chosen.latents), files.pack(stored))
