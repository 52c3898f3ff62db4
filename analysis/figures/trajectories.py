"""The latents over time, a line for each simulation."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from studyrunner.analysis.figures.canvas import Canvas, Figure, Plot, text
from studyrunner.analysis.results import Results
from studyrunner.analysis.words import point_name, simulation_name
from studyrunner.core.uses import Arrays
from studyrunner.data import series
from studyrunner.data.description import ROLES, TRAINING, VALIDATION, Description
from studyrunner.data.sampling import sampling_of
from studyrunner.statistics.latents import by_need
from studyrunner.store.folder import LATENTS

_AT_ONCE, _MOST, _STEPS = 4, 16, 1500  # latents, latents, and snapshots of a line
# Okabe and Ito's colours, which stay apart for colour-blind readers.
_COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#D55E00", "#56B4E9", "#000000", "#999933")


def _simulations(description: Description, role: int) -> NDArray[np.int64]:
    own = description.simulations(role)
    places = np.linspace(0, len(own) - 1, len(_COLOURS)).round().astype(int)
    return np.unique(own[places])


def _plot(description: Description, z: NDArray[Any], latents: NDArray[np.intp], role: int) -> Plot:
    names = [f"z{index + 1}" for index in latents]
    pair = [f"{names[1]} against {names[0]}"] if len(latents) > 1 else []
    canvas = Canvas(names + pair, 3, 200, right=250 if len(description.parameters) > 1 else 20)
    if pair:
        rows = description.indices(TRAINING)
        x, y = z[rows[:: -(-len(rows) // _STEPS)]][:, latents[:2]].T
        marker = {"color": "#cccccc", "size": 3}
        canvas.add(len(latents), x=x, y=y, mode="markers", marker=marker, name="all training data")
    for tint, simulation in zip(_COLOURS, _simulations(description, role), strict=False):
        rows = series.members(description, simulation)
        rows = rows[description.role[rows] == role][:_STEPS]
        name = text(simulation_name(description, simulation) or ROLES[role])
        line = {"mode": "lines", "line": {"color": tint, "width": 1.3}, "name": name}
        for panel, index in enumerate(latents):
            canvas.add(panel, line, x=description.time[rows], y=z[rows, index])
            canvas.axis(panel, "x", description.geometry.labels.get("time", "step"))
        if pair:
            dots = {"mode": "markers", "marker": {"color": tint, "size": 4}, "name": name}
            canvas.add(len(latents), dots, x=z[rows, latents[0]], y=z[rows, latents[1]])
    if len(description.parameters) > 1:
        canvas.layout["legend"] = {"x": 1.02, "y": 1, "font": {"size": 10}}
    return canvas.plot()


def trajectories(results: Results, leaders: list[tuple[Any, Arrays]]) -> Figure:
    description, plots = results.description, dict[tuple[str, ...], Plot]()
    for run, details in leaders:
        if sampling_of(run.model).spans_time or series.is_steady(description):
            continue
        z, order = results.folder.arrays(run.run_id, LATENTS)["z"], by_need(details)[:_MOST]
        for first in range(0, len(order), _AT_ONCE):
            for role in (VALIDATION, TRAINING):
                key = point_name(run), f"{first + 1} to {first + _AT_ONCE}", ROLES[role]
                plots[key] = _plot(description, z, order[first : first + _AT_ONCE], role)
    return Figure(
        "trajectories",
        "Latents",
        "The latents over time",
        f"The most needed first; up to {len(_COLOURS)} simulations, spread over the split.",
        ("run", "latents by need", "split"),
        plots,
    )
