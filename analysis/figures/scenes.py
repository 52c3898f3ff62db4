"""The previews of the leading runs, field by field and plane by plane, on common scales."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from studyrunner.analysis import preview
from studyrunner.analysis.cuts import cut_size
from studyrunner.analysis.figures.canvas import Plot, Sum
from studyrunner.analysis.figures.pictures import Panel, Scale, Slider, pictures
from studyrunner.analysis.results import Results
from studyrunner.analysis.view import Plane
from studyrunner.analysis.words import number, point_name, simulation_name
from studyrunner.core import files
from studyrunner.core.errors import DamagedFileError
from studyrunner.core.uses import Arrays
from studyrunner.data import series
from studyrunner.data.description import Description

WHOLE, FLUCTUATION = "the field", "less its mean"
CHOICES = ("run", "field", "shown as")


def previews(results: Results) -> list[tuple[Any, Arrays]]:
    paths = ((r, results.folder.preview(r.run_id, cut_size(r))) for r in results.pictured_runs)
    try:
        return [(run, files.read_arrays(path)) for run, path in paths if path.exists()]
    except DamagedFileError as error:
        raise error.remedied("`studyrunner report` makes it anew.") from None


@dataclass
class Stage:
    """One field on one plane. Its scales hold for every run, so that runs can be compared."""

    description: Description
    plane: Plane
    place: tuple[int, int]  # the plane's and the field's number in a preview
    field_index: int
    stored: list[Arrays]  # each run's preview
    _scales: dict[tuple[str, ...], Scale] = field(default_factory=dict)

    def __post_init__(self) -> None:
        mean, index = self.description.mean[self.field_index].ravel(), self.field_index
        self.label, self.unit = self.description.field_label(index), self.description.units[index]
        self.name = ", ".join(filter(None, (self.description.fields[index], self.plane.name)))
        self.bases = {WHOLE: self.plane.take(mean), FLUCTUATION: self.plane.take(0 * mean)}
        # Under a strong mean field, the fluctuations that the model learns would not show.
        if np.sqrt(np.nanmean(mean**2)) > 1.5 * self.description.scale[index]:
            self.bases = dict(reversed(self.bases.items()))

    def values(self, stored: Arrays, name: str) -> NDArray[np.float32]:
        """In the data's units, less the mean."""
        own = stored[f"{name}_{self.place[0]}"].take(self.place[1], -self.bases[WHOLE].ndim - 1)
        return np.asarray(own * self.description.scale[self.field_index], np.float32)

    def scale(self, view: str, *names: str) -> Scale:
        """That holds the named pictures of all runs."""
        if (view, *names) not in self._scales:
            label = self.label + ("" if view == WHOLE else f", {view}")
            base = self.bases.get(view, self.bases[FLUCTUATION])
            found = [
                self.values(stored, name) + base
                for stored in self.stored
                for name in names
                if f"{name}_0" in stored
            ]
            self._scales[view, *names] = Scale.of(found, label, self.unit)
        return self._scales[view, *names]


@dataclass(frozen=True)
class Scene:
    """One run on one stage."""

    run: Any
    stored: Arrays
    stage: Stage

    @property
    def key(self) -> tuple[str, str]:
        return point_name(self.run), self.stage.name

    def has(self, name: str) -> bool:
        return f"{name}_0" in self.stored

    def values(self, name: str) -> NDArray[np.float32]:
        return self.stage.values(self.stored, name)

    def panel(self, title: str, values: NDArray[Any], view: str) -> Panel:
        """On the scale of the truth."""
        steps = [Sum(step, self.stage.bases[view]) for step in values]
        return Panel(title, steps, self.stage.scale(view, "truth"))

    def error_panel(self, title: str, values: NDArray[Any], name: str) -> Panel:
        steps = [Sum(step, self.stage.bases[FLUCTUATION]) for step in values]
        return Panel(title, steps, self.stage.scale("error", f"{name}_error"))

    def compared(self, name: str, title: str, view: str, *more: Panel) -> Plot:
        """Truth, estimate and their difference."""
        panels = [
            self.panel("Truth", self.values("truth"), view),
            self.panel(title, self.values(name), view),
            self.error_panel("Error", self.values(f"{name}_error"), name),
        ]
        return pictures(self.stage.plane, [*panels, *more], self.snapshots(name))

    def snapshots(self, name: str) -> Slider:
        """A preview of an earlier release knows only their times."""
        description, stored = self.stage.description, self.stored
        labels = [f"t = {number(time, 5)}" for time in stored["times"][stored["frames"]]]
        if "kinds" not in stored:
            return Slider("snapshot", labels, labels, len(labels) // 3)
        notes, is_steady = [], series.is_steady(description)
        for frame, index in enumerate(stored["snapshots"]):
            where = simulation_name(description, description.simulation[index])
            where = where if is_steady else ", ".join(filter(None, (where, labels[frame])))
            low, high = stored["ranges"][frame, self.stage.place[1]]
            kind, error = str(stored["kinds"][frame]), stored[f"{name}_nmse"][frame]
            notes.append(
                f"{kind.capitalize() or 'Held out'}: {where}. Its nmse is {number(error)}; "
                f"the true {self.stage.label} runs from {number(low, 4)} to {number(high, 4)}."
            )
            labels[frame] = kind or (where if is_steady else labels[frame])
        start = labels.index(preview.PEAK) if preview.PEAK in labels else len(labels) // 3
        return Slider("snapshot", labels, notes, start)


def scenes(results: Results) -> list[Scene]:
    description, runs = results.description, previews(results)
    planes = preview.shown_planes(description) if runs else []
    stages = [
        Stage(description, plane, (index, number_), field_index, [stored for _, stored in runs])
        for number_, field_index in enumerate(preview.shown_fields(description))
        for index, plane in enumerate(planes)
    ]
    return [Scene(run, stored, stage) for run, stored in runs for stage in stages]


def views(found: list[Scene]) -> Iterator[tuple[tuple[str, ...], Scene, str]]:
    """Each scene with and without its mean, under its key of `CHOICES`."""
    return (((*scene.key, view), scene, view) for scene in found for view in scene.stage.bases)
