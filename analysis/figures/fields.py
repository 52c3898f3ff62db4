"""Decoded fields of each model's leading run: reconstructions, modes and suppression."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from studyrunner.analysis import preview
from studyrunner.analysis.cuts import cut_size
from studyrunner.analysis.figures.canvas import BLACK, DASHES, Canvas, Figure, Plot, colour
from studyrunner.analysis.figures.pictures import pictures
from studyrunner.analysis.results import Results
from studyrunner.analysis.view import Plane
from studyrunner.analysis.words import number, point_name
from studyrunner.core import files
from studyrunner.core.errors import DamagedFileError
from studyrunner.data import series
from studyrunner.data.description import Description


@dataclass(frozen=True)
class Scene:
    """One field of one run's preview, on one plane."""

    key: tuple[str, str]
    stored: dict[str, NDArray[Any]]
    plane: Plane
    place: tuple[int, int]  # the plane's and the field's number in the preview
    scale: float
    base: NDArray[Any]  # what is added to every picture: the mean, or zero with its mask
    label: str
    steps: list[str]  # what the slider says of each frame

    def fluctuation(self, name: str) -> NDArray[Any]:
        values = self.stored[f"{name}_{self.place[0]}"]
        return np.asarray(
            values.take(self.place[1], -self.base.ndim - 1).astype(np.float32)
            * np.float32(self.scale)
        )

    def field(self, name: str) -> NDArray[Any]:
        return np.asarray(self.fluctuation(name) + self.base)

    def compared(self, name: str, title: str) -> Plot:
        """Truth, estimate and their difference."""
        truth, error = self.field("truth"), self.fluctuation(f"{name}_error") + 0 * self.base
        estimate = self.field(name)
        values = np.stack([truth, estimate, error], axis=1)
        return pictures(
            self.plane,
            values,
            ["Truth", title, "Error"],
            self.steps,
            self.label,
            start=len(truth) // 3,
        )


def previews(results: Results) -> list[tuple[Any, dict[str, NDArray[Any]]]]:
    paths = ((r, results.folder.preview(r.run_id, cut_size(r))) for r in results.pictured_runs)
    try:
        return [(run, files.read_arrays(path)) for run, path in paths if path.exists()]
    except DamagedFileError as error:
        raise error.remedied("`studyrunner report` makes it anew.") from None


def _steps(description: Description, stored: dict[str, NDArray[Any]]) -> list[str]:
    """Each frame's time; for steady data, its parameters."""
    if not (series.is_steady(description) and "simulations" in stored):
        return [f"t = {number(time, 5)}" for time in stored["times"][stored["frames"]]]
    places = description.parameters[stored["simulations"][stored["frames"]]]
    names = description.parameter_names
    return [
        ", ".join(f"{n} = {number(v)}" for n, v in zip(names, at, strict=True)) for at in places
    ]


def scenes(results: Results) -> Iterator[Scene]:
    description, stored_runs = results.description, previews(results)
    planes = preview.shown_planes(description) if stored_runs else []
    for run, stored in stored_runs:
        steps = _steps(description, stored)
        for number_, field in enumerate(preview.shown_fields(description)):
            mean, scale = description.mean[field].ravel(), float(description.scale[field])
            # Under a strong mean field, the fluctuations that the model learns would not show.
            weak = np.sqrt(np.nanmean(mean**2)) <= 1.5 * scale
            label = description.field_label(field) + ("" if weak else ", less its mean")
            for index, plane in enumerate(planes):
                key = (
                    point_name(run),
                    ", ".join(filter(None, (description.fields[field], plane.name))),
                )
                base = plane.take(mean if weak else 0 * mean)
                yield Scene(key, stored, plane, (index, number_), scale, base, label, steps)


def _modes(scene: Scene) -> Iterator[tuple[tuple[str, ...], Plot]]:
    stored = scene.stored
    swept, steps = stored["swept"].tolist(), ["lowest", "25%", "middle", "75%", "highest"]
    for base, held in preview.BASES.items():
        sweeps = scene.field(f"modes_{base}")  # (latent, step, ...)
        for ranking, by in preview.RANKINGS.items():
            if f"rank_{ranking}" not in stored:
                continue
            rows = [swept.index(latent) for latent in stored[f"rank_{ranking}"]]
            values, levels = sweeps[rows].swapaxes(0, 1), stored["levels"][rows]
            titles = [
                f"z{swept[r] + 1} from {number(v[0], 2)} to {number(v[-1], 2)}"
                for r, v in zip(rows, levels, strict=True)
            ]
            yield (
                (*scene.key, by, held, "slider"),
                pictures(scene.plane, values, titles, steps, scene.label, start=4),
            )
            titles = [
                f"z{swept[r] + 1} = {number(v, 2)}"
                for step in levels.T
                for r, v in zip(rows, step, strict=True)
            ]
            grid = values.reshape(1, -1, *values.shape[2:])
            yield (
                (*scene.key, by, held, "all steps"),
                pictures(scene.plane, grid, titles, [""], scene.label, columns=len(rows)),
            )


def _suppressed(scene: Scene) -> Plot:
    whole = np.stack([scene.field("truth"), scene.field("reconstruction")])
    values = np.concatenate([whole, scene.field("suppressed")]).swapaxes(0, 1)
    titles = ["Truth", "All latents", *(f"z{i + 1} = 0" for i in scene.stored["rank_need"])]
    return pictures(scene.plane, values, titles, scene.steps, scene.label, start=len(values) // 3)


def _suppression(results: Results, run: Any, stored: dict[str, NDArray[Any]]) -> Plot:
    canvas = Canvas(["Error (nmse) of each snapshot"], 1, 260)
    names = ["all latents", *(f"z{index + 1} = 0" for index in stored["rank_need"])]
    lines = [{"color": BLACK}, *({"color": colour(run.model), "dash": dash} for dash in DASHES)]
    for name, line, errors in zip(names, lines, stored["suppression"], strict=False):
        canvas.add(0, x=stored["times"], y=errors, mode="lines", name=name, line=line)
    canvas.axis(0, "x", results.description.geometry.labels.get("time", "step"))
    canvas.axis(0, "y", rangemode="tozero")
    return canvas.plot()


def figures(results: Results) -> Iterator[Figure]:
    shown, choices = list(scenes(results)), ("run", "field")
    over_time = [] if series.is_steady(results.description) else previews(results)
    yield Figure(
        "reconstruction",
        "Fields",
        "Truth, reconstruction and error",
        "Held-out snapshots, on one colour scale. The slider moves from one to the next.",
        choices,
        {scene.key: scene.compared("reconstruction", "Reconstruction") for scene in shown},
    )
    yield Figure(
        "modes",
        "Fields",
        "What each latent does",
        "One latent is swept from its lowest to its highest value on held-out data while the "
        "others are held. A latent that changes nothing is idle.",
        (*choices, "ranked by", "others at", "shown as"),
        {key: plot for scene in shown for key, plot in _modes(scene)},
    )
    yield Figure(
        "suppression",
        "Fields",
        "When each latent matters",
        "The error over time with one latent set to zero: where it rises, that latent is at work.",
        ("run",),
        {(point_name(r),): _suppression(results, r, stored) for r, stored in over_time},
    )
    yield Figure(
        "suppressed",
        "Fields",
        "Reconstructions without one latent",
        "The same snapshots as above, each with one of the most needed latents set to zero.",
        choices,
        {scene.key: _suppressed(scene) for scene in shown},
    )
