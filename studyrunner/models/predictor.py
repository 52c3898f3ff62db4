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
from studyrunner.statistics.interpolation import LINEAR, RBF, Array, Method, Warp, Weights, weigher

_MOST_PROBES = 60  # training simulations that cross-validation predicts
_MOST_DECODED = 1500  # of their samples
_POWERS = (1.0, 0.5, 0.0)
_LEFT_OUT = 0.05  # the share of the training simulations that one fold lacks, at most


@dataclass(frozen=True)
class Choice:
    """A method of interpolation, and what cross-validation said of it."""

    method: Method
    nmse: float = np.nan  # against the model's own reconstructions

    def arrays(self) -> dict[str, Any]:
        method = self.method
        values = {"method": method.name, "lengths": method.lengths, "nugget": method.nugget}
        return values | {"power": method.power, "cross_validated_nmse": self.nmse}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[Any]]) -> "Choice":
        nugget, power = float(arrays["nugget"]), float(arrays["power"])
        method = Method(str(arrays["method"]), arrays["lengths"], nugget, power)
        return cls(method, float(arrays["cross_validated_nmse"]))


def _clearly_best(errors: Array) -> int:
    """From (method, simulation). The first stays unless another gains over a standard error on it.

    A few simulations often hold most of the error, and one of them alone must not decide.
    """
    gains = errors[0] - errors
    is_clear = gains.mean(axis=1) > gains.std(axis=1) / np.sqrt(max(errors.shape[1] - 1, 1))
    return int(np.where(is_clear, gains.mean(axis=1), 0).argmax())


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
        methods, count = (
            self._methods(),
            -(-len(probes) // max(1, int(_LEFT_OUT * len(self._known)))),
        )
        folds = [probes[first::count] for first in range(count)]
        length = self._latents.shape[1]
        steps = np.linspace(0, length - 1, min(length, _MOST_DECODED // len(probes))).astype(int)

        def rows(latents: list[Array]) -> Array:
            return np.concatenate(latents)[:, steps].reshape(len(probes) * len(steps), -1)

        own = rows([self._latents[fold] for fold in folds])
        predicted = [rows([self._without(fold, method) for fold in folds]) for method in methods]
        errors = decoder.distances(own, predicted).reshape(len(methods), len(probes), -1).mean(2)
        best = _clearly_best(np.nan_to_num(errors, nan=1e30, posinf=1e30))
        return Choice(methods[best], float(errors[best].mean()))

    def _methods(self) -> list[Method]:
        """The plain spline first."""
        powers = _POWERS if Warp(self._known, 1).wide.any() else _POWERS[:1]
        values = self._latents.reshape(len(self._known), -1)
        processes = (likeliest_process(self._known, values, power) for power in powers)
        return [*(Method(RBF, power=power) for power in powers), Method(LINEAR), *processes]

    def _without(self, fold: NDArray[np.intp], method: Method) -> NDArray[Any]:
        """The latents of a fold's simulations, as the others predict them."""
        weights = weigher(method, np.delete(self._known, fold, axis=0))
        others = np.delete(self._latents, fold, axis=0)
        return np.array([self._blend(method, weights(self._known[i]), others) for i in fold])
