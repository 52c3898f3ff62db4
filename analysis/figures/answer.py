"""The figure that the answer leads with: error against the number of latents, beside POD."""

from collections.abc import Iterator
from itertools import cycle

import numpy as np

from studyrunner.analysis.figures import marks
from studyrunner.analysis.figures.canvas import (
    DASHES,
    GREY,
    Canvas,
    Figure,
    Plot,
    of_model,
    text,
)
from studyrunner.analysis.figures.robustness import by_kind
from studyrunner.analysis.results import Results
from studyrunner.analysis.tables import error_limit
from studyrunner.analysis.words import point_name
from studyrunner.core.families import family_of


def _error_against_latents(results: Results) -> Plot:
    canvas, choice = Canvas([""], 1, 330), results.choices.iloc[0]
    most = int(max(results.choices.latents.max(), 4))
    marks.pod_curves(canvas, results.baselines, results.choices.model, most)
    for dash, (kind, points) in zip(cycle(DASHES), by_kind(results, results.ranked).items()):
        for model, own in points.groupby("model"):
            lowest = own.sort_values("nmse").drop_duplicates("latents").sort_values("latents")
            trace = of_model(str(model))
            trace["line"]["dash"], name = dash, trace["name"] + text(kind)
            trace["opacity"] = 1 if dash == DASHES[0] else 0.45
            canvas.add(
                0,
                trace | {"name": name, "legendgroup": name},
                x=lowest.latents.to_numpy(),
                y=lowest.nmse.to_numpy(),
                text=[text(point_name(point)) for point in lowest.itertuples()],
                mode="lines+markers" if family_of(str(model)).nested else "markers",
            )
    canvas.level(0, [1, most], error_limit(results) or np.nan, "accurate below", GREY, "dot")
    canvas.ring(0, choice.latents, choice.nmse, "recommended")
    marks.size_axis(canvas, 0, most)
    marks.metric_axis(canvas, 0, "y", "nmse", "validation error (nmse)")
    return canvas.plot()


def figures(results: Results) -> Iterator[Figure]:
    if results.rule.error == "nmse" and len(results.choices):
        yield Figure(
            "answer",
            "Answer",
            "Error against the number of latents",
            "Each model's lowest error at each size, as a mean over seeds. The ordered model's "
            "line is one training, cut to fewer and fewer latents.",
            (),
            {(): _error_against_latents(results)},
        )
