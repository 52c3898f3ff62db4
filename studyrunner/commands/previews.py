"""Decodes the pictures that the report shows of a run, from the study folder alone."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from studyrunner.analysis import preview
from studyrunner.commands.reduced_model import ReducedModel
from studyrunner.commands.reference import Reference
from studyrunner.core import files
from studyrunner.data import series
from studyrunner.data.description import VALIDATION
from studyrunner.data.snapshots import Snapshots
from studyrunner.models.trained import decode_steps
from studyrunner.statistics.errors import snapshot_nmse
from studyrunner.store.saved import Chosen

Array = NDArray[Any]
_GREEDY_POOL, _PROBES = 12, 3


class Explorer:
    """A run's decoder, aimed at the study's reference snapshots. Values are standardised."""

    def __init__(self, model: ReducedModel, reference: Reference) -> None:
        self.model, self.description, self.details = model, model.description, model.details()
        self.reference, self._latents = reference, model.latents
        self._simulations = self.description.simulation[reference.indices]
        self._spans_time = model.sampling.spans_time  # then a simulation has one row of latents
        self.z = self._latents[self._simulations if self._spans_time else reference.indices]
        self._frame = reference.in_a_row // 3

    def _by_simulation(self, latents_of: Callable[[int], Array]) -> Array:
        """The reference snapshots, from the latents of each one's whole simulation."""
        found, model = np.empty_like(self.reference.values), self.model
        for simulation in np.unique(self._simulations):
            own = np.flatnonzero(self._simulations == simulation)
            history = decode_steps(model.network, model.spec, latents_of(own[0]))
            found[own] = series.at_snapshots(self.description, history, self.reference.indices[own])
        return found

    def decode(self, z: Array) -> Array:
        """From a row of latents for each reference snapshot."""
        if self._spans_time:
            return self._by_simulation(lambda frame: z[[frame]])
        return decode_steps(self.model.network, self.model.spec, z)

    def at_frame(self, z: Array) -> Array:
        """Each row as one snapshot; of a whole simulation, that at one reference time."""
        network, spec = self.model.network, self.model.spec
        if not self._spans_time:
            return decode_steps(network, spec, z)
        index = self.reference.indices[[self._frame]]
        histories = (decode_steps(network, spec, row[None]) for row in z)
        return np.concatenate([series.at_snapshots(self.description, h, index) for h in histories])

    def predicted(self) -> Array:
        """From their parameters alone."""
        places = self.description.parameters[self._simulations]
        return self._by_simulation(lambda frame: self.model.predictor.latents(places[frame]))

    def forecast(self) -> Array:
        """As the scored rollouts give them, or take them as given."""
        targets, z = self.details["forecast_targets"], self.details["forecast_latents"]
        estimate, indices = self.reference.values.copy(), self.reference.indices
        if (reached := np.isin(indices, targets)).any():
            estimate[reached] = self.decode(z[targets.searchsorted(indices[reached])])
        return estimate

    def errors(self, estimate: Array) -> Array:
        """`nmse` of each reference snapshot."""
        return snapshot_nmse(estimate - self.reference.values, self.description)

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
        values = self._latents[:, latent]
        return np.linspace(np.nanmin(values), np.nanmax(values), preview.STEPS)

    def held(self, base: str) -> Array:
        """The latents that a sweep leaves alone."""
        choices = {"reference": self.z[self._frame], "mean": self.details["training_mean"]}
        return np.asarray(choices.get(base, 0 * self.z[0]), np.float32)

    def sweep(self, latent: int, base: str) -> Array:
        """(step, field, *space): one latent over its range, the others held."""
        z = np.tile(self.held(base), (preview.STEPS, 1))
        z[:, latent] = self.levels(latent)
        return self.at_frame(z)


class _Pictures:
    """Gathers a preview's arrays."""

    def __init__(self, run: Explorer) -> None:
        self._planes = preview.shown_planes(run.description)
        self.fields = preview.shown_fields(run.description)
        self.stored: dict[str, Any] = {"version": preview.VERSION}

    def reduced(self, values: Array) -> list[Array]:
        """From (step, field, *space) to each plane's pictures."""
        flat = values[:, self.fields].reshape(len(values), len(self.fields), -1)
        return [plane.take(flat).clip(-6e4, 6e4).astype(np.float16) for plane in self._planes]

    def keep(self, name: str, by_plane: Any) -> None:
        self.stored |= {f"{name}_{i}": np.array(pictures) for i, pictures in enumerate(by_plane)}


