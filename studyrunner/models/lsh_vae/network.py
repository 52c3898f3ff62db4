"""LSH-VAE (Lee et al.): a hierarchical VAE over whole time histories, convolving along time."""

from dataclasses import dataclass
from functools import partial
from math import prod
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.parametrizations import spectral_norm

from studyrunner.core.model_spec import ModelSpec
from studyrunner.models.batches import Batches
from studyrunner.models.lsh_vae.objective import SeriesObjective
from studyrunner.models.network import Network, Objective

_LOG_VARIANCE = 12


def group_divergence(shift: Tensor, log_ratio: Tensor, prior_log_variance: Tensor) -> Tensor:
    """KL of N(μ + Δμ, σ²Δσ²) from N(μ, σ²), per latent."""
    return 0.5 * (shift.square() / prior_log_variance.exp() + log_ratio.expm1() - log_ratio)


def _unit(width: int, activation: type[nn.Module], stride: int = 1) -> nn.Sequential:
    convolution = spectral_norm(nn.Conv1d(width, width, 3, stride, 1))
    return nn.Sequential(nn.BatchNorm1d(width), activation(), convolution)


class _Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.path = nn.Sequential(_unit(width, nn.SiLU), _unit(width, nn.SiLU))

    def forward(self, x: Tensor) -> Tensor:
        change: Tensor = self.path(x)
        return x + change


def _reader(features: int, latents: int) -> nn.Sequential:
    """Features to a mean and a log-variance."""
    return nn.Sequential(nn.ELU(), nn.Flatten(), nn.Linear(features, 2 * latents))


def _gaussian(code: Tensor) -> tuple[Tensor, Tensor]:
    """The log-variance is bounded softly: one wild value would overflow the groups below."""
    mean, log_variance = code.chunk(2, dim=1)
    return mean, _LOG_VARIANCE * torch.tanh(log_variance / _LOG_VARIANCE)


def _stretched(series: Tensor, length: int) -> Tensor:
    """Linear interpolation in time. On a GPU its gradient would be summed in no fixed order."""
    stretch = partial(functional.interpolate, size=length, mode="linear")
    if series.is_cuda:
        return series @ stretch(torch.eye(series.shape[2], device=series.device)[None])[0]
    return stretch(series)


@dataclass(frozen=True)
class Pass:
    scaled: Tensor  # the reconstruction, (batch, degree of freedom, time)
    latents: Tensor  # all groups side by side, the top one first
    divergence: Tensor  # per sample and latent


class Hierarchical(Network):
    """Samples are (field, time, *space). Level 0 is the top, with the coarsest time."""

    BOUND = 0.7  # each degree of freedom is scaled to ±0.7
    centre: Tensor
    reach: Tensor

    def __init__(self, shape: tuple[int, ...], groups: list[int], width: int) -> None:
        super().__init__()
        self.shape, self.groups, self.latent_dim = shape, groups, sum(groups)
        freedoms = prod(shape) // shape[1]
        self.lengths = [-(-shape[1] // 2**level) for level in range(len(groups), -1, -1)]
        features = [width * length for length in self.lengths]
        self.register_buffer("centre", torch.zeros(freedoms, 1))
        self.register_buffer("reach", torch.ones(freedoms, 1))  # 0 for a constant one

        self.entry = nn.Conv1d(freedoms, width, 1)
        self.down = nn.ModuleList(_unit(width, nn.SiLU, stride=2) for _ in groups)
        levels = list(zip(features, groups, strict=False))
        self.corrections = nn.ModuleList(_reader(*level) for level in levels)
        self.priors = nn.ModuleList(_reader(*level) for level in levels[1:])
        self.lifts = nn.ModuleList(nn.Linear(size, count) for count, size in levels)
        self.up = nn.ModuleList(nn.Sequential(_Residual(width), _Residual(width)) for _ in features)
        self.exit = nn.Sequential(nn.BatchNorm1d(width), nn.SiLU(), nn.Conv1d(width, freedoms, 1))

    @classmethod
    def from_spec(cls, spec: ModelSpec, outputs: int | None) -> Self:
        return cls(spec.architecture.shape, spec.groups, spec.options["width"])

    def objective(self, spec: ModelSpec, batches: Batches, *, in_parts: bool) -> Objective:
        return SeriesObjective(spec, self, batches)

    def scaled(self, x: Tensor) -> Tensor:
        """(batch, field, time, *space), standardised, to (batch, freedom, time) within ±0.7."""
        series = x.movedim(2, -1).flatten(1, -2)
        gain = torch.where(self.reach > 0, self.BOUND / self.reach.clamp(min=1e-30), 0)
        return (series - self.centre).mul_(gain)

    def unscaled(self, scaled: Tensor) -> Tensor:
        series = torch.addcmul(self.centre, scaled, self.reach / self.BOUND)
        return torch.unflatten(series, 1, (self.shape[0], *self.shape[2:])).movedim(-1, 2)

    def forward(self, scaled: Tensor, noise: Tensor | None = None) -> Pass:
        """Bottom-up, then top-down; without noise each group takes its posterior mean."""
        features = [self.entry(scaled)]
        for block in self.down:
            features.insert(0, block(features[0]))
        state, latents, divergences = None, [], []
        for level, correction in enumerate(self.corrections):
            shift, log_ratio = _gaussian(correction(features[level]))
            mean = log_variance = torch.zeros_like(shift)
            if state is not None:
                mean, log_variance = _gaussian(self.priors[level - 1](state))
            z = mean + shift
            if noise is not None:
                spread = (0.5 * (log_variance + log_ratio)).exp()
                z = z + spread * noise.split(self.groups, dim=1)[level]
            latents.append(z)
            divergences.append(group_divergence(shift, log_ratio, log_variance))
            state = self._descend(level, state, z)
        return Pass(self._finish(state), torch.cat(latents, 1), torch.cat(divergences, 1))

    def _descend(self, level: int, state: Tensor | None, z: Tensor) -> Tensor:
        lifted = self.lifts[level](z).unflatten(1, (-1, self.lengths[level]))
        state = self.up[level](lifted if state is None else state + lifted)
        return _stretched(state, self.lengths[level + 1])

    def _finish(self, state: Tensor | None) -> Tensor:
        scaled: Tensor = self.exit(self.up[-1](state))
        return scaled

    def encode(self, x: Tensor) -> Tensor:
        return self.forward(self.scaled(x)).latents

    def decode(self, z: Tensor) -> Tensor:
        state = None
        for level, group in enumerate(z.split(self.groups, dim=1)):
            state = self._descend(level, state, group)
        return self.unscaled(self._finish(state))
