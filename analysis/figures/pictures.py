"""Draws fields side by side: true aspect, shared zoom, and a slider over the steps."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from studyrunner.analysis.figures.canvas import BLACK, DIVERGING, WIDTH, Canvas, Plot, Sum, text
from studyrunner.analysis.view import Plane
from studyrunner.analysis.words import number

_USUAL = 99.9  # percentile of the values
_OUTLIER = 3  # times that, beyond which a few spurious values would wash all others out
_BAR = 85  # pixels that a colour bar takes


@dataclass(frozen=True)
class Scale:
    """Of colours, or of a curve's axis."""

    low: float
    high: float
    label: str
    unit: str
    saturates: bool = False  # whether some values lie beyond it

    @classmethod
    def of(cls, pictures: Iterable[NDArray[Any]], label: str, unit: str) -> "Scale":
        """It holds every value, unless a few lie far beyond all the others."""
        values = np.concatenate([each[np.isfinite(each)] for each in pictures])
        if not len(values):
            return cls(0, 1, label, unit)
        sample = values[:: len(values) // 50_000 | 1]
        low, high = np.percentile(sample, (100 - _USUAL, _USUAL)).tolist()
        least, most = float(values.min()), float(values.max())
        saturates = most - least > _OUTLIER * (high - low) > 0
        low, high = (low, high) if saturates else (least, most)
        if low < 0 < high:
            low, high = -max(-low, high), max(-low, high)
        return cls(low, high if high > low else low + 1, label, unit, saturates)

    def colours(self, place: int) -> dict[str, Any]:
        bar: dict[str, Any] = {"title": {"text": text(self.label), "side": "right"}}
        bar |= {"thickness": 12, "x": 1.01 + 0.105 * place, "exponentformat": "e"}
        if self.saturates:
            ticks = np.linspace(self.low, self.high, 5).tolist()
            marks = zip(("≤ ", "", "", "", "≥ "), ticks, strict=True)
            bar |= {"tickvals": ticks, "ticktext": [mark + number(tick) for mark, tick in marks]}
        scale = DIVERGING if self.low < 0 < self.high else "Cividis"
        return {"cmin": self.low, "cmax": self.high, "colorscale": scale, "colorbar": bar}


@dataclass(frozen=True)
class Panel:
    title: str
    steps: Sequence[Sum]
    scale: Scale


@dataclass(frozen=True)
class Slider:
    name: str  # sliders of one name move together
    labels: Sequence[str]
    notes: Sequence[str]  # what the page says of each step
    start: int


def _columns(count: int, aspect: float) -> int:
    if aspect > (2.8 if count == 3 else 6):
        return 1
    if aspect > 2.2 and count != 3:
        return min(2, count)
    return min(3 if count in (3, 5, 6) else 4, count)


def _trace(plane: Plane, drawn: Sum, unit: str, bar: int, width: float) -> dict[str, Any]:
    colours = "coloraxis" + (str(bar + 1) if bar else "")

    def hover(value: str, *place: str) -> dict[str, str]:
        at = ", ".join(
            f"{text(name)} %{{{a}:.4~g}}" for name, a in zip(plane.labels, place, strict=False)
        )
        return {"hovertemplate": f"%{{{value}:.3~g}} {text(unit)}<br>{at}<extra></extra>"}

    if plane.kind == "curve":
        return {"y": drawn, "mode": "lines", "line": {"color": BLACK, "width": 1.5}} | hover(
            "y", "x"
        )
    if plane.kind == "image":
        image = {"type": "heatmap", "y": plane.y, "z": drawn, "zsmooth": "best"}
        return image | {"coloraxis": colours} | hover("z", "x", "y")
    size = float(np.clip(width / np.sqrt(len(plane.x) * plane.aspect), 3, 14))
    marker = {"color": drawn, "coloraxis": colours, "size": size}
    return {"y": plane.y, "mode": "markers", "marker": marker} | hover("marker.color", "x", "y")


def _lay_out(
    plane: Plane, panels: Sequence[Panel], columns: int, bars: int, *, has_slider: bool
) -> tuple[Canvas, float]:
    """And a panel's width."""
    count, is_curve = len(panels), plane.kind == "curve"
    gap, right = (70, 20) if is_curve else (25, 15 + _BAR * bars)
    width = (WIDTH - 70 - right - gap * (columns - 1)) / columns
    height = min(max(width / plane.aspect, 20), 380 if columns > 1 else 200)
    titles, bottom = [panel.title for panel in panels], 130 if has_slider else 55
    canvas = Canvas(titles, columns, height, gap=(gap, 32), right=right, bottom=bottom)
    for index, panel in enumerate(panels):
        is_left, is_lowest = index % columns == 0, index >= count - columns
        is_named = is_left and (height > 70 or index // columns == (count - 1) // columns // 2)
        canvas.axis(index, "x", plane.labels[0] * is_lowest, showticklabels=is_lowest)
        canvas.axis(index, "y", plane.labels[1] * is_named, showticklabels=is_left or is_curve)
        if is_curve:
            scale, margin = panel.scale, 0.05 * (panel.scale.high - panel.scale.low)
            span = [scale.low - margin, scale.high + margin]
            canvas.axis(index, "y", scale.label * is_named, range=None if scale.saturates else span)
    canvas.zoom_together()
    for index, panel in enumerate(panels):
        if not is_curve:
            canvas.true_aspect(index)
        elif panel.scale != panels[0].scale:
            del canvas.layout[f"yaxis{index + 1}"]["matches"]
    return canvas, width


def pictures(
    plane: Plane, panels: Sequence[Panel], slider: Slider | None, columns: int | None = None
) -> Plot:
    scales = list(dict.fromkeys(panel.scale for panel in panels))
    columns = columns or _columns(len(panels), plane.aspect)
    canvas, width = _lay_out(plane, panels, columns, len(scales), has_slider=bool(slider))
    for step, name in enumerate(slider.labels if slider else [""]):
        shown = {"visible": not slider or step == slider.start, "showlegend": False}
        for index, panel in enumerate(panels):
            own = _trace(
                plane, panel.steps[step], panel.scale.unit, scales.index(panel.scale), width
            )
            canvas.add(index, shown | own, name=text(name), x=plane.x)
    for bar, scale in enumerate(scales if plane.kind != "curve" else ()):
        canvas.layout["coloraxis" + (str(bar + 1) if bar else "")] = scale.colours(bar)
    if not slider:
        return canvas.plot()
    owners = np.repeat(np.arange(len(slider.labels)), len(panels))
    moves = [
        {"label": text(name), "method": "restyle", "args": [{"visible": (owners == step).tolist()}]}
        for step, name in enumerate(slider.labels)
    ]
    style = {"pad": {"t": 50}, "currentvalue": {"visible": False}}
    canvas.layout["sliders"] = [
        {"name": slider.name, "active": slider.start, "steps": moves} | style
    ]
    return canvas.plot() | {"notes": list(slider.notes)}
