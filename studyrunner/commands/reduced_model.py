"""The model that users are handed: it takes their data as they keep it, predicts and forecasts."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from studyrunner.commands.new_data import check_in_step, is_named, pieces_of
from studyrunner.core.errors import InputError, warn
from studyrunner.core.uses import FORECAST, PREDICTION, Arrays, Asked, Forecasting
from studyrunner.data.description import TRAINING
from studyrunner.data.split import in_hull
from studyrunner.models.forecaster import Forecaster
from studyrunner.models.predictor import Predictor
from studyrunner.models.trained import Model
from studyrunner.store import weights
from studyrunner.store.folder import WEIGHTS, details_in
from studyrunner.store.saved import Saved

MOST_STEPS = 1_000_000  # of a forecast


class ReducedModel(Model):
    def __init__(self, saved: Saved, predictor: Saved, *, tuned: bool, trust: bool) -> None:
        """`predictor` is the model that `predict` asks, which may be another of the same study."""
        files, description, basis = saved.files, saved.description, saved.basis
        super().__init__(files, description, basis, latents=saved.latents, tuned=tuned, trust=trust)
        self.origin: Saved = replace(saved, latents=self.cut)  # type: ignore[type-var]
        self._other, self._trust = None if predictor == saved else predictor, trust
        self._fitted: dict[str, Arrays] = {}

    def encode(self, x: ArrayLike | Mapping[str, Any]) -> NDArray[np.float32]:
        """Latents, (sample, latent). NaN marks a missing value.

        `x` is an array of samples; or a dict of arrays or an xarray object, as `launch` takes them.
        """
        if not is_named(x):
            return super().encode(x)  # type: ignore[arg-type]
        pieces = pieces_of(self.origin, x, whole=self.sampling.spans_time)
        encode = super().encode
        return np.concatenate([encode(self.sampling.as_samples(each.values)) for each in pieces])

    def details(self) -> Arrays:
        """The arrays behind its scores."""
        return details_in(self.origin.files, self.cut)

    @cached_property
    def pod(self) -> Model | None:
        """With as many modes as this has latents, or all that it has. Older folders lack it."""
        files = self.origin.pod_files
        if not (files / WEIGHTS).exists():
            return None
        modes = min(self.latent_dim, weights.read_header(files / WEIGHTS)["spec"]["latent_dim"])
        return Model(files, self.description, self.origin.basis, latents=modes)

    def fitted(self, use: str) -> Arrays:
        """What a use has learned. A cut that the study has not scored learns it now."""
        if use not in self._fitted:
            self._fitted[use] = self.saved(use) or (self._fit(use) if self.cut else {})
        return self._fitted[use]

    def _fit(self, use: str) -> Arrays:
        from studyrunner.training.process import one_thread
        from studyrunner.training.uses import uses_of
        from studyrunner.training.uses.use import Encoded

        section = self.origin.settings.get("forecast")
        asked = Asked(Forecasting(**section) if section else None)
        model = Encoded(self.description, self.spec, self.decoder, self.latents)
        own = (each for each in uses_of(asked, self.description) if each.name == use)
        with one_thread():
            return next((each.fit(model) for each in own), {})

    @cached_property
    def predicting(self) -> "ReducedModel":
        """The model that makes this one's predictions."""
        other = self._other
        return ReducedModel(other, other, tuned=True, trust=self._trust) if other else self

    @cached_property
    def predictor(self) -> Predictor:
        return Predictor(self.description, self.spec, self.latents, self.fitted(PREDICTION))

    def predict(
        self, at: Mapping[str, float] | None = None, /, *, extrapolate: bool = False, **named: float
    ) -> NDArray[np.float64]:
        """The history at these parameters, as (time, field, *space) in the data's units."""
        place, model = self.place({**(at or {}), **named}, extrapolate=extrapolate), self.predicting
        return model.sampling.history(model.decode(model.predictor.latents(place)))

    def times(self, at: Mapping[str, float]) -> NDArray[np.float64]:
        """The times of the steps that `predict` gives."""
        return self.predicting.predictor.times(self.place(at, extrapolate=True))

    @property
    def expected_error(self) -> float:
        """Of `predict`, inside the sampled region: its `prediction_error` on validation data.

        For a cut that the study has not scored, it is estimated by cross-validation.
        """
        model = self.predicting
        row = model.origin.row()
        if row.get("prediction_error") is not None:
            return float(row["prediction_error"])
        return float(np.sqrt((model.predictor.choice.nmse + row["nmse"]) / row["mean_nmse"]))

    def place(self, at: Mapping[str, Any], *, extrapolate: bool) -> NDArray[np.float64]:
        """The parameters, checked and in the study's order."""
        names = self.description.parameter_names
        if not names:
            raise InputError("this study has no parameters to predict at. See data.parameters.")
        if set(at) != set(names):
            raise InputError(f"give a value for each of {names}, not for {list(at)}.")
        place = np.array([at[name] for name in names], float)
        if not np.isfinite(place).all():
            raise InputError(f"parameters must be finite, not {dict(at)}.")
        if not (extrapolate or self.encloses(place)):
            ranges = zip(names, self._known.T, strict=True)
            spans = (f"{name} from {v.min():.6g} to {v.max():.6g}" for name, v in ranges)
            raise InputError(
                f"{dict(at)} lies outside the region that the training simulations enclose "
                f"({', '.join(spans)}). Ask to extrapolate if you want it all the same."
            )
        return place

    def encloses(self, place: NDArray[np.float64]) -> bool:
        return in_hull(self._known, place)

    @cached_property
    def _known(self) -> NDArray[np.float64]:
        return self.description.parameters[self.description.simulations(TRAINING)]

    @cached_property
    def forecaster(self) -> Forecaster:
        if not (fitted := self.fitted(FORECAST)):
            raise InputError(
                "this model has no forecaster. Add 'forecast: {history: 3}' to its study file and "
                "launch that again: its runs need no new training."
            )
        return Forecaster.from_arrays(fitted)

    def forecast(
        self,
        x: ArrayLike | Mapping[str, Any],
        steps: int,
        at: Mapping[str, float] | None = None,
        *,
        extrapolate: bool = False,
    ) -> NDArray[np.float64]:
        """The snapshots that follow those of `x`, as (step, field, *space) in the data's units.

        `x` is as for `encode`, of one simulation. `at` gives its parameters, if the study has any.
        """
        history = self.forecaster.history
        if is_named(x):
            pieces = list(pieces_of(self.origin, x, whole=True))
            if len(pieces) > 1:
                raise InputError(f"expected one simulation to go on from, not {len(pieces)}.")
            check_in_step(self.description, pieces[0].times[-max(history, 2) :], pieces[0])
            x = pieces[0].values
        z = self.encode(np.asanyarray(x)[-history:])
        place = np.empty(0)
        if at or self.description.parameter_names:
            place = self.place(at or {}, extrapolate=extrapolate)
        return self.decode(self.rollout(z, steps, place))

    def rollout(self, z: NDArray[Any], steps: int, place: NDArray[Any]) -> NDArray[np.float32]:
        """The latents that follow the last of `z`."""
        history = self.forecaster.history
        if len(z) < history:
            raise InputError(f"a forecast starts from {history} snapshots, not from {len(z)}.")
        if not (isinstance(steps, int | np.integer) and 1 <= steps <= MOST_STEPS):
            raise InputError(f"a forecast takes 1 to {MOST_STEPS:,} steps, not {steps!r}.")
        (later,) = self.forecaster.rollouts(z[None, -history:], place[None], steps)
        if (blown := self.forecaster.is_blown_up(later)).any():
            warn(
                f"the forecast blows up at step {blown.argmax() + 1:,}: its latents leave the "
                "range of the training data far behind. Do not use it from there on."
            )
        return np.asarray(later)
