"""The modal network: an autoencoder on POD coefficients, which starts as POD.

It follows POD-DL-ROM (Fresca and Manzoni, arXiv:2101.11845), with the linear path of the hybrid
autoencoder (Somasekharan and Pan, arXiv:2410.18148).
"""

from itertools import pairwise
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from studyrunner.core.architecture import MODAL_ENCODER, Architecture
from studyrunner.core.model_spec import ModelSpec
from studyrunner.data.basis import Basis, project
from studyrunner.data.description import Description
from studyrunner.data.snapshots import loss_factors
from studyrunner.models.network import Network

_GAIN = 4.0  # the coefficients' variances add up to 1, which is too little for the first layers
_SCALE_RATE = 3.0  # so that a latent's scale can change a hundredfold in a short run


def _correction(*widths: int) -> nn.Sequential:
    """Dense layers whose output starts at zero."""
    layers = nn.Sequential()
    for inputs, outputs in pairwise(widths[:-1]):
        layers.extend([nn.Linear(inputs, outputs), nn.SiLU()])
    last = nn.Linear(widths[-2], widths[-1])
    for parameter in last.parameters():
        nn.init.zeros_(parameter)
    return layers.append(last)


class ModalEncoder(nn.Module):
    """The first coefficients plus a correction, each latent on a scale of its own."""

    alive: Tensor

    def __init__(self, plan: Architecture, latent_dim: int, outputs: int, further: float) -> None:
        """`further` is where the outputs beyond the latents start."""
        super().__init__()
        self.layers = _correction(plan.rank, *MODAL_ENCODER, outputs * latent_dim)
        self.log_scale = nn.Parameter(torch.zeros(latent_dim))
        self.register_buffer("alive", torch.ones(outputs * latent_dim))
        self._linear = min(latent_dim, plan.rank)
        nn.init.constant_(self.layers[-1].get_parameter("bias")[latent_dim:], further)

    def forward(self, coefficients: Tensor) -> Tensor:
        x, width = _GAIN * coefficients, len(self.alive)
        code: Tensor = self.layers(x) + pad(x[:, : self._linear], (0, width - self._linear))
        log_scale = pad(_SCALE_RATE * self.log_scale, (0, width - len(self.log_scale)))
        return code * (log_scale.exp() * self.alive)


class ModalDecoder(nn.Module):
    """The latents as the first coefficients, plus a correction to all."""

    def __init__(self, plan: Architecture, latent_dim: int) -> None:
        super().__init__()
        self.layers = _correction(latent_dim, *plan.dense[::-1], plan.rank)
        self.log_scale = nn.Parameter(torch.zeros(latent_dim))
        self._linear, self._rank = min(latent_dim, plan.rank), plan.rank

    def forward(self, z: Tensor) -> Tensor:
        z = z * (_SCALE_RATE * self.log_scale).exp()
        x: Tensor = self.layers(z) + pad(z[:, : self._linear], (0, self._rank - self._linear))
        return x / _GAIN


class Identity(Network):
    """POD as a model: its latents are the coefficients themselves."""

    @classmethod
    def from_spec(cls, spec: ModelSpec, outputs: int | None) -> Self:
        network = cls()
        network.latent_dim = spec.latent_dim
        return network

    def encode(self, x: Tensor) -> Tensor:
        return x

    def decode(self, z: Tensor) -> Tensor:
        return z


class OnBasis(Network):
    """A network of coefficients, as one of standardised fields."""

    modes: Tensor
    factors: Tensor

    def __init__(self, inner: Network, rank: int, basis: Basis, description: Description) -> None:
        super().__init__()
        self.inner, self.latent_dim = inner, inner.latent_dim
        self._shape, self._fills_gaps = description.shape, description.gaps > 0
        factors = loss_factors(description.cell_sizes, description.coverage)
        self.register_buffer("modes", torch.from_numpy(basis.modes[:rank]))
        self.register_buffer("factors", torch.tensor(factors.ravel(), dtype=torch.float32))

    def coefficients(self, x: Tensor, present: Tensor | None) -> Tensor:
        gaps = ~present.flatten(1) if self._fills_gaps and present is not None else None
        return project(x.flatten(1), gaps, self.modes, self.factors)

    def encode(self, x: Tensor) -> Tensor:
        return self.encode_with_gaps(x, None)

    def encode_with_gaps(self, x: Tensor, present: Tensor | None) -> Tensor:
        return self.inner.encode(self.coefficients(x, present))

    def decode(self, z: Tensor) -> Tensor:
        return (self.inner.decode(z) @ self.modes).view(-1, *self._shape)
