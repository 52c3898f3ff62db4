"""A run's latents as oscillations: their spectra, and the sentence that names the main one."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from studyrunner.analysis.results import Results
from studyrunner.analysis.words import number, percent
from studyrunner.core.errors import DamagedFileError, InputError
from studyrunner.core.families import POD
from studyrunner.data import stretches
from studyrunner.data.description import Description
from studyrunner.data.sampling import sampling_of
from studyrunner.statistics.spectra import SHORTEST, Spectra
from studyrunner.store.folder import LATENTS

_MOST_STRETCHES = 200
_DOMINANT = 0.5  # the share of a latent's variance at one frequency, from which that is named


def _stretches(description: Description) -> list[NDArray[np.intp]]:
    """Far shorter ones than the longest would only blur the peaks."""
    found = stretches.stretches(description)
    shortest = max(SHORTEST, max(map(len, found)) // 4)
    found = [rows for rows in found if len(rows) >= shortest]
    return found[:: 1 + len(found) // _MOST_STRETCHES]


def why_no_spectra(description: Description, settings: Mapping[str, Any], model: str) -> str | None:
    """`settings` is the study file's."""
    if "time" not in settings["data"].get("axes", ["time"]) or sampling_of(model).spans_time:
        return "these latents are no series in time"
    if uneven := stretches.why_uneven(description):
        return uneven
    return None if _stretches(description) else f"no {SHORTEST} snapshots are in a row"


def has_spectra(results: Results, run: Any) -> bool:
    return not why_no_spectra(results.description, results.settings, run.model)


def spectra_of_latents(description: Description, z: NDArray[Any]) -> Spectra:
    """Over all the snapshots, held-out ones included."""
    series = [z[rows] for rows in _stretches(description)]
    return Spectra.of(series, stretches.time_step(description))


def spectra_of(results: Results, run: Any) -> Spectra:
    """`run` is a run's or a cut's row."""
    if problem := why_no_spectra(results.description, results.settings, run.model):
        raise InputError(f"there are no spectra, as {problem}.")
    z = results.folder.arrays(run.run_id, LATENTS)["z"][:, : int(run.latent_dim)]
    return spectra_of_latents(results.description, z)


def frequency_unit(description: Description) -> str:
    label = description.geometry.labels.get("time")
    unit = re.search(r"\[(.+)\]$", label or "")
    if unit and unit[1] in ("s", "sec", "second", "seconds"):
        return "Hz"
    return "per step" if label is None else f"per {unit[1] if unit else f'unit of {label}'}"


def about_spectra(results: Results) -> Iterator[str]:
    """Only where the most needed latent oscillates clearly."""
    run = results.run()
    if not has_spectra(results, run):
        return
    try:
        first = int(np.nan_to_num(results.details(run)["removal_cost"]).argmax())
        main = spectra_of(results, run).table().iloc[first]
        has_pod = run.model != POD and results.pod_modes
        pod = results.spectra(POD).iloc[0] if has_pod else None
    except DamagedFileError:
        return
    if not main.share >= _DOMINANT:
        return
    pair = f", and forms a pair with {main.pair}" if isinstance(main.pair, str) else ""
    beside = ""
    if pod is not None and pod.share >= _DOMINANT:
        beside = f" POD's first coefficient has {number(pod.frequency, 4)}."
    yield (
        f"Its most needed latent, {main.latent}, has {percent(main.share)} of its variance at a "
        f"frequency of {number(main.frequency, 4)} {frequency_unit(results.description)}{pair}."
        f"{beside}"
    )
