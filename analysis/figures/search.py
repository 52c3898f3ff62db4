"""How the search went: its points, its history, what mattered, and the runs on a timeline."""

from collections import defaultdict
from collections.abc import Iterator

import pandas as pd

from studyrunner.analysis import ranking
from studyrunner.analysis.figures import marks
from studyrunner.analysis.figures.canvas import (
    BLACK,
    GREY,
    Canvas,
    Figure,
    Plot,
    colour,
    of_model,
    text,
)
from studyrunner.analysis.figures.parallel import parallel_coordinates
from studyrunner.analysis.glossary import heading
from studyrunner.analysis.results import Results
from studyrunner.analysis.trials import importances, optuna_study
from studyrunner.core.metrics import metric_of

_FEWEST_FOR_IMPORTANCE = 8


def costs(points: pd.DataFrame, metrics: list[str]) -> pd.DataFrame:
    return points[metrics] * [-1 if metric_of(metric).maximised else 1 for metric in metrics]


def front(results: Results, points: pd.DataFrame, canvas: Canvas) -> None:
    x, y = [*results.objectives, "rms_corr" if results.objectives[0] != "rms_corr" else "nmse"][:2]
    marks.mark(canvas, 0, points, x, y, ranges=False)
    sound = points[points.eligible]
    best = sound[ranking.on_front(costs(sound, list(dict.fromkeys((x, y)))))].sort_values(x)
    line = {"color": GREY, "width": 1, "shape": "hv"}
    canvas.add(
        0, x=best[x].to_numpy(), y=best[y].to_numpy(), mode="lines", line=line, name="Pareto front"
    )
    for _, chosen in results.choices[:1].iterrows():
        canvas.ring(0, chosen[x], chosen[y], "recommended")
    marks.metric_axis(canvas, 0, "x", x, heading(x))
    marks.metric_axis(canvas, 0, "y", y, heading(y))


def _front_and_history(results: Results, points: pd.DataFrame) -> Plot:
    canvas = Canvas(
        ["Pareto front", *(f"History of {heading(o)}" for o in results.objectives)],
        2 if len(results.objectives) == 3 else min(3, 1 + len(results.objectives)),
        300,
    )
    front(results, points, canvas)
    sound = points[points.eligible]
    for panel, objective in enumerate(results.objectives, 1):
        marks.mark(canvas, panel, points, "point", objective, ranges=False)
        best = (
            sound[objective].cummax()
            if metric_of(objective).maximised
            else sound[objective].cummin()
        )
        line = {"color": BLACK, "width": 1, "shape": "hv"}
        canvas.add(
            panel,
            x=sound.point.to_numpy(float),
            y=best.to_numpy(),
            mode="lines",
            line=line,
            name="best so far",
        )
        canvas.axis(panel, "x", "point")
        marks.metric_axis(canvas, panel, "y", objective)
    return canvas.plot()


def _importances(results: Results) -> Plot:
    study, objectives = optuna_study(results)[0], results.objectives
    canvas = Canvas([f"For {heading(o)}" for o in objectives], len(objectives), 200, gap=(130, 80))
    canvas.layout["margin"]["l"] = 120
    for panel, objective in enumerate(objectives):
        if results.points[objective][results.points.eligible].nunique() < 2:
            continue  # Optuna would share its importance out evenly
        shares = dict(reversed(importances(study, panel).items()))
        bars = {"type": "bar", "orientation": "h", "marker": {"color": GREY}}
        canvas.add(panel, bars, y=[text(heading(name)) for name in shares], x=list(shares.values()))
    return canvas.plot()


def _timeline(runs: pd.DataFrame) -> Plot:
    """A row per slot: on each node, as many as ever ran at once."""
    runs = runs[runs.started.notna()].sort_values("started")
    ends: dict[str, list[float]] = defaultdict(list)
    lanes = []
    for node, started, ended in zip(runs.node, runs.started, runs.ended, strict=True):
        lane = next((i for i, end in enumerate(ends[node]) if end <= started), len(ends[node]))
        ends[node][lane : lane + 1] = [ended]
        lanes.append(text(f"{node} #{lane + 1}"))
    runs = runs.assign(lane=lanes)
    unit, name = (60, "minutes") if runs.ended.max() - runs.started.min() > 600 else (1, "seconds")
    canvas = Canvas([""], 1, min(40 + 24 * runs.lane.nunique(), 900))
    for model, own in runs.groupby("model"):
        trace = {
            "name": of_model(str(model))["name"],
            "type": "bar",
            "orientation": "h",
            "y": own.lane.tolist(),
        }
        trace |= {
            "hovertext": (own.run_id + ": " + own.status).map(text).tolist(),
            "hoverinfo": "text",
        }
        marker = {
            "color": colour(str(model)),
            "line": {"color": "white", "width": float(len(runs) < 500)},
        }
        base = ((own.started - runs.started.min()) / unit).round(3).tolist()
        canvas.add(
            0, trace, base=base, x=((own.ended - own.started) / unit).to_numpy(), marker=marker
        )
    canvas.layout["barmode"] = "overlay"
    canvas.axis(0, "x", f"{name} since the first run began")
    canvas.axis(0, "y", automargin=True, categoryorder="category descending")
    return canvas.plot()


def figures(results: Results) -> Iterator[Figure]:
    if results.points.nmse.isna().all():
        return
    points = marks.described(results.points[~results.points.set_aside])
    complete = points.eligible & points[results.objectives].notna().all(axis=1)
    yield Figure(
        "parallel_coordinates",
        "Search",
        "Every point's settings and scores",
        "Drag along an axis to keep the points in that range, and click the axis to undo that. "
        "Click a line for its runs. A value that a point lacks is drawn below its axis.",
        (),
        {(): parallel_coordinates(results, points)},
    )
    yield Figure(
        "pareto",
        "Search",
        "Trade-off and history",
        "Only sound, fully trained points can be on the front or count as best.",
        (),
        {(): _front_and_history(results, points)},
    )
    yield Figure(
        "importances",
        "Search",
        "Which settings matter",
        "Optuna's PED-ANOVA, as in the dashboard: how far each setting sets the best tenth of the "
        "sound points apart. With few points this is a rough guide.",
        (),
        {(): _importances(results)} if complete.sum() >= _FEWEST_FOR_IMPORTANCE else {},
    )
    if results.runs.started.notna().any():
        yield Figure(
            "timeline",
            "Search",
            "Runs by node",
            "A resumed run shows its last stretch.",
            (),
            {(): _timeline(results.runs)},
        )
