"""Trains a forecaster on rollouts of the training data's latents. It always takes the CPU."""

from copy import deepcopy
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from studyrunner.core.recipes import RECIPES
from studyrunner.data.description import TRAINING, VALIDATION, Description
from studyrunner.data.stretches import Rollouts, stretches
from studyrunner.models.decoder import Decoder
from studyrunner.models.forecaster import Forecaster
from studyrunner.training.optimisers import Soap

STEPS, _BATCH, _RATE = 450, 64, 1e-2
_BLOCK, _LONGEST_BLOCK = 32, 48  # steps; the second if that takes a simulation to its end
_MANY = 20  # simulations, from which their starts are a kind of their own
_FLOOR_ANYWHERE, _FLOOR_AT_START = 1e-4, 1e-6  # of the whitenings
_EVEN_SHARE = 0.02  # of the loss, for which all latents count alike, since all are fed back
_SOFT = 0.02  # the error up to which the loss is its square; the decoded error levels off too
_CHECK_EVERY, _CHECKED = 25, 256  # steps between looks at validation data, and its rollouts
_OVERFITTED = 1.05


class _Windows:
    """Every place in a split that a rollout can start from."""

    def __init__(self, description: Description, role: int, history: int) -> None:
        plan = Rollouts.of(description, role, history, len(description.role))
        self._given, self._first = torch.arange(-history, 0), torch.from_numpy(plan.targets)
        ends = plan.given[:, -1] + 1 + np.bincount(plan.rollout)
        self._end = torch.from_numpy(ends[plan.rollout])
        self.count, self.starts = len(plan.targets), np.flatnonzero(plan.lead == 0)

    def given(self, which: NDArray[np.intp]) -> Tensor:
        return self._first[which, None] + self._given

    def targets(self, which: NDArray[np.intp], steps: int) -> tuple[Tensor, Tensor]:
        """Snapshots, and whether each is there; past its end, a window repeats its last."""
        rows, end = self._first[which, None] + torch.arange(steps), self._end[which, None]
        return torch.minimum(rows, end - 1), rows < end

    def draw(self, random: np.random.Generator, count: int) -> NDArray[np.intp]:
        """Of many simulations, half are taken from their start, as the scored rollouts are."""
        from_start = count // 2 if len(self.starts) >= _MANY else 0
        anywhere = random.integers(self.count, size=count - from_start)
        return np.concatenate([anywhere, random.choice(self.starts, from_start)])


def _block(description: Description, history: int) -> int:
    """One long series must hold several blocks."""
    own = stretches(description, TRAINING)
    longest = max(map(len, own)) - history
    if len(description.simulations(TRAINING)) == 1:
        return int(np.clip(longest // 4, 1, _BLOCK))
    return longest if longest <= _LONGEST_BLOCK else _BLOCK


def _untrained(description: Description, latents: NDArray[Any], history: int) -> Forecaster:
    training = description.role == TRAINING
    z, places = latents[training], description.parameters[description.simulation[training]]
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        model = Forecaster(history, _block(description, history), z.shape[1], places.shape[1])
    both = np.column_stack([z, places]).astype(float)
    model.centre = torch.tensor(both.mean(axis=0)).float()
    model.deviation = torch.tensor(np.where(np.ptp(both, axis=0) > 0, both.std(axis=0), 1)).float()
    model.low, model.high = torch.tensor(z.min(axis=0)), torch.tensor(z.max(axis=0))
    return model


def _error_factors(decoder: Decoder, z: NDArray[Any]) -> Tensor:
    """Standardised errors times this matrix have the size that they have once decoded, about."""
    metric = decoder.metric(z) * np.outer(z.std(axis=0), z.std(axis=0))
    metric = metric / max(metric.trace(), 1e-300) + _EVEN_SHARE * np.eye(len(metric)) / len(metric)
    return torch.tensor(np.linalg.cholesky(metric)).float()


@torch.enable_grad()
def fit_forecaster(
    description: Description, latents: NDArray[np.float32], decoder: Decoder, history: int
) -> Forecaster:
    """As a run does, it returns to its best weights on validation data if it overfits."""
    model, random = _untrained(description, latents, history), np.random.default_rng(0)
    places = torch.tensor(description.parameters[description.simulation]).float()
    z, places = model.standardised(torch.tensor(latents), places)
    factors = _error_factors(decoder, latents[description.role == TRAINING])
    training, held_out = (_Windows(description, role, history) for role in (TRAINING, VALIDATION))
    model.anywhere.fit(z[training.given(np.arange(training.count))].flatten(1), _FLOOR_ANYWHERE)
    if len(training.starts) >= _MANY:
        model.at_start.fit(z[training.given(training.starts)].flatten(1), _FLOOR_AT_START)

    def squared_errors(windows: _Windows, which: NDArray[np.intp]) -> Tensor:
        given, (targets, present) = windows.given(which), windows.targets(which, model.block)
        errors: Tensor = model(z[given], places[given[:, 0]]) - z[targets]
        return (errors @ factors).square().sum(dim=2)[present]

    optimiser, checked = Soap(model), held_out.draw(random, _CHECKED)
    best, lowest, error = model, np.inf, np.inf
    for step in range(STEPS):
        (
            squared_errors(training, training.draw(random, _BATCH)) + _SOFT**2
        ).sqrt().mean().backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimiser.step(torch.tensor(_RATE * RECIPES["fast"].rate((step + 0.5) / STEPS)))
        if step == 0:
            optimiser.after_first_step()
        elif step % Soap.REFRESH_EVERY == 0:
            optimiser.refresh()
        if (step + 1) % _CHECK_EVERY == 0 or step == 0:
            with torch.no_grad():
                error = float(squared_errors(held_out, checked).mean())
            if error < lowest:
                best, lowest = deepcopy(model), error
    return (model if error <= _OVERFITTED * lowest else best).eval().requires_grad_(False)
