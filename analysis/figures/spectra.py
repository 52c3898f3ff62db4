"""Each latent's spectrum, beside POD's."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from studyrunner.analysis.figures.canvas import BLACK, Canvas, Figure, Plot, colour, text
from studyrunner.analysis.results import Results
from studyrunner.analysis.spectra import frequency_unit, has_spectra, spectra_of
from studyrunner.analysis.words import is_missing, number, point_name
from studyrunner.core.families import POD
from studyrunner.statistics.latents import by_need
from studyrunner.statistics.spectra import Spectra

_LATENTS, _FREQUENCIES = 6, 600
_DECADES = 7  # that are drawn


def _title(row: Any) -> str:
    if is_missing(row.frequency):
        return f"{row.latent}: no clear frequency"
    pair = f", with {row.pair}" if isinstance(row.pair, str) else ""
    return f"{row.latent}: {number(row.frequency, 4)}{pair}"


def _line(spectra: Spectra, latent: int) -> dict[str, Any]:
    """Thinned to the highest of each few frequencies, so that no peak is lost."""
    shares = spectra.shares[:, latent]
    parts = np.array_split(np.arange(len(shares)), min(len(shares), _FREQUENCIES))
    kept = [part[shares[part].argmax()] for part in parts]
    lowest = shares.max() / 10**_DECADES
    return {"x": spectra.frequencies[kept], "y": shares[kept].clip(min=lowest), "mode": "lines"}


def _spectra(results: Results, run: Any, pod: Spectra | None) -> Plot:
    spectra = spectra_of(results, run)
    needed = by_need(results.details(run))[:_LATENTS]
    table, pod_table = spectra.table(), pod.table() if pod else pd.DataFrame()
    titles = [_title(table.iloc[latent]) for latent in needed]
    for rank in range(min(len(titles), len(pod_table))):
        titles[rank] += f" · POD's {_title(pod_table.iloc[rank])}"
    canvas = Canvas(titles, min(2, len(titles)), 170)
    for panel, latent in enumerate(needed):
        if pod and panel < len(pod_table):
            line = {"color": BLACK, "width": 1, "dash": "dot"}
            canvas.add(panel, _line(pod, panel), name="POD's coefficient of that rank", line=line)
        line = {"color": colour(run.model), "width": 1.5}
        canvas.add(panel, _line(spectra, latent), name=text(point_name(run)), line=line)
        canvas.axis(panel, "x", f"frequency [{frequency_unit(results.description)}]")
        canvas.axis(panel, "y", "share of variance", log=True)
    return canvas.plot()


def figures(results: Results) -> Iterator[Figure]:
    runs = [run for run in results.leading_runs if has_spectra(results, run)]
    pod = None
    if runs and results.pod_modes:
        first_modes = results.run(POD).copy()
        first_modes["latent_dim"] = _LATENTS
        pod = spectra_of(results, first_modes)
    yield Figure(
        "spectra",
        "Latents",
        "The latents' spectra",
        f"Up to {_LATENTS} latents, the most needed first, over all snapshots; a mean over the "
        "simulations if there are several. Each title gives the main frequency, and the latent "
        "that runs a quarter period apart at it.",
        ("run",),
        {(point_name(r),): _spectra(results, r, None if r.model == POD else pod) for r in runs},
    )
