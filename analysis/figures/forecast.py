"""Forecasts of held-out data: error against horizon, and the latents' rollouts."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from studyrunner.analysis.about_forecast import baselines
from studyrunner.analysis.figures.canvas import (
    BLACK,
    DASHES,
    GREY,
    Canvas,
    Figure,
    Plot,
    colour,
    of_model,
    text,
)
from studyrunner.analysis.figures.latents import Details, leader_details
from studyrunner.analysis.figures.scenes import CHOICES, scenes, views
from studyrunner.analysis.results import Results
from studyrunner.analysis.words import point_name
from studyrunner.statistics.latents import by_need
from studyrunner.store.folder import LATENTS

_LATENTS, _ROLLOUTS = 4, 4
_HIGHEST = 100  # `nmse` that is drawn, so that one blow-up does not flatten the other curves


def _against_horizon(results: Results, leaders: list[tuple[Any, Details]]) -> Plot:
    canvas, lead = Canvas([""], 1, 330), leaders[0][1]["forecast_lead"]

    def curve(errors: NDArray[np.float64]) -> dict[str, Any]:
        means = np.bincount(lead, errors) / np.bincount(lead)
        mode = "lines" if len(means) > 1 else "markers"
        return {"x": np.arange(1, len(means) + 1), "y": means.clip(max=_HIGHEST), "mode": mode}

    for run, details in leaders:
        blown = " (blows up)" if run.forecast_blowups else ""
        trace = of_model(run.model) | curve(details["forecast_nmse"])
        canvas.add(0, trace, name=text(point_name(run) + blown))
    for dash, baseline in zip(DASHES[1:], baselines(results), strict=False):
        if any(np.array_equal(baseline.errors, own["forecast_nmse"]) for _, own in leaders):
            continue
        name = baseline.name + (" (blows up)" if baseline.blew_up else "")
        canvas.add(0, curve(baseline.errors), name=name, line={"color": GREY, "dash": dash})
    canvas.axis(0, "x", "steps ahead")
    canvas.axis(0, "y", "error (nmse)", log=True)
    return canvas.plot()


def _rollouts(results: Results, run: Any, details: Details) -> Plot:
    z, time = results.folder.arrays(run.run_id, LATENTS)["z"], results.description.time
    needed = by_need(details)[:_LATENTS]
    targets, starts = details["forecast_targets"], np.flatnonzero(details["forecast_lead"] == 0)
    canvas = Canvas([f"z{latent + 1}" for latent in needed], min(2, len(needed)), 190)
    truth = {"mode": "markers", "name": "encoded", "marker": {"color": BLACK, "size": 4}}
    forecast = {"mode": "lines", "name": "forecast", "line": {"color": colour(run.model)}}
    for panel, latent in enumerate(needed):
        for rows in np.split(np.arange(len(targets)), starts[1:])[:_ROLLOUTS]:
            canvas.add(panel, truth, x=time[targets[rows]], y=z[targets[rows], latent])
            canvas.add(
                panel, forecast, x=time[targets[rows]], y=details["forecast_latents"][rows, latent]
            )
        canvas.axis(panel, "x", results.description.geometry.labels.get("time", "step"))
    return canvas.plot()


def figures(results: Results) -> Iterator[Figure]:
    if "forecast" not in results.settings:
        return
    if not (leaders := [(r, own) for r, own in leader_details(results) if "forecast_nmse" in own]):
        return
    yield Figure(
        "forecast_error",
        "Forecast",
        "Error against the horizon",
        "Each model's leading run, as a mean over the held-out rollouts that reach so far. "
        f"Persistence holds the last given snapshot. Errors above {_HIGHEST} are drawn there.",
        (),
        {(): _against_horizon(results, leaders)},
    )
    yield Figure(
        "rollouts",
        "Forecast",
        "Forecast and true latents",
        f"The most needed latents, in the first {_ROLLOUTS} held-out rollouts at most.",
        ("run",),
        {(point_name(run),): _rollouts(results, run, details) for run, details in leaders},
    )
    shown = views([scene for scene in scenes(results) if scene.has("forecast")])
    yield Figure(
        "forecast_fields",
        "Forecast",
        "Forecast and true fields",
        "Held-out snapshots, as the rollouts reach them. Those that were given have no error.",
        CHOICES,
        {key: scene.compared("forecast", "Forecast", view) for key, scene, view in shown},
    )
