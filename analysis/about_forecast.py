"""The answer's sentences on forecasts, and the baselines that they are set against."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from studyrunner.analysis.doubts import with_run
from studyrunner.analysis.results import Results
from studyrunner.analysis.rivals import Rivals
from studyrunner.analysis.sentences import difference
from studyrunner.analysis.words import is_missing, number, with_range
from studyrunner.core.errors import DamagedFileError
from studyrunner.core.families import POD
from studyrunner.core.wording import counted

PERSISTENCE = "persistence"


@dataclass(frozen=True)
class Baseline:
    name: str
    errors: NDArray[np.float64]  # the `nmse` of each forecast snapshot
    blew_up: bool = False

    def __str__(self) -> str:
        blown = ", which blows up" if self.blew_up else ""
        return f"{number(float(self.errors.mean()))} for {self.name}{blown}"


def baselines(results: Results) -> list[Baseline]:
    """With as many POD modes as the recommendation has latents; none until the study has ended."""
    choice = results.choices.iloc[0]
    size = min(int(choice.latents), results.pod_modes)
    try:
        pod, modes = results.folder.details(POD, size), counted(size, "POD mode")
    except DamagedFileError:
        return []
    if "dmd_nmse" not in pod:
        return []
    same = Baseline(
        f"the same forecaster on {modes}", pod["forecast_nmse"], bool(pod["score_forecast_blowups"])
    )
    linear = Baseline(f"DMD on {modes}", pod["dmd_nmse"], bool(pod["dmd_blowups"]))
    held = Baseline(PERSISTENCE, pod["persistence_nmse"])
    return [linear, held] if choice.model == POD else [same, linear, held]


def headline(results: Results) -> Iterator[str]:
    """Where forecasts are the goal."""
    choice = results.choices.iloc[0]
    name, idle = with_run(results, choice), {"the training mean": choice.mean_nmse}
    idle |= {b.name: b.errors.mean() for b in baselines(results) if b.name == PERSISTENCE}
    if not choice.forecast_error < min(idle.values()):
        yield f"No forecast here beats {min(idle, key=idle.__getitem__)} over this horizon."
        yield f"The model with the lowest forecast error is {name}."
    elif choice.model == POD:
        yield f"Use {name}: no autoencoder shows that its latents forecast better."
    else:
        yield f"Use {name}: its latents forecast best."


def findings(results: Results) -> Iterator[str]:
    if results.choices.empty or is_missing((choice := results.choices.iloc[0]).forecast_error):
        return
    rivals, found = Rivals.on_validation(results, choice), baselines(results)
    text = f"It forecasts the held-out data with an nmse of {with_range(choice, 'forecast_error')}"
    if rivals.runs and "forecast_lead" in rivals.runs[0]:
        lead = rivals.runs[0]["forecast_lead"]
        rollouts, steps = int((lead == 0).sum()), int(lead.max()) + 1
        text += f" ({counted(rollouts, 'rollout')} of up to {counted(steps, 'step')})"
    if found:
        best = min(found, key=lambda each: each.errors.mean())
        contest = rivals.forecast_against(best.errors)
        text += f", against {'; '.join(map(str, found))}."
        yield f"{text} {difference(rivals, contest, best.name)}" if contest else text
    else:
        yield f"{text}."
    if choice.forecast_blowups_max > 0:
        yield (
            f"Up to {counted(int(choice.forecast_blowups_max), 'rollout')} of a seed blew up: its "
            "latents left the range of the training data far behind."
        )
    if "forecast_error" in results.test_scores:
        error, blown = (results.test_scores[n] for n in ("forecast_error", "forecast_blowups"))
        blew_up = f", and {counted(int(blown), 'rollout')} blew up" if blown else ""
        yield f"On the test split its forecasts have an nmse of {number(error)}{blew_up}."
