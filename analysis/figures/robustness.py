"""How error, correlation and the number of latents in use depend on the weight."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from studyrunner.analysis import ranking
from studyrunner.analysis.figures import marks
from studyrunner.analysis.figures.canvas import BLACK, GREY, Canvas, Figure, Plot, colour, of_model
from studyrunner.analysis.results import Results
from studyrunner.core.metrics import Kind, metric_of
from studyrunner.data.description import VALIDATION
from studyrunner.data.sampling import sampling_of
from studyrunner.store.points import KINDS

_MOST_SIZES = 10
_CURVE_POINTS = 6  # with fewer at the recommended size, all sizes are shown first
_LINE_POINTS = 25  # more than these on one curve read better without a line


def by_kind(results: Results, points: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """Points per network and recipe, whose counts of latents must never be pooled."""
    varied = [name for name in KINDS if points[name].nunique() > 1]
    if not varied:
        return {"": points}
    groups = points.groupby(varied, dropna=False)
    named = {"".join(f", {v}" for v in key if pd.notna(v)): group for key, group in groups}
    return _best_first(results, named)


def _best_first(results: Results, groups: dict[str, pd.DataFrame]) -> dict[str, pd.DataFrame]:
    best = results.ranked.point.iloc[:1]
    return dict(sorted(groups.items(), key=lambda pair: not pair[1].point.isin(best).any()))


def by_size(results: Results, points: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """Points per kind and latent dimension, or octave of it; the recommended one's group first."""
    few, found = points.latent_dim.nunique() <= _MOST_SIZES, {}
    for kind, own in by_kind(results, points).items():
        for _, group in own.groupby(own.latent_dim if few else np.ceil(np.log2(own.latent_dim))):
            ends = dict.fromkeys(map(str, (group.latent_dim.min(), group.latent_dim.max())))
            found[f"m = {' to '.join(ends)}{kind}"] = group
    return _best_first(results, found)


def _weight_ticks(weights: list[float]) -> dict[str, Any]:
    """Decades; or over a narrow range, the weights themselves."""
    decades = np.log10(weights[-1] / weights[0])
    if decades >= 1.2:
        return {"dtick": 1 + int(decades // 6), "tickformat": ".0e"}
    ends = sorted({weights[0], weights[-1]})
    return {"dtick": 1, "tickmode": "array", "tickvals": ends, "tickformat": ".3~g"}


def _against_weight(results: Results, points: pd.DataFrame) -> Plot:
    size = int(points.latent_dim.iloc[0]) if points.latent_dim.nunique() == 1 else None
    metrics = [results.rule.error, "rms_corr", "det_r", "active", "needed", "det_r_active"]
    titles = {name: metric_of(name).title for name in metrics}
    if size == 2:
        metrics = [metric for metric in metrics if metric_of(metric).kind is not Kind.DETERMINANT]
        titles["rms_corr"] = "Correlation |r|"
    canvas = Canvas([titles[metric] for metric in metrics], 2 if size == 2 else 3)
    weighted, plain = points[points.weight > 0], points[(points.model == "ae") & points.eligible]
    weights, recommended = sorted(set(weighted.weight)), results.choices.point[:1]
    margin = 1.5 if len(weights) > 1 else 3
    span = [weights[0] / margin, weights[-1] * margin]
    curves = ranking.curves(weighted[weighted.stopped == 0], results.curve_keys)
    of_series = points.model.map(lambda model: sampling_of(model).spans_time).astype(bool)
    by_snapshot = points[~of_series]
    samples = len(results.description.indices(VALIDATION))
    for panel, metric in enumerate(metrics):
        if weighted[metric].isna().all():
            continue
        for curve in (c for c in curves if 1 < len(c) <= _LINE_POINTS and size):
            line = {
                "x": curve.weight.to_numpy(),
                "y": curve[metric].to_numpy(float),
                "opacity": 0.55,
            }
            canvas.add(
                panel,
                of_model(curve.model.iloc[0]) | line,
                mode="lines",
                showlegend=False,
                hoverinfo="skip",
            )
        marks.mark(canvas, panel, weighted, "weight", metric)
        for _, point in weighted[weighted.point.isin(recommended)].iterrows():
            canvas.ring(panel, point.weight, point[metric], "recommended")
        if size and len(plain):
            canvas.level(
                panel, span, plain.sort_values("nmse")[metric].iloc[0], "plain AE", colour("ae")
            )
        if size and metric == "nmse":
            canvas.level(panel, span, by_snapshot.pod_nmse.max(), f"POD, {size} modes", BLACK)
            series_pod = points.pod_nmse[of_series]
            if series_pod.nunique() == 1:
                canvas.level(panel, span, series_pod.max(), "POD of whole series", BLACK, "dot")
        if metric == "rms_corr":
            canvas.level(panel, span, results.rule.correlation, "disentangled below", GREY, "dot")
        if size and metric == "det_r" and len(by_snapshot):
            chance = marks.chance_determinant(size, samples)
            canvas.level(panel, span, chance, "independent latents, by chance", GREY, "dashdot")
        canvas.axis(panel, "x", "weight", log=True, **_weight_ticks(weights))
        marks.metric_axis(canvas, panel, "y", metric)
    return canvas.plot()


def _against_size(results: Results, points: pd.DataFrame) -> Plot:
    canvas = Canvas([metric_of("nmse").title, metric_of("needed").title], 2, 280)
    most = int(max(points.latents.max(), 10))
    marks.pod_curves(canvas, results.baselines, points.model, most)
    for panel, metric in enumerate(("nmse", "needed")):
        marks.mark(canvas, panel, points, "latents", metric)
        marks.size_axis(canvas, panel, most)
        marks.metric_axis(canvas, panel, "y", metric)
    return canvas.plot()


def figures(results: Results) -> Iterator[Figure]:
    points = marks.described(results.points[results.points.nmse.notna()])
    if points.empty:
        return
    groups = {name: g for name, g in by_size(results, points).items() if (g.weight > 0).any()}
    if len(groups) > 1:
        # The first must have curves to show: those of the recommended size, or else the fullest.
        fullest = max(groups, key=lambda name: len(groups[name]))
        first = next(
            (n for n in (next(iter(groups)), fullest) if len(groups[n]) >= _CURVE_POINTS), ""
        )
        pooled = {
            f"all{kind}": own
            for kind, own in by_kind(results, points).items()
            if (own.weight > 0).any()
        }
        groups = {first: groups[first]} | groups | pooled if first else pooled | groups
    yield Figure(
        "robustness",
        "Robustness",
        "Against the penalty's weight",
        "Means over seeds, with bars from the lowest seed to the highest. A robust model stays low "
        "in error and correlation over many decades. Active latents are those that vary; needed "
        "ones are those that the decoder cannot do without. A point whose seeds all diverged or "
        "failed has no marker, and is listed under Runs.",
        ("latent dimension",),
        {(name,): _against_weight(results, group) for name, group in groups.items()},
    )
    kinds = by_kind(results, points)
    yield Figure(
        "size",
        "Robustness",
        "Against the latent dimension",
        "Every point, beside POD with the same number of modes.",
        ("network",) if len(kinds) > 1 else (),
        {
            (kind.lstrip(", ") or "own layers",) if len(kinds) > 1 else (): _against_size(
                results, own
            )
            for kind, own in kinds.items()
        },
    )
