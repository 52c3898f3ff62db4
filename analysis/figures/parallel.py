"""Parallel coordinates: a line for each point, through its settings and its scores."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from studyrunner.analysis.figures.canvas import BLACK, GREY, Canvas, Plot, colour, text
from studyrunner.analysis.glossary import heading
from studyrunner.analysis.results import Results
from studyrunner.analysis.trials import is_wide, varied_settings
from studyrunner.analysis.words import model_name, number

_NONE = -0.12  # the height of a value that a point lacks; all others lie from 0 to 1
_TICKS = 7  # at most


@dataclass(frozen=True)
class _Axis:
    heights: NDArray[np.float64]  # of the points
    ticks: dict[float, str]  # by height


def _axis(values: "pd.Series[Any]") -> _Axis:
    known = sorted(values.dropna().unique())
    if len(known) < 2 or not pd.api.types.is_numeric_dtype(values):
        places = np.linspace(0, 1, len(known)) if len(known) > 1 else [0.5] * len(known)
        heights = values.map(dict(zip(known, places, strict=True))).to_numpy(float)
        return _Axis(heights, dict(zip(places, map(number, known), strict=True)))
    is_log = is_wide(values[values > 0]) and known[0] >= 0
    positive = [value for value in known if value > 0]
    # A weight of zero lies a decade below the smallest.
    scale: Any = (lambda v: np.log10(np.maximum(v, positive[0] / 10))) if is_log else np.asarray
    low, high = scale(known[0]), scale(known[-1])
    between = np.linspace(low, high, 5)[1:-1]
    rounded = [
        float(f"{v:.1g}" if is_log else f"{v:.2g}") for v in (10**between if is_log else between)
    ]
    if (np.mod(known, 1) == 0).all():
        rounded = [round(value) for value in rounded]
    ticks: dict[float, str] = {}
    for value in (known[0], known[-1], *(known if len(known) <= _TICKS else rounded)):
        height = float((scale(value) - low) / (high - low))
        if 0 <= height <= 1 and all(abs(height - other) > 0.05 for other in ticks):
            ticks[height] = number(value)
    return _Axis((scale(values.to_numpy(float)) - low) / (high - low), ticks)


def _lines(heights: NDArray[np.float64], points: pd.DataFrame) -> dict[str, Any]:
    """One trace, with a gap after each point."""
    count = heights.shape[1]
    return {
        "x": np.tile([*range(count), np.nan], len(points)),
        "y": np.column_stack([heights, np.full(len(points), np.nan)]).ravel(),
        "customdata": np.repeat(points.point.to_numpy(float), count + 1),
        "mode": "lines+markers",
        "hoverinfo": "text",
    }


def _label(canvas: Canvas, x: float, y: float, words: str, **style: Any) -> None:
    label = {"x": x, "y": y, "text": text(words), "showarrow": False, "font": {"size": 11}}
    canvas.layout["annotations"].append(label | style)


def parallel_coordinates(results: Results, points: pd.DataFrame) -> Plot:
    """`points` are as `marks.described` gives them. The page adds the brushing."""
    scores = dict.fromkeys([*results.objectives, "nmse"])
    table = points[["point", *varied_settings(results, points), *scores]].copy()
    table["model"] = table.model.map(model_name)
    names = list(table.columns[1:])
    axes = [_axis(table[name]) for name in names]
    heights = np.nan_to_num(np.column_stack([axis.heights for axis in axes]), nan=_NONE)
    hovers = np.array(
        [
            [f"{label}<br>{text(heading(name))}: {text(number(row[name]))}" for name in names]
            + [""]
            for label, row in zip(points.label, table.to_dict("records"), strict=True)
        ]
    )
    canvas, opacity = Canvas([""], 1, 400, right=70), float(np.clip(30 / len(points), 0.15, 0.8))

    def add(
        rows: NDArray[np.bool_], tint: str, name: str, line: dict[str, Any], **more: Any
    ) -> None:
        trace = _lines(heights[rows], points[rows]) | {"text": hovers[rows].ravel().tolist()}
        look = {"line": {"color": tint} | line, "marker": {"color": tint, "size": 3}}
        canvas.add(0, trace | look, name=text(name), **more)

    for model in points.model.unique():
        for is_sound, dash in ((True, "solid"), (False, "dot")):
            rows = ((points.model == model) & (points.eligible == is_sound)).to_numpy()
            name = model_name(model) + ("" if is_sound else ", unsound or stopped")
            if rows.any():
                add(rows, colour(model), name, {"dash": dash, "width": 1.4}, opacity=opacity)
    best = results.ranked[results.ranked.point >= 0].point[:1]
    if (rows := points.point.isin(best).to_numpy()).any():
        is_choice = best.iloc[0] == results.choices.point.iloc[0]
        add(rows, BLACK, "recommended" if is_choice else "the best of these", {"width": 3})

    canvas.layout["shapes"] = []
    for x, (name, axis) in enumerate(zip(names, axes, strict=True)):
        line = {"type": "line", "x0": x, "x1": x, "y0": 0, "y1": 1, "line": {"color": GREY}}
        canvas.layout["shapes"].append(line)
        _label(canvas, x, 1.07, heading(name), font={"size": 12})
        lacking = {_NONE: "none"} if np.isnan(axis.heights).any() else {}
        for height, tick in (axis.ticks | lacking).items():
            _label(canvas, x, height, tick, xanchor="left", xshift=4, bgcolor="#ffffffcc")
    canvas.axis(0, "x", visible=False, fixedrange=True, range=[-0.3, len(names) - 0.7])
    canvas.axis(0, "y", visible=False, fixedrange=True, range=[_NONE - 0.05, 1.12])
    canvas.layout["dragmode"] = False
    return canvas.plot() | {"table": table}
