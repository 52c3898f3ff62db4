"""Draws fields side by side: true aspect, one colour scale, and a slider over the steps."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from studyrunner.analysis.figures.canvas import BLACK, DIVERGING, WIDTH, Canvas, Plot, text
from studyrunner.analysis.view import Plane

_CLIP = 99.9  # percentile at which colours saturate, so that a few spurious values do not set them


def _scale(values: NDArray[Any], label: str) -> dict[str, Any]:
    sample = values[np.isfinite(values)]
    sample = sample[:: len(sample) // 20_000 | 1]
    low, high = np.percentile(sample, (100 - _CLIP, _CLIP)).tolist() if len(sample) else (0, 1)
    signed = low < 0 < high
    if signed:
        low, high = -max(-low, high), max(-low, high)
    bar = {"title": {"text": text(label), "side": "right"}, "thickness": 14}
    return {
        "cmin": low,
        "cmax": high,
        "colorscale": DIVERGING if signed else "Cividis",
        "colorbar": bar,
    }


def pictures(
    plane: Plane,
    values: NDArray[Any],
    titles: Sequence[str],
    steps: Sequence[str],
    label: str,
    *,
    columns: int | None = None,
    start: int = 0,
) -> Plot:
    """`values` is (step, panel, *drawn shape). With one step there is no slider."""
    count = len(titles)
    columns = columns or (
        1
        if plane.aspect > (2.8 if count == 3 else 6)
        else 2
        if plane.aspect > 2.2 and count != 3
        else 3
        if count in (3, 5, 6)
        else 4
    )
    columns = min(columns, count)
    curve = plane.kind == "curve"
    width = (WIDTH - 170 - 25 * (columns - 1)) / columns
    canvas = Canvas(
        titles,
        columns,
        min(max(width / plane.aspect, 20), 380 if columns > 1 else 200),
        gap=(25, 32),
        right=100,
        bottom=130 if len(steps) > 1 else 55,
    )
    for panel in range(count):
        left, lowest = panel % columns == 0, panel >= count - columns
        named = left and (
            width / plane.aspect > 70 or panel // columns == (count - 1) // columns // 2
        )
        canvas.axis(panel, "x", plane.labels[0] * lowest, showticklabels=lowest)
        canvas.axis(panel, "y", (label if curve else plane.labels[1]) * named, showticklabels=left)
        if curve:
            low, high = float(np.nanmin(values)), float(np.nanmax(values))
            canvas.axis(
                panel,
                "y",
                label * named,
                range=[low - 0.05 * (high - low), high + 0.05 * (high - low)],
            )
        else:
            canvas.true_aspect(panel)
    for step, name in enumerate(steps):
        for panel in range(count):
            shown = {
                "visible": step == start,
                "name": text(name),
                "showlegend": False,
                "x": plane.x,
            }
            drawn = values[step, panel]
            if curve:
                canvas.add(panel, shown, y=drawn, mode="lines", line={"color": BLACK, "width": 1.5})
            elif plane.kind == "image":
                canvas.add(
                    panel,
                    shown,
                    type="heatmap",
                    y=plane.y,
                    z=drawn,
                    coloraxis="coloraxis",
                    zhoverformat=".2~g",
                    zsmooth="best",
                )
            else:
                size = float(np.clip(width / np.sqrt(len(drawn) * plane.aspect), 3, 14))
                marker = {"color": drawn, "coloraxis": "coloraxis", "size": size}
                canvas.add(panel, shown, y=plane.y, mode="markers", marker=marker)
    if not curve:
        canvas.layout["coloraxis"] = _scale(values, label)
    if len(steps) > 1:
        owners = np.repeat(np.arange(len(steps)), count)
        moves = [
            {
                "label": text(name),
                "method": "restyle",
                "args": [{"visible": (owners == step).tolist()}],
            }
            for step, name in enumerate(steps)
        ]
        canvas.layout["sliders"] = [
            {"active": start, "steps": moves, "pad": {"t": 50}, "currentvalue": {"visible": False}}
        ]
    return canvas.plot()
