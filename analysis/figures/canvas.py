"""Plots as plain plotly dictionaries, which are built many times faster than its objects."""

import html
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from studyrunner.analysis.words import model_name, number
from studyrunner.core.families import FAMILIES, family_of

Plot = dict[str, Any]
WIDTH = 1080
GREY, BLACK = "#777777", "#111111"
DIVERGING = [[0, "#053061"], [0.25, "#4393c3"], [0.5, "#f7f7f7"], [0.75, "#d6604d"], [1, "#67001f"]]
DASHES = ("solid", "dash", "dot", "dashdot", "longdash", "longdashdot")


def colour(model: str) -> str:
    return family_of(model).colour


def symbol(model: str) -> str:
    return family_of(model).marker


def text(words: object) -> str:
    """plotly reads HTML tags, TeX between dollars and %{templates} in labels."""
    return html.escape(str(words), quote=False).replace("$", "&#36;").replace("%{", "%&#123;")


def of_model(model: str) -> dict[str, Any]:
    """The part of a trace that makes it this model's."""
    return {
        "name": text(model_name(model)),
        "legendgroup": text(model),
        "legendrank": [*FAMILIES, model].index(model),
        "line": {"color": colour(model)},
        "marker": {"color": colour(model), "symbol": symbol(model), "size": 8},
    }


@dataclass(frozen=True)
class Sum:
    """A picture on a base that many share, so that a page stores the base once."""

    values: NDArray[Any]
    base: "NDArray[Any] | Sum"

    def total(self) -> NDArray[Any]:
        base = self.base.total() if isinstance(self.base, Sum) else self.base
        return np.asarray(self.values + base)


def for_plotly(plot: Plot) -> Plot:
    """With its sums worked out, and without what only the page reads."""

    def resolved(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: resolved(item) for key, item in value.items()}
        return value.total() if isinstance(value, Sum) else value

    return {"data": [resolved(trace) for trace in plot["data"]], "layout": plot["layout"]}


@dataclass(frozen=True)
class Figure:
    """One place in the report, with a plot for each combination of its choices."""

    name: str
    section: str
    title: str
    caption: str
    choices: tuple[str, ...]
    plots: dict[tuple[str, ...], Plot]

    def by_name(self, *, titled: bool = False) -> dict[str, Plot]:
        """`titled` writes the choices into each plot, for when it stands without its menus."""
        named: dict[str, Plot] = {}
        for key, plot in self.plots.items():
            if titled and key:
                plot = plot | {"layout": plot["layout"] | {"title": self._title(key)}}
            words = (re.sub(r"[^\w.]+", "_", part).strip("_")[:40] for part in key if part)
            name = "-".join([self.name, *words])
            named[name if name not in named else f"{name}-{len(named)}"] = plot
        return named

    def _title(self, key: tuple[str, ...]) -> dict[str, Any]:
        words = " · ".join(f"{name}: {part}" for name, part in zip(self.choices, key, strict=True))
        place = {"x": 0.5, "y": 1, "yanchor": "top", "pad": {"t": 4}}
        return {"text": text(words), "font": {"size": 12}} | place


