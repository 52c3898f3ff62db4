"""What the latent variables do: their sizes, correlations, histories and worth."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from studyrunner.analysis.figures.canvas import (
    DASHES,
    DIVERGING,
    GREY,
    Canvas,
    Figure,
    Plot,
    colour,
    of_model,
    text,
)
from studyrunner.analysis.figures.marks import chance_determinant, pod_curves
from studyrunner.analysis.figures.robustness import by_size
from studyrunner.analysis.figures.trajectories import trajectories
from studyrunner.analysis.results import Results
from studyrunner.analysis.words import is_missing, model_name, number, point_name
from studyrunner.core.families import family_of
from studyrunner.data.description import ROLES
from studyrunner.data.sampling import sampling_of
from studyrunner.statistics.latents import ACTIVE, by_need
from studyrunner.store.folder import DETAILS

_WEIGHTS, _MATRIX = 4, 30
_LINEAR = 20  # latents, up to which their rank is drawn on a linear axis
Details = dict[str, Any]
Curves = dict[str, list[tuple[Any, Details]]]  # per model: a point, and its median run's details


def _curves(results: Results, points: pd.DataFrame) -> Curves:
    found = {}
    for model, own in points.sort_values("weight").groupby("model"):
        places = np.unique(np.linspace(0, len(own) - 1, _WEIGHTS).round().astype(int))
        for leader in np.flatnonzero(own.point.isin(results.ranked.point[:1])):
            places[abs(places - leader).argmin()] = leader
        chosen: list[Any] = [own.iloc[place] for place in places]
        found[str(model)] = [
            (p, results.folder.arrays(results.run_of(p.point), DETAILS)) for p in chosen
        ]
    return found


def _legend(canvas: Canvas, panel: int, name: str, *, falls: bool) -> None:
    """At the right, in the corner that the curves leave free."""
    x, y = (canvas.layout[f"{which}axis{panel + 1 if panel else ''}"]["domain"] for which in "xy")
    canvas.layout[name] = {"x": x[1], "y": y[1] if falls else y[0] + 0.05, "xanchor": "right"}
    canvas.layout[name]["yanchor"] = "top" if falls else "bottom"
    canvas.layout[name] |= {"bgcolor": "rgba(255,255,255,0.6)", "font": {"size": 10}}


def _by_rank(curves: Curves, rows: dict[str, str], recommended: int | None) -> Plot:
    """A column per model, a row per statistic, a line per weight; latents by falling deviation."""
    panels = [(key, model) for key in rows for model in curves]
    titles = [f"{model_name(model)}: {rows[key]}" for key, model in panels]
    canvas = Canvas(titles, len(curves) if len(curves) > 1 else len(rows), 220)
    for panel, (key, model) in enumerate(panels):
        own: dict[str, Any] = {
            "legend": f"legend{panel + 2}",
            "legendgroup": None,
            "showlegend": key == next(iter(rows)),
        }
        for dash, (point, details) in zip(DASHES, curves[model], strict=False):
            values = details.get(key, np.empty(0))
            if key != "top_det_r" and len(values):
                values = values[np.argsort(-details["deviation"], kind="stable")]
            if key == "deviation":
                values = values / max(values.max(), 1e-300)
            trace: dict[str, Any] = (
                of_model(model) | own | {"x": np.arange(1, len(values) + 1), "y": values}
            )
            trace["line"]["dash"], trace["marker"]["size"] = dash, 4 if len(values) <= 20 else 3
            name = number(point.weight) if point.weight > 0 else "no penalty"
            for mark in ("collapsed", "aligned"):
                name += f" ({mark})" if point[mark] else ""
            name += " (recommended)" if point.point == recommended else ""
            canvas.add(panel, trace, name=name, mode="lines+markers")
        falls = not len(values) or values[-1] < 0.5 * values.max()
        _legend(canvas, panel, own["legend"], falls=falls)
        size, samples = len(details["deviation"]), int(details["samples"])
        if key == "deviation":
            canvas.level(panel, [1, size], ACTIVE, "active above", GREY, "dot")
        if key == "top_det_r":
            ranks = list(range(1, min(size, 20) + 1))
            chance = [chance_determinant(k, samples) for k in ranks]
            canvas.add(
                panel,
                x=ranks,
                y=chance,
                mode="lines",
                name="independent latents, by chance",
                line={"color": GREY, "dash": "dashdot"},
            )
        if key == "deviation" and size > _LINEAR:  # or the few that stand out would be a sliver
            canvas.axis(panel, "x", "latents, by falling deviation", log=True)
        else:
            canvas.axis(
                panel, "x", "latents, by falling deviation", dtick=1 if size <= 10 else None
            )
        canvas.axis(panel, "y", rangemode="tozero")
    return canvas.plot()


def _sampling(curves: Curves) -> Curves:
    """Those of the models that draw their latents in training."""
    return {model: own for model, own in curves.items() if "sampled_deviation" in own[0][1]}


def _correlations(run: Any, details: Details) -> Plot:
    order, split = by_need(details)[:_MATRIX], ROLES[sampling_of(run.model).judged_role]
    names = [f"z{index + 1}" for index in order]
    titles = ["Rise in nmse when a latent is held at its mean", f"Correlation on {split} data"]
    canvas, needed = Canvas(titles, 2, 380, right=80), int(np.nan_to_num(run.needed))
    for name, part, opacity in (
        ("needed", slice(needed), 1),
        ("not needed", slice(needed, None), 0.35),
    ):
        if names[part]:
            bars = {"type": "bar", "marker": {"color": colour(run.model)}, "opacity": opacity}
            canvas.add(0, bars, name=name, x=names[part], y=details["removal_cost"][order[part]])
    matrix = details["correlation"][np.ix_(order, order)]
    colours = {"zmin": -1, "zmax": 1, "colorscale": DIVERGING, "zhoverformat": ".2f"}
    canvas.add(1, colours, type="heatmap", x=names, y=names, z=matrix)
    every: dict[str, Any] = {"dtick": 1, "tickfont": {"size": 12 if len(names) <= 16 else 9}}
    canvas.axis(0, "x", **every)
    canvas.axis(1, "x", **every)
    canvas.axis(1, "y", autorange="reversed", **every)
    canvas.true_aspect(1)
    return canvas.plot()


def _kept_epoch(run: Any) -> int:
    """0 for the first weights, which no curve shows."""
    return int(run.epochs if is_missing(run.kept_epoch) else run.kept_epoch)


def _progress(results: Results, leaders: list[tuple[Any, Details]]) -> Plot:
    canvas = Canvas(
        [
            "Error with the most needed latents kept",
            "Error during training",
            "Penalty during training",
        ],
        3,
        280,
    )
    most = max(len(details["kept_nmse"]) for _, details in leaders)
    pod_curves(canvas, results.baselines, [run.model for run, _ in leaders], most)
    for run, details in (leader for leader in leaders if family_of(leader[0].model).trained):
        own: dict[str, Any]
        own, kept = of_model(run.model) | {"name": text(point_name(run))}, details["kept_nmse"]
        own["marker"]["size"] = 5
        counts = np.flatnonzero(~np.isnan(kept))
        canvas.add(0, own, x=counts + 1, y=kept[counts], mode="lines+markers")
        if not is_missing(run.needed):
            canvas.ring(0, run.needed, kept[int(run.needed) - 1], "needed latents; kept epoch")
        epochs, scored = (
            np.arange(1, len(details["curve_mse"]) + 1),
            ~np.isnan(details["curve_nmse"]),
        )
        canvas.add(1, own, x=epochs[scored], y=details["curve_nmse"][scored], mode="lines+markers")
        if len(epochs) and (kept_epoch := _kept_epoch(run)):
            error = details["curve_nmse"][kept_epoch - 1]
            canvas.ring(1, kept_epoch, error, "needed latents; kept epoch")
        dotted = {"line": own["line"] | {"dash": "dot"}, "showlegend": False, "mode": "lines"}
        canvas.add(
            1, own | dotted, x=epochs, y=details["curve_mse"], name=f"{own['name']}, training"
        )
        if family_of(run.model).has_weight:
            canvas.add(2, own, x=epochs, y=details["curve_penalty"], mode="lines")
    for panel, title in enumerate(("latents or modes kept", "epoch", "epoch")):
        canvas.axis(panel, "x", title, log=panel == 0)
        canvas.axis(panel, "y", log=True)
    return canvas.plot()


def leader_details(results: Results) -> list[tuple[Any, Details]]:
    return [(run, results.details(run)) for run in results.leading_runs]


def figures(results: Results) -> Iterator[Figure]:
    trained = results.points[results.points.finished + results.points.collapsed > 0]
    groups = {(name,): _curves(results, group) for name, group in by_size(results, trained).items()}
    choice, best = ("latent dimension",), next(iter(results.choices.point), None)
    rows = {"deviation": "relative deviation", "top_det_r": "det R of the first k"}
    yield Figure(
        "deviation",
        "Latents",
        "How many latents vary, and how independently",
        "One line per weight (up to four per model), from its median seed. A sharp drop in "
        "deviation shows a model that sets latents aside. Where the idle ones form a plateau above "
        "the dotted line, all count as active: read off how many stand out from it. det R falls by "
        "chance alone as k grows.",
        choice,
        {key: _by_rank(curves, rows, best) for key, curves in groups.items()},
    )
    rows = {
        "kl": "KL",
        "deviation": "relative deviation of the mean",
        "sampled_deviation": "deviation of samples",
    }
    yield Figure(
        "kl",
        "Latents",
        "The β-VAE's divergence per latent",
        "A large KL marks a latent in use only if its deviation is large too.",
        choice,
        {
            key: _by_rank(own, rows, best)
            for key, curves in groups.items()
            if (own := _sampling(curves))
        },
    )
    leaders = leader_details(results)
    if not leaders:
        return
    yield Figure(
        "correlation",
        "Latents",
        "What each latent is worth, and how they correlate",
        f"For each model's leading run; up to {_MATRIX} latents, the most needed first. The "
        "needed ones, in full colour, keep 95% of what the model explains.",
        ("run",),
        {(point_name(run),): _correlations(run, details) for run, details in leaders},
    )
    yield trajectories(results, leaders)
    yield Figure(
        "learning",
        "Latents",
        "Error against latents kept, and learning curves",
        "Left: the other latents are held at their training mean. Middle: validation error with "
        "markers, training error dotted. Rings mark the needed latents, and the epoch whose "
        "weights were kept. A curve that still falls at its end wants more epochs.",
        (),
        {(): _progress(results, leaders)},
    )
