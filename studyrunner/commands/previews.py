"""Decodes the pictures that the report shows of a run, from the study folder alone."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from studyrunner.analysis import preview
from studyrunner.commands.loading import Chosen
from studyrunner.core import files
from studyrunner.core.errors import DamagedFileError
from studyrunner.data import series
from studyrunner.models.trained import Model, decode_steps
from studyrunner.statistics.cuts import details_of_cut
from studyrunner.store.folder import DETAILS, LATENTS, REFERENCE, RELAUNCH

Array = NDArray[Any]
_GREEDY_POOL, _PROBES = 12, 3


class Explorer:
    """A run's decoder, aimed at the study's reference snapshots. Values are standardised."""

    def __init__(self, chosen: Chosen, model: Model) -> None:
        folder = chosen.folder
        self.description = description = folder.description
        self.model = model
        self.details = folder.arrays(chosen.run_id, DETAILS)
        if chosen.latents:
            self.details = details_of_cut(self.details, chosen.latents)
        try:
            reference = files.read_arrays(folder.path / REFERENCE)
        except DamagedFileError as error:
            raise error.remedied(RELAUNCH) from None
        self.indices, self.truth = reference["indices"], reference["values"]
        self.simulation = int(description.simulation[self.indices[0]])
        self._members = series.members(description, self.simulation)
        sampling = model.sampling
        self.latents = folder.arrays(chosen.run_id, LATENTS)["z"][:, : model.latent_dim]
        self.z = self.latents[sampling.samples_holding(description, self.indices)]
        self._range = self.latents[sampling.roles(description) == sampling.judged_role]
        self._spans_time = sampling.spans_time  # then one row of latents gives every snapshot
        self._frame = len(self.indices) // 3

    def history(self, z: Array) -> Array:
        """A whole simulation's latents, decoded at the reference snapshots' times."""
        steps = decode_steps(self.model.network, self.model.spec, z)
        return series.resample(steps, len(self._members))[
            np.searchsorted(self._members, self.indices)
        ]

    def decode(self, z: Array) -> Array:
        return (
            self.history(z)
            if self._spans_time
            else decode_steps(self.model.network, self.model.spec, z)
        )

    def errors(self, estimate: Array) -> Array:
        """`nmse` of each reference snapshot."""
        varies = self.description.scale > 0
        squares = ((estimate - self.truth) ** 2 * self.description.cell_sizes)[:, varies]
        sizes = (~np.isnan(self.truth) * self.description.cell_sizes)[:, varies]
        space = tuple(range(2, squares.ndim))
        return np.asarray(
            (np.nansum(squares, space) / np.maximum(sizes.sum(space), 1e-30)).mean(axis=1)
        )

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
            np.array([self.history(row[None])[self._frame] for row in z])
            if self._spans_time
            else self.decode(z)
        )


def write_preview(chosen: Chosen, model: Model) -> None:
    run, description = Explorer(chosen, model), model.description
    planes, fields = preview.shown_planes(description), preview.shown_fields(description)
    frames = np.unique(np.linspace(0, len(run.indices) - 1, preview.FRAMES).round().astype(int))
    rankings = run.rankings()
    swept = list(dict.fromkeys(latent for rank in rankings.values() for latent in rank))
    stored: dict[str, Array] = {f"rank_{name}": np.array(rank) for name, rank in rankings.items()}
    stored |= {"times": description.time[run.indices], "frames": frames, "swept": np.array(swept)}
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
        place = description.parameters[run.simulation]
        estimates["prediction"] = run.history(
            run.model.sampling.predicted_latents(
                description, run.latents, run.model.spec.groups, place
            )
        )
        liveliness = np.nan_to_num(run.truth.std(axis=0)).ravel()
        lively = np.flatnonzero(liveliness >= 0.7 * liveliness.max())
        stored["probes"] = probes = lively[
            ((np.arange(_PROBES) + 0.5) * len(lively) / _PROBES).astype(int)
        ]
        for name, values in (("true", run.truth), ("predicted", estimates["prediction"])):
            stored[f"{name}_histories"] = values.reshape(len(values), -1)[:, probes]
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
