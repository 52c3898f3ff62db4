"""How the search went: Optuna's views of it, and the runs on a timeline."""

import warnings
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
import optuna
import pandas as pd
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution
from optuna.visualization import plot_parallel_coordinate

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
from studyrunner.analysis.results import Results
from studyrunner.analysis.words import model_name
from studyrunner.core.metrics import metric_of

_FEWEST_FOR_IMPORTANCE = 8


def costs(points: pd.DataFrame, metrics: list[str]) -> pd.DataFrame:
    return points[metrics] * [-1 if metric_of(metric).maximised else 1 for metric in metrics]


def _optuna_study(results: Results, points: pd.DataFrame, *, one_weight: bool) -> optuna.Study:
    """Every point of the table, also those from before the search space last changed."""
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    columns = {"model": points.model.map(model_name).map(text)}
    for key in results.curve_keys[1:]:
        is_number = pd.api.types.is_numeric_dtype(points[key])
        columns[key] = points[key] if is_number else points[key].map(text, na_action="ignore")
    if one_weight:  # as its rank among that model's weights
        columns["weight"] = points.groupby("model").weight.rank(pct=True).fillna(0.5)
    for model, own in points.groupby("model") if not one_weight else ():
        columns[text(f"{model_name(str(model))} weight")] = own.weight.reindex(points.index)
    kinds: dict[str, BaseDistribution] = {}
    for name, values in columns.items():
        if not pd.api.types.is_numeric_dtype(values):
            kinds[name] = CategoricalDistribution(values.dropna().unique().tolist())
        elif values.notna().any():
            low, high = float(values.min()), float(values.max())
            kinds[name] = FloatDistribution(
                low, high, log=low > 0 and high >= 8 * low and name != "weight"
            )
    scores = points[results.objectives]
    worst = {
        o: scores[o].min() if metric_of(o).maximised else scores[o].max()
        for o in results.objectives
    }
    scores = scores.fillna(worst).fillna(1)
    scores = scores.apply(
        lambda s: np.log10(s.clip(lower=1e-300)) if metric_of(str(s.name)).is_error else s
    )
    study = optuna.create_study(
        directions=[metric_of(o).direction for o in results.objectives],
        sampler=optuna.samplers.RandomSampler(),
    )
    study.set_metric_names(
        [f"log10 {o}" if metric_of(o).is_error else o for o in results.objectives]
    )
    settings = pd.DataFrame({name: columns[name] for name in kinds}).to_dict("records")
    for row, values, sound in zip(
        settings, scores.to_numpy().tolist(), points.eligible, strict=True
    ):
        params = {str(name): value for name, value in row.items() if value == value}
        own_kinds = {name: kinds[name] for name in params}
        study.add_trial(
            optuna.create_trial(
                params=params,
                distributions=own_kinds,
                values=values,
                constraints={"sound": float(not sound)},
            )
        )
    return study


def _parallel(study: optuna.Study, models: list[str]) -> Plot:
    """Optuna's plot, its line per trial merged into one trace per model, in that model's colour."""
    assert study.metric_names
    drawn = plot_parallel_coordinate(study, target_name=study.metric_names[0]).to_dict()
    merged: dict[tuple[str, str], dict[str, list[Any]]] = defaultdict(lambda: defaultdict(list))
    for trace in (trace for trace in drawn["data"] if "customdata" in trace):
        lines = merged[dict(trace["customdata"])["model"], trace["line"]["dash"]]
        lines["x"] += [*trace["x"], None]
        lines["y"] += [*(round(y, 3) for y in trace["y"]), None]
        lines["text"] += [*(": ".join(pair) for pair in trace["customdata"]), ""]
    canvas = Canvas([""], 1, 400, right=60)
    by_label = {text(model_name(model)): model for model in models}
    for (label, dash), lines in merged.items():
        line = {"color": colour(by_label[label]), "dash": dash, "width": 1.4}
        name = label + ("" if dash == "solid" else ", unsound or stopped")
        opacity = max(0.15, min(0.8, 30 / len(study.get_trials(deepcopy=False))))
        canvas.add(0, lines, mode="lines", line=line, name=name, opacity=opacity, hoverinfo="text")
    canvas.layout |= {
        key: drawn["layout"].get(key, []) for key in ("xaxis", "yaxis", "annotations", "shapes")
    }
    return canvas.plot()


def front(results: Results, points: pd.DataFrame, canvas: Canvas) -> None:
    x, y = [*results.objectives, "rms_corr" if results.objectives[0] != "rms_corr" else "nmse"][:2]
    marks.mark(canvas, 0, points, x, y, ranges=False)
    sound = points[points.eligible]
    best = sound[ranking.on_front(costs(sound, list(dict.fromkeys((x, y)))))].sort_values(x)
    line = {"color": GREY, "width": 1, "shape": "hv"}
    canvas.add(
        0, x=best[x].to_numpy(), y=best[y].to_numpy(), mode="lines", line=line, name="Pareto front"
    )
    chosen, ring = results.ranked.iloc[:1], {"symbol": "circle-open", "size": 18, "color": BLACK}
    canvas.add(
        0,
        x=chosen[x].tolist(),
        y=chosen[y].tolist(),
        mode="markers",
        marker=ring,
        name="recommended",
    )
    marks.metric_axis(canvas, 0, "x", x, x)
    marks.metric_axis(canvas, 0, "y", y, y)


def _front_and_history(results: Results, points: pd.DataFrame) -> Plot:
    canvas = Canvas(
        ["Pareto front", *(f"History of {o}" for o in results.objectives)],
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


def _importances(results: Results, points: pd.DataFrame) -> Plot:
    study = _optuna_study(results, points, one_weight=True)
    canvas = Canvas(
        [f"For {o}" for o in results.objectives], len(results.objectives), 200, gap=(130, 80)
    )
    canvas.layout["margin"]["l"] = 120
    for panel, objective in enumerate(results.objectives):
        sign = -1 if metric_of(objective).maximised else 1

        def target(trial: optuna.trial.FrozenTrial, panel: int = panel, sign: int = sign) -> float:
            return float(sign * trial.values[panel])

        evaluator = optuna.importance.PedAnovaImportanceEvaluator(target_quantile=0.3)
        shares = optuna.importance.get_param_importances(study, evaluator=evaluator, target=target)
        canvas.add(
            panel,
            type="bar",
            orientation="h",
            y=list(shares)[::-1],
            x=list(shares.values())[::-1],
            marker={"color": GREY},
        )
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
    with warnings.catch_warnings(action="ignore"):
        study = _optuna_study(results, points, one_weight=False)
        parallel = _parallel(study, points.model.unique().tolist())
        enough = len(points) >= _FEWEST_FOR_IMPORTANCE
        importances = {(): _importances(results, points)} if enough else {}
    yield Figure(
        "parallel_coordinates",
        "Search",
        "Every point's settings and scores",
        "Optuna's parallel coordinates. A setting that a model lacks is drawn at the bottom of its "
        "axis, and a score that could not be measured at the worst value seen.",
        (),
        {(): parallel},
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
        "Optuna's PED-ANOVA: how far each setting sets the best 30% of points apart. With few "
        "points this is a rough guide.",
        (),
        dict(importances.items()),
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
