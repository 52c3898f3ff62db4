"""Several studies side by side."""

import json
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from studyrunner.analysis.cautions import cautions
from studyrunner.analysis.figures import marks, robustness
from studyrunner.analysis.figures.canvas import Canvas, Figure
from studyrunner.analysis.results import Results
from studyrunner.analysis.tables import TextTable, recipe_text
from studyrunner.analysis.words import number, percent, point_name, with_range
from studyrunner.core.wording import duration


def _names(studies: Sequence[Results]) -> list[str]:
    for names in ([s.name for s in studies], [s.folder.path.name for s in studies]):
        if len(set(names)) == len(names):
            return names
    return [str(study.folder.path) for study in studies]


def _trade_offs(named: dict[str, Results]) -> Figure:
    canvas = Canvas(list(named), min(3, len(named)), 300)
    for panel, results in enumerate(named.values()):
        marks.mark(canvas, panel, marks.described(results.points), "nmse", "rms_corr", ranges=False)
        canvas.axis(panel, "x", "nmse", log=True, dtick="D2", matches="x" if panel else None)
        canvas.axis(panel, "y", "rms_corr", rangemode="tozero", matches="y" if panel else None)
    caption = "Every point of each study, on the same axes."
    return Figure(
        "trade_offs", "Comparison", "Error and correlation", caption, (), {(): canvas.plot()}
    )


def _flat(values: Any, key: str = "") -> dict[str, str]:
    if not isinstance(values, dict) or not values or "low" in values:
        return {key: json.dumps(values, ensure_ascii=False).replace('"', "")}
    own = (_flat(value, f"{key}.{name}".lstrip(".")) for name, value in values.items())
    return {name: words for each in own for name, words in each.items()}


def _differences(named: dict[str, Results]) -> TextTable:
    """The settings, facts of the data and versions that are not the same in all the studies."""
    studies = [
        _flat({name: section for name, section in results.settings.items() if name != "name"})
        | {"split": results.description.split_text(), "layers": results.folder.manifest.network}
        | {"data fingerprint": results.description.fingerprint}
        | _flat(dict(results.folder.manifest.launches[-1].packages), "version")
        for results in named.values()
    ]
    keys = dict.fromkeys(key for study in studies for key in study)
    rows = [[key, *(study.get(key, "–") for study in studies)] for key in keys]
    return [["setting", *named], *(row for row in rows if len(set(row[1:])) > 1)]


def comparison(studies: Sequence[Results]) -> tuple[list[Figure], dict[str, Any]]:
    named = dict(zip(_names(studies), studies, strict=True))
    table = [
        [
            "study",
            "recipe",
            "best autoencoder",
            "explained",
            "nmse",
            "pod_nmse",
            "rms_corr",
            "needed",
            "cost",
        ]
    ]
    figures = [_trade_offs(named)]
    for index, (name, results) in enumerate(named.items()):
        for _, best in results.ranked.iloc[:1].iterrows():
            scores = [
                with_range(best, "nmse"),
                number(best.pod_nmse),
                with_range(best, "rms_corr"),
                number(best.needed),
            ]
            recipe, cost = recipe_text(results), duration(results.runs.seconds.sum())
            table.append([name, recipe, point_name(best), percent(best.explained), *scores, cost])
        figures += [
            replace(figure, name=f"{figure.name}_{index}", title=f"{name}: {figure.title.lower()}")
            for figure in robustness.figures(results)
            if figure.name == "robustness" and figure.plots
        ]
    same = len({results.description.fingerprint for results in studies}) == 1
    lead = (
        "These studies share their data and its split, so their scores can be compared."
        if same
        else (
            "These studies differ in their data or its split, so their scores cannot be compared "
            "directly."
        )
    )
    if len({bool(results.ranked.aligned.any()) for results in studies}) > 1:
        lead = (
            "These studies share their data and its split, so their errors can be compared."
            if same
            else lead
        ) + " Latent counts and correlations cannot be compared between aligned runs and others."
    return figures, {
        "title": " · ".join(named),
        "findings": [lead, *(f"{name}: {results.answer[0]}" for name, results in named.items())],
        "cautions": [
            f"{name}: {text}" for name, results in named.items() for text in cautions(results)
        ],
        "table": table,
        "differences": _differences(named),
    }
