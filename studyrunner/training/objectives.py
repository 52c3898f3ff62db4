"""The gradient of one batch's loss, for snapshot models and for models of whole series."""

import math
from typing import Any, cast

import torch
from torch import Tensor

from studyrunner.core.model_spec import ModelSpec
from studyrunner.data.description import TRAINING
from studyrunner.models import streams
from studyrunner.models.batches import Batches
from studyrunner.models.build import penalty_of
from studyrunner.models.hierarchical import BOUND, Hierarchical
from studyrunner.models.network import Autoencoder

_INNER = 4096  # values per snapshot, up to which a layer takes the whole batch
AUGMENTATION = 0.3


class SnapshotObjective:
    """MSE + weight × penalty.

    The penalty couples the whole batch, and the inner layers are fastest on it too. The outer
    layers, whose activations are large, take it in parts that stay in the CPU's cache.
    """

    def __init__(
        self, spec: ModelSpec, network: Autoencoder, batches: Batches, *, in_parts: bool
    ) -> None:
        self._batches, self.penalty = batches, penalty_of(spec.model)
        outer = sum(math.prod(size) > _INNER for size in spec.architecture.sizes[1:]) + 1
        self._part = spec.part_size()
        if not in_parts or spec.factory or not spec.architecture.channels:
            outer, self._part = 0, 10**9
        self._stages = network.stages(min(outer, len(spec.architecture.channels)))
        self.indices = torch.from_numpy(batches.samples.indices(TRAINING))
        self.noise_width = spec.latent_dim * self.penalty.samples
        self.alive = torch.ones(spec.latent_dim, device=batches.device)

    def backward(self, indices: Tensor, noise: Tensor, weight: Tensor) -> Tensor:
        """Leaves gradients in the network; returns MSE, penalty and each latent's variance."""
        entry, encode, _, _ = self._stages
        count = -(-len(indices) // self._part)
        inputs = [self._batches.fetch(part) for part in indices.tensor_split(count)]
        code = encode(_joined([entry(x) for x, _ in inputs]))
        z = self.penalty.sample(code, noise)
        with streams.parallel_block(code.device):
            penalty = streams.start(lambda: self.penalty(code))
            latents = code.detach()[:, : len(self.alive)]
            variance = streams.start(lambda: latents.var(dim=0, correction=0))
            error, hidden, gradient = self._decode(z, inputs)
            if penalty.requires_grad:
                torch.autograd.backward([hidden, penalty], [gradient, weight])
            else:
                hidden.backward(gradient)
        return torch.cat([error[None], penalty.detach()[None], variance])

    def _decode(
        self, z: Tensor, inputs: list[tuple[Tensor, Tensor | None]]
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The MSE, the output of the decoder's inner layers, and the MSE's gradient in that."""
        _, _, decode, leave = self._stages
        hidden = decode(z * self.alive)
        error, gradients = z.new_zeros(()), []
        for (x, present), part in zip(
            inputs, hidden.detach().tensor_split(len(inputs)), strict=True
        ):
            output = leave(part.requires_grad_())
            share, gradient = self._batches.loss_gradient(output.detach(), x, present, len(z))
            output.backward(gradient)
            error += share
            gradients.append(part.grad)
        return error, hidden, _joined(gradients)


def _joined(parts: list[Any]) -> Tensor:
    return torch.cat(parts) if len(parts) > 1 else cast(Tensor, parts[0])


class SeriesObjective:
    """LSH-VAE's loss in per-freedom units, on series that are augmented anew in every epoch."""

    def __init__(self, spec: ModelSpec, network: Hierarchical, batches: Batches) -> None:
        self._network, self._batches, self._options = network, batches, spec.options
        self.penalty = None  # the network gives its own divergence
        training = torch.from_numpy(batches.samples.indices(TRAINING))
        self._total = len(batches.samples.role)
        copies = range(1 + spec.options["resamples"])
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
        weight = batches.weight[:, 0].reshape(-1, 1) * (network.reach > 0)
        self._weight = weight / weight.sum() / network.shape[1]

    def augment(self, series: Tensor, resampled: Tensor, draws: Tensor) -> Tensor:
        """`draws` are three uniform numbers per series: time step, amplitude and offset."""
        pace, amplitude, offset = draws.T[:, :, None, None]
        series = _resample(series, 1 - AUGMENTATION * pace * resampled[:, None, None])
        gain = 1 + self._options["amplitude"] * (2 * amplitude - 1)
        return series.mul_(gain).add_(BOUND * self._options["offset"] * (2 * offset - 1))

    def backward(self, indices: Tensor, noise: Tensor, weight: Tensor) -> Tensor:
        x, present = self._batches.fetch(indices % self._total)
        draws, resampled = torch.special.ndtr(noise[:, -3:]), indices >= self._total
        x = self._network.scaled(x)  # each of these may be gigabytes, so few are held at a time
        x = self.augment(x, resampled, draws)
        result = self._network(x, noise[:, :-3])
        gradient = result.scaled.detach() - x
        if present is not None:
            pace = 1 - AUGMENTATION * draws[:, :1, None] * resampled[:, None, None]
            gradient *= _resample(present.movedim(2, -1).flatten(1, -2).float(), pace) > 0.999
        error = (gradient.norm(dim=2, keepdim=True).square() * self._weight).sum() / len(x)
        gradient *= 2 * self._weight / len(x)
        divergence = result.divergence.sum(dim=1).mean()
        torch.autograd.backward([result.scaled, divergence], [gradient, weight])
        variance = result.latents.var(dim=0, correction=0)
        return torch.cat([error[None], divergence[None], variance]).detach()


def _resample(series: Tensor, pace: Tensor) -> Tensor:
    """Each series at `pace` times its time step, linearly interpolated."""
    steps = torch.arange(series.shape[2], device=series.device)
    place = pace * steps
    weights = (1 - (place - steps[:, None]).abs()).clamp(min=0)  # (series, old step, new step)
    return series @ weights
