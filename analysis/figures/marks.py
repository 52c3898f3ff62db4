"""Points of a study as markers: filled if sound, crossed if collapsed, hollow if stopped early."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from studyrunner.analysis.figures.canvas import BLACK, GREY, Canvas, colour, of_model, symbol, text
from studyrunner.analysis.words import point_name
from studyrunner.core.metrics import Kind, metric_of
from studyrunner.data.sampling import sampling_of

_LEGEND = {
    "collapsed": ("x", "a seed collapsed or diverged"),
    "stopped": ("circle-open", "stopped early"),
}


def described(points: pd.DataFrame) -> pd.DataFrame:
    """With the columns that `mark` needs."""
    unsound = points.collapsed + points.diverged > 0
    kind = np.select([points.stopped > 0, unsound], ["stopped", "collapsed"], "sound")
    labels = [text(f"point {p.point}: {point_name(p)}") for p in points.itertuples()]
    return points.assign(kind=kind, label=labels)


def mark(
    canvas: Canvas, panel: int, points: pd.DataFrame, x: str, y: str, *, ranges: bool = True
) -> None:
    for key, group in points[points[y].notna()].groupby(["model", "kind", "aligned"]):
        model, kind = map(str, key[:2])
        shape = {"sound": symbol(model), "stopped": f"{symbol(model)}-open", "collapsed": "x"}[kind]
        trace: dict[str, Any] = of_model(model) | {"mode": "markers", "text": group.label.tolist()}
        trace |= {"x": group[x].to_numpy(float), "y": group[y].to_numpy(float)}
        trace["marker"] |= {"symbol": shape, "size": 8 if len(points) < 200 else 5}
        if group.aligned.any():
            name = f"{trace['name']} (aligned)"
            trace |= {"name": name, "legendgroup": name, "opacity": 0.45}
        if ranges and f"{y}_max" in group:
            trace["error_y"] = {
                "array": (group[f"{y}_max"] - group[y]).clip(lower=0).to_numpy(float),
                "arrayminus": (group[y] - group[f"{y}_min"]).clip(lower=0).to_numpy(float),
                "color": colour(model),
                "thickness": 1,
                "width": 3,
            }
        if kind != "sound":
            name = f"{trace['name']}, {_LEGEND[kind][1]}"
            canvas.add(panel, trace, name=name, showlegend=False)
            marker = {"color": GREY, "symbol": _LEGEND[kind][0], "size": 8}
            canvas.add(
                panel, x=[None], y=[None], mode="markers", name=_LEGEND[kind][1], marker=marker
            )
            trace = of_model(model) | {"mode": "markers", "x": [None], "y": [None]}
        canvas.add(panel, trace)


def metric_axis(canvas: Canvas, panel: int, which: str, metric: str, title: str = "") -> None:
    if metric_of(metric).is_error:
        canvas.axis(panel, which, title, log=True)
    elif metric_of(metric).kind is Kind.DETERMINANT:
        canvas.axis(panel, which, title, range=[-0.04, 1.04])
    else:
        canvas.axis(panel, which, title, rangemode="tozero")


def pod_curves(
    canvas: Canvas, baselines: dict[str, Any], models: Iterable[str], modes: int
) -> None:
    """POD of snapshots, of whole series or of both, as the models treat the data."""
    for sampling in sorted(set(map(sampling_of, models)), key=lambda each: each.pod_name):
        errors, name = baselines.get(sampling.pod_name, [])[1 : modes + 1], sampling.pod_label
        line = {"color": BLACK, "dash": "dot" if sampling.spans_time else "dash"}
        canvas.add(
            0, x=list(range(1, len(errors) + 1)), y=errors, mode="lines", name=name, line=line
        )


def chance_determinant(latents: int, samples: int) -> float:
    """The mean det R of independent latents on this many samples."""
    return float(np.prod(1 - np.arange(latents) / (samples - 1))) if latents < samples else np.nan
