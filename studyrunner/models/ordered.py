"""The ordered autoencoder: nested dropout (Rippel et al., 2014) ranks its latents by importance."""

import math

import torch
from torch import Tensor
from torch.nn.functional import pad

from studyrunner.core.model_spec import ModelSpec
from studyrunner.models.autoencoder import Autoencoder, LossPart, SnapshotObjective
from studyrunner.models.batches import Batches
from studyrunner.models.network import Objective

_CUT = 0.9  # the share of samples that keep only their first latents
SMALL_ERROR = 1e-3  # errors below it are not chased further
_MEMORY = 50  # samples, over about which each count's error is averaged


class Ordered(Autoencoder):
    def objective(self, spec: ModelSpec, batches: Batches, *, in_parts: bool) -> Objective:
        return NestedObjective(spec, self, batches, in_parts=in_parts)


class NestedObjective(SnapshotObjective):
    """Each sample keeps its first k latents, with k log-uniform.

    Its error is divided by the running mean error at its k, or the large errors of the smallest k
    would drown all others.
    """

    def __init__(
        self, spec: ModelSpec, network: Autoencoder, batches: Batches, *, in_parts: bool
    ) -> None:
        super().__init__(spec, network, batches, in_parts=in_parts)
        size, device = spec.latent_dim, batches.device
        self.noise_width = 1
        # A sample keeps latent j if its standard normal number is above the j-th of these.
        shares = _CUT * torch.arange(1, size + 1).log() / math.log(size + 1)
        self._thresholds = torch.special.ndtri(shares).to(device)
        self._mean_errors = torch.ones(size, device=device)
        self.state = (self._mean_errors,)

    def backward(self, indices: Tensor, noise: Tensor, weight: Tensor) -> Tensor:
        kept, batch = (noise > self._thresholds).float(), len(indices)
        count = kept - pad(kept[:, 1:], (0, 1))  # each sample's k, one-hot
        factors = count @ (1 / (self._mean_errors + self._batches.floor + SMALL_ERROR))
        factors, errors = factors / factors.mean(), torch.zeros_like(factors)

        def loss(output: Tensor, x: Tensor, present: Tensor | None, rows: slice) -> LossPart:
            share, gradient = self._batches.loss_gradient(output, x, present, batch)
            errors[rows] = ((output - x) * gradient).flatten(1).sum(dim=1) * (batch / 2)
            return share, gradient.mul_(factors[rows].view(-1, *(1 for _ in x.shape[1:])))

        logged = self._backward(indices, weight, lambda code: code * kept, loss)
        self._mean_errors.mul_(_MEMORY).add_(errors @ count).div_(_MEMORY + count.sum(dim=0))
        return logged
