"""Decoded fields of each model's leading run: reconstructions, modes and suppression."""

from collections.abc import Iterator, Sequence
from typing import Any

from studyrunner.analysis import preview
from studyrunner.analysis.figures.canvas import DASHES, GREY, Canvas, Figure, Plot, Sum, colour
from studyrunner.analysis.figures.pictures import Panel, Scale, Slider, pictures
from studyrunner.analysis.figures.scenes import CHOICES, FLUCTUATION, Scene, previews, scenes, views
from studyrunner.analysis.results import Results
from studyrunner.analysis.words import number, point_name
from studyrunner.core.uses import Arrays
from studyrunner.data import series

_CHANGE = "change from the held field"
_LEVELS = ("lowest", "25%", "middle", "75%", "highest")


def _sweeps(scene: Scene, base: str) -> Iterator[tuple[str, list[list[Sum]], Scale]]:
    """For each way of showing them: the pictures by latent and level, and their scale."""
    stage, sweeps = scene.stage, scene.values(f"modes_{base}")
    has_held = scene.has(f"held_{base}")  # as a preview of an earlier release has not
    held = scene.values(f"held_{base}") if has_held else stage.bases[FLUCTUATION]
    changes = [list(own) for own in sweeps - held]

    def on(under: Any) -> list[list[Sum]]:
        return [[Sum(change, under) for change in own] for own in changes]

    for view, mean in stage.bases.items():
        yield view, on(Sum(held, mean)), stage.scale(view, *(f"modes_{b}" for b in preview.BASES))
    if has_held:
        scale = Scale.of([sweeps - held], f"{stage.label}, change", stage.unit)
        yield _CHANGE, on(stage.bases[FLUCTUATION]), scale


def _all_levels(scene: Scene, rows: Sequence[int], drawn: list[list[Sum]], scale: Scale) -> Plot:
    swept, levels = scene.stored["swept"], scene.stored["levels"]
    panels = [
        Panel(f"z{swept[row] + 1} = {number(levels[row, level], 2)}", [drawn[row][level]], scale)
        for level in range(len(_LEVELS))
        for row in rows
    ]
    return pictures(scene.stage.plane, panels, None, columns=len(rows))


def _by_slider(scene: Scene, rows: Sequence[int], drawn: list[list[Sum]], scale: Scale) -> Plot:
    swept, levels = scene.stored["swept"], scene.stored["levels"]
    spans = [" to ".join(number(levels[row, end], 2) for end in (0, -1)) for row in rows]
    panels = [
        Panel(f"z{swept[row] + 1} from {span}", drawn[row], scale)
        for row, span in zip(rows, spans, strict=True)
    ]
    notes = [
        ", ".join(f"z{swept[row] + 1} = {number(levels[row, level])}" for row in rows)
        for level in range(len(_LEVELS))
    ]
    return pictures(scene.stage.plane, panels, Slider("level", _LEVELS, notes, len(_LEVELS) - 1))


def _modes(scene: Scene) -> Iterator[tuple[tuple[str, ...], Plot]]:
    swept = scene.stored["swept"].tolist()
    for base, held in preview.BASES.items():
        for view, drawn, scale in _sweeps(scene, base):
            for ranking, by in preview.RANKINGS.items():
                rows = [swept.index(latent) for latent in scene.stored.get(f"rank_{ranking}", ())]
                key = (*scene.key, by, held, view)
                if rows:
                    yield (*key, "by slider"), _by_slider(scene, rows, drawn, scale)
                if ranking == "need":
                    yield (*key, "all at once"), _all_levels(scene, rows, drawn, scale)


def _suppressed(scene: Scene, view: str) -> Plot:
    shown = {"Truth": scene.values("truth"), "All latents": scene.values("reconstruction")}
    without = zip(scene.stored["rank_need"], scene.values("suppressed"), strict=True)
    shown |= {f"z{latent + 1} = 0": values for latent, values in without}
    panels = [scene.panel(title, values, view) for title, values in shown.items()]
    return pictures(scene.stage.plane, panels, scene.snapshots("reconstruction"))


def _suppression(results: Results, run: Any, stored: Arrays) -> Plot:
    canvas = Canvas(["Error (nmse) of each snapshot"], 1, 260)
    names = ["all latents", *(f"z{index + 1} = 0" for index in stored["rank_need"])]
    lines = [{"color": GREY}, *({"color": colour(run.model), "dash": dash} for dash in DASHES)]
    for name, line, errors in zip(names, lines, stored["suppression"], strict=False):
        times = stored["times"][: len(errors)]
        canvas.add(0, x=times, y=errors, mode="lines", name=name, line=line)
    canvas.axis(0, "x", results.description.geometry.labels.get("time", "step"))
    canvas.axis(0, "y", rangemode="tozero")
    return canvas.plot()


def figures(results: Results) -> Iterator[Figure]:
    shown = scenes(results)
    over_time = [] if series.is_steady(results.description) else previews(results)
    yield Figure(
        "reconstruction",
        "Fields",
        "Truth, reconstruction and error",
        "Held-out snapshots: a few in a row, the one with the peak value, some from elsewhere, and "
        "last the run's own worst. All runs share the colour scales.",
        CHOICES,
        {
            key: scene.compared("reconstruction", "Reconstruction", view)
            for key, scene, view in views(shown)
        },
    )
    yield Figure(
        "modes",
        "Fields",
        "What each latent does",
        "One latent is swept over its whole range, in training and held-out data, while the others "
        "are held. A latent that changes nothing is idle.",
        ("run", "field", "ranked by", "others at", "shown as", "levels"),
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
        CHOICES,
        {key: _suppressed(scene, view) for key, scene, view in views(shown)},
    )