def _frames(run: Explorer, errors: Array, *, has_worst: bool) -> dict[str, Array]:
    """Which reference snapshots are pictured. Only the last differs from run to run."""
    reference = run.reference
    in_a_row = np.unique(np.linspace(0, reference.in_a_row - 1, preview.FRAMES).round().astype(int))
    single = np.arange(reference.in_a_row, len(errors) - has_worst)
    frames = np.r_[in_a_row, single, np.nan_to_num(errors).argmax()]
    last = "its worst" if has_worst else "its worst of those kept"
    kinds = np.array([*[""] * len(in_a_row), *reference.kinds[: len(single)], last])
    return {"frames": frames, "kinds": kinds, "snapshots": reference.indices[frames]}


def _histories(run: Explorer, predicted: Array) -> dict[str, Array]:
    """At a few points where much happens."""
    reference, count = run.reference, run.reference.in_a_row
    liveliness = np.nan_to_num(reference.values[:count].std(axis=0)).ravel()
    lively = np.flatnonzero(liveliness >= 0.7 * liveliness.max())
    probes = lively[((np.arange(_PROBES) + 0.5) * len(lively) / _PROBES).astype(int)]
    series_of = {"true": reference.values, "predicted": predicted, "linear": reference.linear}
    return {"probes": probes} | {
        f"{name}_histories": values[:count].reshape(count, -1)[:, probes]
        for name, values in series_of.items()
        if values is not None
    }


def _add_estimates(run: Explorer, pictures: _Pictures, *, has_worst: bool) -> None:
    description, reference, stored = run.description, run.reference, pictures.stored
    estimates = {"reconstruction": run.decode(run.z)}
    if description.parameter_names:
        estimates["prediction"] = run.predicted()
        stored |= _histories(run, estimates["prediction"])
    if "forecast_latents" in run.details:
        estimates["forecast"] = run.forecast()
    stored |= _frames(run, run.errors(estimates["reconstruction"]), has_worst=has_worst)
    frames, truth = stored["frames"], reference.values[stored["frames"]]
    stored["times"] = description.time[reference.indices]
    stored["ranges"] = np.array(
        [
            [(np.fmin.reduce(v, None), np.fmax.reduce(v, None)) for v in whole[pictures.fields]]
            for whole in truth * run.model.scale + description.mean
        ]
    )
    pictures.keep("truth", pictures.reduced(truth))
    if reference.linear is not None:
        pictures.keep("linear", pictures.reduced(reference.linear[frames]))
    for name, estimate in estimates.items():
        stored[f"{name}_nmse"] = run.errors(estimate)[frames]
        pictures.keep(name, pictures.reduced(estimate[frames]))
        pictures.keep(f"{name}_error", pictures.reduced(estimate[frames] - truth))


def _add_latents(run: Explorer, pictures: _Pictures) -> None:
    stored, rankings = pictures.stored, run.rankings()
    swept = list(dict.fromkeys(latent for rank in rankings.values() for latent in rank))
    stored |= {f"rank_{name}": np.array(rank) for name, rank in rankings.items()}
    stored |= {"swept": np.array(swept), "levels": np.array([run.levels(each) for each in swept])}
    errors, suppressed = [run.errors(run.decode(run.z))], []
    for latent in rankings["need"]:
        without = run.with_only([other for other in range(run.z.shape[1]) if other != latent])
        errors.append(run.errors(without))
        suppressed.append(pictures.reduced(without[stored["frames"]]))
    stored["suppression"] = np.array(errors)[:, : run.reference.in_a_row]
    pictures.keep("suppressed", zip(*suppressed, strict=True))
    for base in preview.BASES:
        sweeps = (pictures.reduced(run.sweep(latent, base)) for latent in swept)
        pictures.keep(f"modes_{base}", zip(*sweeps, strict=True))
        held = pictures.reduced(run.at_frame(run.held(base)[None]))
        pictures.keep(f"held_{base}", (own[0] for own in held))


def write_preview(chosen: Chosen, model: ReducedModel, snapshots: Snapshots | None) -> None:
    """With the data at hand, it shows the run's worst validation snapshot too."""
    reference, errors = Reference.load(chosen.folder), model.details().get("sample_nmse")
    has_worst = False
    if snapshots and errors is not None and not model.sampling.spans_time:
        worst = model.description.indices(VALIDATION)[errors.mean(axis=1).argmax()]
        reference, has_worst = reference.with_another(snapshots, worst), True
    pictures = _Pictures(run := Explorer(model, reference))
    _add_estimates(run, pictures, has_worst=has_worst)
    _add_latents(run, pictures)
    pictures.stored["with_data"] = snapshots is not None
    files.write(chosen.folder.preview(chosen.run_id, chosen.latents), files.pack(pictures.stored))
