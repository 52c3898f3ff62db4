"""Predictions at unseen parameters, for studies of parametric data."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from studyrunner.analysis.figures.canvas import (
    BLACK,
    GREY,
    Canvas,
    Figure,
    Plot,
    colour,
    of_model,
    text,
)
from studyrunner.analysis.figures.latents import Details
from studyrunner.analysis.figures.scenes import CHOICES, Scene, previews, scenes, views
from studyrunner.analysis.results import Results
from studyrunner.analysis.rivals import INTERPOLATIONS
from studyrunner.analysis.words import point_name, simulation_name
from studyrunner.core.families import POD, family_of
from studyrunner.data import series
from studyrunner.data.description import TRAINING, VALIDATION
from studyrunner.data.sampling import sampling_of


def _over_parameters(results: Results, leaders: list[tuple[Any, Details]]) -> Plot:
    description = results.description
    held, known = (
        description.parameters[description.simulations(role)] for role in (VALIDATION, TRAINING)
    )
    names = description.parameter_names[:5]
    titles = [f"Prediction error against {name}" for name in names]
    mapped = len(names) > 1
    canvas = Canvas(
        titles + ["Where the best of them errs"] * mapped,
        min(3, len(names) + mapped),
        280,
        right=80,
    )
    for panel, name in enumerate(names):
        for run, details in leaders:
            trace = of_model(run.model)
            trace |= {"name": text(point_name(run)), "mode": "markers"}
            if run.model == POD and not _is_predictor(results, run):
                trace["marker"]["symbol"] += "-open"
            canvas.add(panel, trace, x=held[:, panel], y=details["prediction_errors"])
        for (key, found), shape in zip(
            results.baselines.get("prediction", {}).items(), ("x-thin", "cross-thin"), strict=False
        ):
            marker = {"symbol": shape, "size": 8, "line": {"color": BLACK, "width": 1.5}}
            canvas.add(
                panel,
                x=held[:, panel],
                y=found["per_simulation"],
                mode="markers",
                name=INTERPOLATIONS[key],
                marker=marker,
            )
        canvas.axis(panel, "x", name)
        canvas.axis(panel, "y", log=True)
    if mapped:
        canvas.add(
            len(names),
            x=known[:, 0],
            y=known[:, 1],
            mode="markers",
            name="training",
            marker={"color": GREY, "size": 4},
        )
        marker = {
            "color": leaders[0][1]["prediction_errors"],
            "colorscale": "Cividis",
            "size": 12,
            "showscale": True,
        }
        canvas.add(len(names), x=held[:, 0], y=held[:, 1], mode="markers", marker=marker)
        canvas.axis(len(names), "x", names[0])
        canvas.axis(len(names), "y", names[1])
    return canvas.plot()


def _histories(results: Results, shown: list[tuple[Any, dict[str, Any]]]) -> Plot:
    description, first = results.description, shown[0][1]
    places = [np.unravel_index(probe, description.shape) for probe in first["probes"]]
    canvas = Canvas(
        [
            f"{description.field_label(int(p[0]))} at index {', '.join(map(str, p[1:]))}"
            for p in places
        ],
        3,
    )
    for panel, place in enumerate(places):
        mean, scale = description.mean[place], description.scale[place[0]]
        truth = mean + scale * first["true_histories"][:, panel]
        canvas.add(
            panel,
            x=first["times"][: len(truth)],
            y=truth,
            mode="markers",
            name="truth",
            marker={"color": BLACK, "size": 5},
        )
        if "linear_histories" in first:
            baseline = {"name": INTERPOLATIONS["linear"], "line": {"color": GREY, "dash": "dash"}}
            linear = mean + scale * first["linear_histories"][:, panel]
            canvas.add(panel, baseline, x=first["times"][: len(linear)], y=linear, mode="lines")
        for run, stored in shown:
            if run.model == POD and not _is_predictor(results, run):
                continue  # it would look like the POD that predicts
            history = mean + scale * stored["predicted_histories"][:, panel]
            canvas.add(
                panel,
                of_model(run.model),
                x=stored["times"][: len(history)],
                y=history,
                mode="lines",
                name=text(point_name(run)),
                legendgroup=text(point_name(run)),
            )
        canvas.axis(panel, "x", description.geometry.labels.get("time", "step"))
    return canvas.plot()


def _group_divergence(run: Any, details: Details) -> Plot:
    edges = np.cumsum(family_of(run.model).groups(run))[:-1]
    sums = [float(group.sum()) for group in np.split(details["kl"], edges)]
    canvas = Canvas(["KL, summed over each group's latents"], 1, 200)
    names = ["top", *(f"group {number}" for number in range(2, len(sums) + 1))]
    canvas.add(0, type="bar", x=names, y=sums, marker={"color": colour(run.model)})
    return canvas.plot()


def _beside_baseline(scene: Scene, view: str) -> Plot:
    more = []
    if scene.has("linear"):
        errors = scene.values("linear") - scene.values("truth")
        more = [
            scene.panel("Truth", scene.values("truth"), view),
            scene.panel("Linear interpolation", scene.values("linear"), view),
            scene.error_panel("Its error", errors, "prediction"),
        ]
    return scene.compared("prediction", "Prediction", view, *more)


def _is_predictor(results: Results, run: Any) -> bool:
    return results.predictor is not None and point_name(run) == point_name(results.predictor)


def figures(results: Results) -> Iterator[Figure]:
    best_first = sorted(results.pictured_runs, key=lambda run: not _is_predictor(results, run))
    details = [(run, results.details(run)) for run in best_first]
    leaders = [(run, own) for run, own in details if "prediction_errors" in own]
    yield Figure(
        "group_kl",
        "Latents",
        "LSH-VAE's divergence per group",
        "On the training simulations. A group with no divergence adds nothing to the ones above "
        "it.",
        ("run",),
        {
            (point_name(r),): _group_divergence(r, d)
            for r, d in leaders
            if "kl" in d and sampling_of(r.model).spans_time
        },
    )
    if not (results.description.parameter_names and leaders):
        return
    yield Figure(
        "prediction_error",
        "Prediction",
        "Error over the parameter space",
        "Each held-out simulation, predicted from its parameters alone, beside two baselines.",
        (),
        {(): _over_parameters(results, leaders)},
    )
    is_steady = series.is_steady(results.description)
    if not is_steady and (shown := previews(results)):
        first = results.description.simulations(VALIDATION)[0]
        yield Figure(
            "histories",
            "Prediction",
            "Predicted and true histories",
            f"At three lively points of {simulation_name(results.description, first)}, which was "
            "held out.",
            (),
            {(): _histories(results, shown)},
        )
    best = point_name(leaders[0][0])
    staged = sorted(scenes(results), key=lambda scene: scene.key[0] != best)
    yield Figure(
        "prediction",
        "Prediction",
        "Predicted and true fields",
        "Held-out snapshots, from their simulation's parameters alone, beside linear interpolation "
        "of the fields.",
        CHOICES,
        {key: _beside_baseline(scene, view) for key, scene, view in views(staged)},
    )
