"""LSH-VAE's loss."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from studyrunner.core.model_spec import ModelSpec
from studyrunner.data.description import TRAINING
from studyrunner.models.batches import Batches
from studyrunner.models.network import Objective

if TYPE_CHECKING:
    from studyrunner.models.lsh_vae.network import Hierarchical

_SHORTENING = 0.3  # of the time step, at most, in a resampled copy


class SeriesObjective(Objective):
    """LSH-VAE's loss in per-freedom units, on series that are augmented anew in every epoch."""

    def __init__(self, spec: ModelSpec, network: "Hierarchical", batches: Batches) -> None:
        self._network, self._batches, self._options = network, batches, spec.options
        training = torch.from_numpy(batches.samples.indices(TRAINING))
        self._total = len(batches.samples.role)
        copies = range(spec.family.copies(spec.options))
        self.indices = torch.cat([training + copy * self._total for copy in copies])
        self.noise_width = network.latent_dim + 3
        self.alive = torch.ones(network.latent_dim, device=batches.device)

        low = torch.full_like(network.centre, torch.inf)
        high = -low
        for index in training.split(1):
            x, _ = batches.fetch(index)
            series = x[0].movedim(1, -1).flatten(0, -2)
            low = torch.minimum(low, series.amin(dim=1, keepdim=True))
            high = torch.maximum(high, series.amax(dim=1, keepdim=True))
        network.centre.copy_((high + low) / 2)
        network.reach.copy_((high - low) / 2)
        sizes = batches.cell_sizes[:, 0].reshape(-1, 1) * (network.reach > 0)
        self._shares = sizes / sizes.sum() / network.shape[1]

    def augment(self, series: Tensor, resampled: Tensor, draws: Tensor) -> Tensor:
        """`draws` are three uniform numbers per series: time step, amplitude and offset."""
        pace, amplitude, offset = draws.T[:, :, None, None]
        series = _resample(series, 1 - _SHORTENING * pace * resampled[:, None, None])
        gain = 1 + self._options["amplitude"] * (2 * amplitude - 1)
        return series.mul_(gain).add_(
            self._network.BOUND * self._options["offset"] * (2 * offset - 1)
        )

    def backward(self, indices: Tensor, noise: Tensor, weight: Tensor) -> Tensor:
        x, present = self._batches.fetch(indices % self._total)
        draws, resampled = torch.special.ndtr(noise[:, -3:]), indices >= self._total
        x = self._network.scaled(x)  # each of these may be gigabytes, so few are held at a time
        x = self.augment(x, resampled, draws)
        result = self._network(x, noise[:, :-3])
        gradient = result.scaled.detach() - x
        if present is not None:
            pace = 1 - _SHORTENING * draws[:, :1, None] * resampled[:, None, None]
            gradient *= _resample(present.movedim(2, -1).flatten(1, -2).float(), pace) > 0.999
        error = (gradient.norm(dim=2, keepdim=True).square() * self._shares).sum() / len(x)
        gradient *= 2 * self._shares / len(x)
        divergence = result.divergence.sum(dim=1).mean()
        torch.autograd.backward([result.scaled, divergence], [gradient, weight])
        variance = result.latents.var(dim=0, correction=0)
        return torch.cat([error[None], divergence[None], variance]).detach()

    def latent_statistics(
        self, parts: Iterable[Tensor], deviation: NDArray[np.float64]
    ) -> dict[str, NDArray[np.float64]]:
        divergences = [self._network(self._network.scaled(x)).divergence for x in parts]
        return {"kl": torch.cat(divergences).double().mean(dim=0).cpu().numpy()}


def _resample(series: Tensor, pace: Tensor) -> Tensor:
    """Each series at `pace` times its time step, linearly interpolated."""
    steps = torch.arange(series.shape[2], device=series.device)
    place = pace * steps
    weights = (1 - (place - steps[:, None]).abs()).clamp(min=0)  # (series, old step, new step)
    return series @ weights
