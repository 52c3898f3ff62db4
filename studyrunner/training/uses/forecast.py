"""Rollouts of the latents on held-out data, decoded and set against the truth."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from studyrunner.baselines.dynamics import dmd_rollouts, persistence_errors
from studyrunner.core.families import POD
from studyrunner.core.uses import FORECAST, Arrays, Forecasting
from studyrunner.data.stretches import Rollouts
from studyrunner.models.forecaster import Forecaster
from studyrunner.training.rollouts import fit_forecaster
from studyrunner.training.uses.use import Encoded, Scored, Subject, Use


class Forecast(Use):
    name = FORECAST

    def __init__(self, forecasting: Forecasting) -> None:
        self._forecasting = forecasting

    @property
    def stamp(self) -> str:
        return f"history {self._forecasting.history}, horizon {self._forecasting.horizon}"

    def fit(self, model: Encoded) -> Arrays:
        history = self._forecasting.history
        return fit_forecaster(model.description, model.latents, model.decoder, history).arrays()

    def roughly(self, subject: Subject) -> Scored:
        return Scored()

    def score(self, subject: Subject, fitted: Arrays, role: int) -> Scored:
        """POD's arrays hold the errors of DMD and of persistence too."""
        description, z, asked = subject.description, subject.latents, self._forecasting
        plan = Rollouts.of(description, role, asked.history, asked.horizon)
        parameters = description.parameters[description.simulation[plan.given[:, 0]]]
        forecaster = Forecaster.from_arrays(fitted)

        def judged(rollouts: NDArray[Any]) -> tuple[NDArray[Any], int]:
            """Each target's `nmse`, and how many rollouts blew up on their way to a target."""
            latents = rollouts[plan.rollout, plan.lead]
            errors = subject.evaluator.decoded_errors(plan.targets, latents)
            blown = np.unique(plan.rollout[forecaster.is_blown_up(latents)])
            return errors.sample_nmse.mean(axis=1, dtype=np.float64), len(blown)

        rollouts = forecaster.rollouts(z[plan.given], parameters, plan.steps)
        errors, blown = judged(rollouts)
        arrays: dict[str, Any] = {
            "forecast_nmse": errors,
            "forecast_latents": rollouts[plan.rollout, plan.lead],
            "forecast_targets": plan.targets,
            "forecast_lead": plan.lead,
        }
        if subject.spec.model == POD:
            linear = dmd_rollouts(description, z, plan, parameters)
            arrays["dmd_nmse"], arrays["dmd_blowups"] = judged(linear)
            arrays["persistence_nmse"] = persistence_errors(subject.snapshots.samples, plan)
        scores = {"forecast_error": float(errors.mean()), "forecast_blowups": float(blown)}
        remark = f"{blown} of its {len(plan.given)} forecasts blew up" if blown else None
        return Scored(scores, arrays, remark)
