"""Figures as files for a paper, each with its numbers."""

import html
import os
import shutil
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from studyrunner.analysis.figures.canvas import WIDTH, Figure, Plot, for_plotly, text
from studyrunner.core import written
from studyrunner.core.errors import InputError, require, suggest
from studyrunner.store.table_files import spreadsheet_safe

KINDS = ("pdf", "svg", "png")


def _plain(values: Any) -> Any:
    return [html.unescape(v) if isinstance(v, str) else v for v in values]


def numbers(plot: Plot) -> pd.DataFrame:
    """A row per drawn value: its panel, series, x and y, and any value or range."""
    if "table" in plot:  # its lines are drawn at heights, not at values
        return pd.DataFrame(plot["table"]).reset_index(drop=True)
    frames = []
    for trace in for_plotly(plot)["data"]:
        if trace.get("hoverinfo") == "skip":  # a line through markers that are listed themselves
            continue
        x, y = _plain(trace["x"]), _plain(trace["y"])
        columns: dict[str, Any] = {"x": x, "y": y}
        if "z" in trace:
            columns = {
                "x": np.tile(x, len(y)),
                "y": np.repeat(y, len(x)),
                "value": np.ravel(trace["z"]),
            }
        if isinstance(shade := trace.get("marker", {}).get("color"), np.ndarray):
            columns["value"] = shade
        if bars := trace.get("error_y"):
            columns |= {
                "y_min": trace["y"] - bars["arrayminus"],
                "y_max": trace["y"] + bars["array"],
            }
        for source, name in (("base", "x_start"), ("text", "label"), ("hovertext", "label")):
            if source in trace:
                columns[name] = _plain(trace[source])
        names = {
            "panel": html.unescape(trace["meta"]),
            "series": html.unescape(trace.get("name") or ""),
        }
        frames.append(pd.DataFrame(names | columns).dropna(subset="x"))
    return pd.concat(frames, ignore_index=True)


def first_plots(figures: list[Figure]) -> dict[str, Plot]:
    """Each figure as it first appears in the report."""
    return {figure.name: next(iter(figure.by_name(titled=True).values())) for figure in figures}


def file_names(plots: dict[str, Plot], kind: str) -> list[str]:
    return [f"{name}.{end}" for name in plots for end in (kind, "csv")]


def as_files(plots: dict[str, Plot], kind: str) -> dict[str, bytes]:
    contents = {}
    for name, image in zip(plots, _render(list(plots.values()), kind), strict=True):
        table = numbers(plots[name])
        for column in table.select_dtypes(exclude="number"):
            table[column] = table[column].map(spreadsheet_safe)
        contents[f"{name}.{kind}"] = image
        contents[f"{name}.csv"] = table.to_csv(index=False).encode("utf-8-sig")
    return contents


def save(figures: list[Figure], to: Path, kind: str, only: str | None) -> list[Path]:
    if kind not in KINDS:
        raise InputError(f"unknown format '{kind}'. {suggest(kind, KINDS)}")
    plots = first_plots(figures)
    if only:
        named = (pair for figure in figures for pair in figure.by_name(titled=True).items())
        plots = {name: plot for name, plot in named if name.startswith(only)}
        if not plots:
            raise InputError(f"no figure '{only}'. {suggest(only, (f.name for f in figures))}")
    written.check_replaceable(to, file_names(plots, kind))
    written.write_all(to, as_files(plots, kind))
    return [to / f"{name}.{kind}" for name in plots]


def _without_slider(plot: Plot) -> dict[str, Any]:
    """What the slider stood at is written in its place."""
    layout = dict(plot["layout"])
    for slider in layout.pop("sliders", ()):
        place = {"x": 0, "y": 0, "xref": "paper", "yref": "paper", "yshift": -85, "xanchor": "left"}
        note = {"text": text(plot["notes"][slider["active"]]), "showarrow": False}
        layout["annotations"] = [*layout["annotations"], place | note]
    return layout


def _render(plots: list[Plot], kind: str) -> list[bytes]:
    import asyncio
    from concurrent.futures import ThreadPoolExecutor

    kaleido = require("kaleido", "figures")
    browsers = ("chromium", "chromium-browser", "google-chrome")
    path = os.environ.get("BROWSER_PATH") or next(filter(None, map(shutil.which, browsers)), None)

    async def render() -> list[bytes]:
        # Without this, kaleido would fetch MathJax from the internet.
        async with kaleido.Kaleido(mathjax=False, path=path, timeout=300) as browser:
            images = []
            for plot in plots:
                size = {"width": WIDTH, "height": plot["layout"]["height"]}
                options = size | {"format": kind, "scale": 3 if kind == "png" else 1}
                shown = [trace for trace in for_plotly(plot)["data"] if trace.get("visible", True)]
                still = {"data": shown, "layout": _without_slider(plot)}
                images.append(await browser.calc_fig(still, options))
            return images

    try:
        with ThreadPoolExecutor(1) as thread:  # a notebook's own thread already has an event loop
            return thread.submit(asyncio.run, render()).result()
    except kaleido.errors.ChromeNotFoundError:
        raise InputError(
            "saving figures needs Chromium or Chrome. Install one, or set BROWSER_PATH."
        ) from None