class Canvas:
    """Panels in rows, each with its own axes and title."""

    def __init__(
        self,
        titles: Sequence[str],
        columns: int,
        height: float = 250,
        *,
        gap: tuple[int, int] = (80, 85),
        right: int = 20,
        bottom: int = 55,
    ) -> None:
        rows = math.ceil(len(titles) / columns)
        width, total = WIDTH - 70 - right, rows * height + (rows - 1) * gap[1]
        step = (width + gap[0]) / columns
        self.data: list[dict[str, Any]] = []
        self._named: set[str] = set()
        self._panels = len(titles)
        self.layout: dict[str, Any] = {
            "height": round(total + 70 + bottom),
            "margin": {"l": 70, "r": right, "t": 70, "b": bottom},
            "font": {
                "family": "system-ui, Helvetica, Arial, sans-serif",
                "size": 12,
                "color": BLACK,
            },
            "paper_bgcolor": "white",
            "plot_bgcolor": "white",
            "hovermode": "closest",
            "template": {},
            "legend": {"orientation": "h", "x": 0, "y": 1 + 28 / total, "yanchor": "bottom"},
            "annotations": [],
        }
        for panel, title in enumerate(titles):
            row, column = divmod(panel, columns)
            left, top = column * step / width, 1 - row * (height + gap[1]) / total
            x, y = self._axes(panel)
            style = {
                "gridcolor": "#ececec",
                "linecolor": "#999",
                "showline": True,
                "zeroline": False,
            }
            style |= {"exponentformat": "e", "ticks": "outside", "ticklen": 3}
            style["hoverformat"] = ".4~g"
            across = [left, min(1, left + (step - gap[0]) / width)]
            self.layout[f"xaxis{x[1:]}"] = style | {"domain": across, "anchor": y}
            self.layout[f"yaxis{y[1:]}"] = style | {
                "domain": [max(0, top - height / total), top],
                "anchor": x,
            }
            self.layout["annotations"].append(
                {"text": text(title), "x": 0, "y": 1, "xref": f"{x} domain", "yref": f"{y} domain"}
                | {"xanchor": "left", "yanchor": "bottom", "showarrow": False, "font": {"size": 13}}
            )

    @staticmethod
    def _axes(panel: int) -> tuple[str, str]:
        suffix = str(panel + 1) if panel else ""
        return f"x{suffix}", f"y{suffix}"

    def axis(
        self, panel: int, which: str, title: str = "", *, log: bool = False, **more: Any
    ) -> None:
        settings = {"title": {"text": text(title), "standoff": 6}} | more
        name = f"{which}axis{self._axes(panel)[0][1:]}"
        self.layout[name] |= settings | (
            {"type": "log", "minorloglabels": "complete"} if log else {}
        )

    def zoom_together(self) -> None:
        for panel in range(1, self._panels):
            for which in "xy":
                self.layout[f"{which}axis{panel + 1}"]["matches"] = which

    def ring(self, panel: int, x: float, y: float, name: str) -> None:
        marker = {"symbol": "circle-open", "size": 18, "color": BLACK, "line": {"width": 2}}
        self.add(panel, x=[float(x)], y=[float(y)], mode="markers", marker=marker, name=name)

    def true_aspect(self, panel: int) -> None:
        x = self._axes(panel)[0]
        self.layout[f"xaxis{x[1:]}"] |= {"constrain": "domain", "showgrid": False}
        self.layout[f"yaxis{x[1:]}"] |= {"constrain": "domain", "showgrid": False}
        if "matches" not in self.layout[f"yaxis{x[1:]}"]:  # or it follows the first panel's
            self.layout[f"yaxis{x[1:]}"]["scaleanchor"] = x

    def add(self, panel: int, trace: dict[str, Any] | None = None, **more: Any) -> None:
        """Each name enters the legend once."""
        x, y = self._axes(panel)
        trace = {"type": "scatter", "xaxis": x, "yaxis": y} | (trace or {}) | more
        trace["meta"] = self.layout["annotations"][panel]["text"]
        name = trace.get("name")
        if trace.setdefault("showlegend", bool(name) and name not in self._named):
            self._named.add(str(name))
        trace.setdefault("legendgroup", name)
        self.data.append(trace)

    def level(
        self,
        panel: int,
        span: Sequence[float],
        value: float,
        name: str,
        tint: str = GREY,
        dash: str = "dash",
    ) -> None:
        """A horizontal reference line."""
        if math.isfinite(value):
            line = {"color": tint, "dash": dash, "width": 1.5}
            self.add(
                panel, x=list(span), y=[value, value], mode="lines", name=text(name), line=line
            )

    def _drawn(self, axis: str) -> NDArray[np.float64]:
        """The positive values along a logarithmic axis."""
        own = [t[axis[0]] for t in self.data if t[axis[:5]] == axis.replace("axis", "")]
        values = np.concatenate([np.array(v, float) for v in own] or [np.empty(0)])
        return np.asarray(values[np.isfinite(values) & (values > 0)])

    def _log_ticks(self) -> None:
        """1, 2, 5 where they fit, as plotly's own would overlap; linear over a narrow range."""
        for name, axis in self.layout.items():
            if not (name[1:].startswith("axis") and axis.get("type") == "log"):
                continue
            values = np.unique(self._drawn(name))
            decades = np.ptp(np.log10(values)) if len(values) else 0
            if len(values) == 1 and "range" not in axis:
                middle = math.log10(values[0])
                axis |= {"range": [middle - 0.5, middle + 0.5], "tickvals": values.tolist()}
                axis |= {"ticktext": [number(float(values[0]))], "dtick": None}
            elif axis.get("dtick"):
                continue
            elif decades < 0.6:
                axis["type"] = "linear"
            else:
                axis["dtick"] = "D2" if decades < 2.5 else 1 + int(decades // 7)

    def _keep_empty_panels(self) -> None:
        """plotly drops the axes of a panel with no trace, and its title then lands in another."""
        for panel, title in enumerate(list(self.layout["annotations"][: self._panels])):
            x, y = self._axes(panel)
            if any(trace["xaxis"] == x and len(trace["x"]) for trace in self.data):
                continue
            self.add(panel, x=[None], y=[None], hoverinfo="skip")
            for axis in (x, y):
                self.layout[f"{axis[0]}axis{axis[1:]}"] |= {"visible": False}
            note = {"text": "no values", "x": 0.5, "y": 0.5, "xanchor": "center"}
            self.layout["annotations"].append(title | note | {"font": {"color": GREY}})

    def plot(self) -> Plot:
        self._keep_empty_panels()
        self._log_ticks()
        return {"data": self.data, "layout": self.layout | {"showlegend": bool(self._named)}}
