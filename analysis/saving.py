"""Figures as files for a paper, each with its numbers."""

import html
import os
import shutil
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from studyrunner.analysis.figures.canvas import WIDTH, Figure, Plot
from studyrunner.core import written
from studyrunner.core.errors import InputError, require, suggest
from studyrunner.store.table_files import spreadsheet_safe

KINDS = ("pdf", "svg", "png")


def _plain(values: Any) -> Any:
    return [html.unescape(v) if isinstance(v, str) else v for v in values]


def numbers(plot: Plot) -> pd.DataFrame:
    """A row per drawn value: its panel, series, x and y, and any value or range."""
    frames = []
    for trace in plot["data"]:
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


def save(figures: list[Figure], to: Path, kind: str, only: str | None) -> list[Path]:
    if kind not in KINDS:
        raise InputError(f"unknown format '{kind}'. {suggest(kind, KINDS)}")
    plots = {figure.name: next(iter(figure.plots.values())) for figure in figures}
    if only:
        plots = {
            n: p for figure in figures for n, p in figure.by_name().items() if n.startswith(only)
        }
        if not plots:
            raise InputError(f"no figure '{only}'. {suggest(only, (f.name for f in figures))}")
    written.check_replaceable(to, [f"{name}.{end}" for name in plots for end in (kind, "csv")])
    contents = {}
    for name, image in zip(plots, _render(list(plots.values()), kind), strict=True):
        table = numbers(plots[name])
        for column in table.select_dtypes(exclude="number"):
            table[column] = table[column].map(spreadsheet_safe)
        contents[f"{name}.{kind}"] = image
        contents[f"{name}.csv"] = table.to_csv(index=False).encode("utf-8-sig")
    written.write_all(to, contents)
    return [to / f"{name}.{kind}" for name in plots]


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
                shown = [trace for trace in plot["data"] if trace.get("visible", True)]
                still = {"data": shown, "layout": plot["layout"] | {"sliders": []}}
                images.append(await browser.calc_fig(still, options))
            return images

    try:
        with ThreadPoolExecutor(1) as thread:  # a notebook's own thread already has an event loop
            return thread.submit(asyncio.run, render()).result()
    except kaleido.errors.ChromeNotFoundError:
        raise InputError(
            "saving figures needs Chromium or Chrome. Install one, or set BROWSER_PATH."
        ) from None
