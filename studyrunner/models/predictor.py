"""The latents of a simulation that was never run, from those of the training simulations."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from studyrunner.core.model_spec import ModelSpec
from studyrunner.data import series
from studyrunner.data.description import TRAINING, Description
from studyrunner.data.sampling import sampling_of
from studyrunner.data.split import spread_inside
from studyrunner.models.decoder import Decoder
from studyrunner.statistics.gaussian_process import likeliest_process
from studyrunner.statistics.interpolation import LINEAR, RBF, Array, Method, Weights, weigher

_MOST_PROBES = 30  # training simulations that cross-validation predicts
_MOST_DECODED = 1500  # of their samples
_LEFT_OUT = 0.05  # the share of the training simulations that one fold lacks, at most


@dataclass(frozen=True)
class Choice:
    """A method of interpolation, and what cross-validation said of it."""

    method: Method
    nmse: float = np.nan  # against the model's own reconstructions

    def arrays(self) -> dict[str, Any]:
        method = self.method
        values = {"method": method.name, "lengths": method.lengths, "nugget": method.nugget}
        return values | {"cross_validated_nmse": self.nmse}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[Any]]) -> "Choice":
        method = Method(str(arrays["method"]), arrays["lengths"], float(arrays["nugget"]))
        return cls(method, float(arrays["cross_validated_nmse"]))


class Predictor:
    def __init__(
        self,
        description: Description,
        spec: ModelSpec,
        latents: NDArray[Any],
        saved: Mapping[str, NDArray[Any]] | None = None,
    ) -> None:
        """It is linear unless `saved` holds another choice."""
        self._description, self._groups = description, spec.groups
        self._sampling = sampling_of(spec.model)
        self._known = description.parameters[description.simulations(TRAINING)]
        self._latents = self._sampling.by_simulation(description, latents).astype(float)
        self._weighers: dict[str, Weights] = {}
        self.choice = Choice.from_arrays(saved) if saved else Choice(Method(LINEAR))

    def latents(self, place: Array) -> NDArray[np.float32]:
        """As (sample, latent)."""
        method = self.choice.method
        return self._blend(method, self._weights(method, place), self._latents).astype(np.float32)

    def times(self, place: Array) -> Array:
        return np.asarray(self._weights(Method(LINEAR), place) @ self._times)

    @cached_property
    def _times(self) -> Array:
        return series.histories(self._description, self._description.time)

    def _weights(self, method: Method, place: Array) -> Array:
        if method.name not in self._weighers:
            self._weighers[method.name] = weigher(method, self._known)
        return self._weighers[method.name](place)

    def _blend(self, method: Method, weights: Array, latents: Array) -> NDArray[Any]:
        near = np.flatnonzero(weights)
        if method.name == LINEAR:
            return self._sampling.between_neighbours(latents[near], weights[near], self._groups)
        return np.tensordot(weights[near], latents[near], 1)

    def best(self, decoder: Decoder) -> Choice:
        """The method that best predicts training simulations from the others.

        Its predictions are judged once decoded, since latents differ in what an error costs.
        """
        probes = spread_inside(self._known, _MOST_PROBES)
        if not (len(probes) and np.isfinite(self._latents).all()):
            return Choice(Method(LINEAR))
        process = likeliest_process(self._known, self._latents.reshape(len(self._known), -1))
        methods = [Method(LINEAR), Method(RBF), process]
        count = -(-len(probes) // max(1, int(_LEFT_OUT * len(self._known))))
        folds = [probes[first::count] for first in range(count)]
        own = np.concatenate(self._latents[np.concatenate(folds)])
        some = np.random.default_rng(0).permutation(len(own))[:_MOST_DECODED]
        predicted = [np.concatenate([self._without(f, m) for f in folds])[some] for m in methods]
        errors = np.nan_to_num(decoder.distances(own[some], predicted), nan=np.inf)
        return Choice(methods[errors.argmin()], float(errors.min()))

    def _without(self, fold: NDArray[np.intp], method: Method) -> NDArray[Any]:
        """The latents of a fold's simulations, one below the other, as the others predict them."""
        weights = weigher(method, np.delete(self._known, fold, axis=0))
        others = np.delete(self._latents, fold, axis=0)
        return np.concatenate([self._blend(method, weights(self._known[i]), others) for i in fold])
