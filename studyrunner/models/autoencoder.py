"""The autoencoder of snapshots, which any penalty makes a model family."""

import math
import pkgutil
from collections.abc import Callable, Iterable
from typing import Any, Self, cast

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from studyrunner.core.model_spec import ModelSpec
from studyrunner.data.description import TRAINING
from studyrunner.models import cpu, gpu, streams
from studyrunner.models.batches import Batches
from studyrunner.models.layers import layers
from studyrunner.models.modal import ModalDecoder, ModalEncoder
from studyrunner.models.network import Network, Objective
from studyrunner.models.penalties import Penalty

_INNER = 4096  # values per snapshot, up to which a layer takes the whole batch
_THIN_RANK = 128  # up to which a modal network is quickest with PyTorch's own layers
LossPart = tuple[Tensor, Tensor]  # some samples' share of the MSE, and the gradient in their output
Loss = Callable[[Tensor, Tensor, Tensor | None, slice], LossPart]  # output, x, mask, rows of batch


def penalty_of(spec: ModelSpec) -> Penalty:
    name = spec.family.penalty
    return cast(Penalty, pkgutil.resolve_name(name)()) if name else Penalty()


class Autoencoder(Network):
    """`encoder` gives the penalty's outputs, latents first; `decoder` takes latents."""

    def __init__(
        self, encoder: nn.Module, decoder: nn.Module, latent_dim: int, outputs: int
    ) -> None:
        super().__init__()
        self.encoder, self.decoder = encoder, decoder
        self.latent_dim, self.outputs = latent_dim, outputs

    @classmethod
    def from_spec(cls, spec: ModelSpec, outputs: int | None) -> Self:
        penalty = Penalty() if outputs else penalty_of(spec)
        outputs, size = int(outputs or penalty.outputs), spec.latent_dim
        if spec.factory:
            make = pkgutil.resolve_name(spec.factory)
            encoder, decoder = make(spec.architecture.shape, size, outputs * size)
        elif spec.basis:
            encoder = ModalEncoder(spec.architecture, size, outputs, penalty.further_start)
            decoder = ModalDecoder(spec.architecture, size)
        else:
            encoder, decoder = layers(spec.architecture, size, outputs)
        return cls(encoder, decoder, size, outputs)

    def tune(self, spec: ModelSpec, *, training: bool) -> None:
        if spec.factory:
            return
        stacks = [part.get_submodule("layers" if spec.basis else "") for part in self.children()]
        if next(self.parameters()).is_cuda:
            self.slowdown = gpu.tune(spec.architecture, *stacks)
        elif not spec.basis or spec.architecture.rank > _THIN_RANK:
            cpu.tune(*stacks, training=training)

    def objective(self, spec: ModelSpec, batches: Batches, *, in_parts: bool) -> Objective:
        return SnapshotObjective(spec, self, batches, in_parts=in_parts)

    def encode(self, x: Tensor) -> Tensor:
        code: Tensor = self.encoder(x)
        return code[:, : self.latent_dim]

    def decode(self, z: Tensor) -> Tensor:
        x: Tensor = self.decoder(z)
        return x

    def stages(self, outer: int) -> list[nn.Module]:
        """Encoder and decoder, each cut in two so that `outer` convolutions lie outside."""
        if not outer:
            return [nn.Identity(), self.encoder, self.decoder, nn.Identity()]
        down, up = list(self.encoder.children()), list(self.decoder.children())
        cuts = down[: 2 * outer], down[2 * outer :], up[: 1 - 2 * outer], up[1 - 2 * outer :]
        return [nn.Sequential(*cut) for cut in cuts]

    @torch.no_grad()
    def prune(self, alive: Tensor) -> None:
        """Zero the row and bias of the encoder's last layer for each latent that is not alive."""
        if isinstance(self.encoder, ModalEncoder):  # whose linear path would still pass them
            self.encoder.alive.copy_(alive.repeat(self.outputs or 1))
            return
        last = [layer for layer in self.encoder.modules() if isinstance(layer, nn.Linear)][-1]
        rows = alive.repeat(last.out_features // self.latent_dim)
        last.weight.mul_(rows[:, None])
        last.bias.mul_(rows)


class SnapshotObjective(Objective):
    """MSE + weight × penalty.

    The penalty couples the whole batch, and the inner layers are fastest on it too. The outer
    layers, whose activations are large, take it in parts that stay in the CPU's cache.
    """

    def __init__(
        self, spec: ModelSpec, network: Autoencoder, batches: Batches, *, in_parts: bool
    ) -> None:
        self._network, self._batches, self.penalty = network, batches, penalty_of(spec)
        self.helpers = (self.penalty,)
        outer = sum(math.prod(size) > _INNER for size in spec.architecture.sizes[1:]) + 1
        self._part = spec.part_size()
        if not in_parts or spec.factory or not spec.architecture.channels:
            outer, self._part = 0, 10**9
        self._stages = network.stages(min(outer, len(spec.architecture.channels)))
        self.indices = torch.from_numpy(batches.samples.indices(TRAINING))
        self.noise_width = spec.latent_dim if self.penalty.samples else 0
        self.alive = torch.ones(spec.latent_dim, device=batches.device)

    def backward(self, indices: Tensor, noise: Tensor, weight: Tensor) -> Tensor:
        def loss(output: Tensor, x: Tensor, present: Tensor | None, rows: slice) -> LossPart:
            return self._batches.loss_gradient(output, x, present, len(indices))

        return self._backward(indices, weight, lambda code: self.penalty.sample(code, noise), loss)

    def _backward(
        self, indices: Tensor, weight: Tensor, sample: Callable[[Tensor], Tensor], loss: Loss
    ) -> Tensor:
        """`sample` turns the encoder's outputs into what the decoder is given."""
        entry, encode, _, _ = self._stages
        count = -(-len(indices) // self._part)
        inputs = [self._batches.fetch(part) for part in indices.tensor_split(count)]
        code = encode(_joined([entry(x) for x, _ in inputs]))
        z = sample(code)
        with streams.parallel_block(code.device):
            penalty = streams.start(lambda: self.penalty(code))
            latents = code.detach()[:, : len(self.alive)]
            variance = streams.start(lambda: latents.var(dim=0, correction=0))
            error, hidden, gradient = self._decode(z, inputs, loss)
            if penalty.requires_grad:
                torch.autograd.backward([hidden, penalty], [gradient, weight])
            else:
                hidden.backward(gradient)
        return torch.cat([(error + self._batches.floor)[None], penalty.detach()[None], variance])

    def _decode(
        self, z: Tensor, inputs: list[tuple[Tensor, Tensor | None]], loss: Loss
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The MSE, the output of the decoder's inner layers, and the MSE's gradient in that."""
        _, _, decode, leave = self._stages
        hidden = decode(z * self.alive)
        error, gradients, rows = z.new_zeros(()), [], slice(0, 0)
        for (x, present), part in zip(
            inputs, hidden.detach().tensor_split(len(inputs)), strict=True
        ):
            output, rows = leave(part.requires_grad_()), slice(rows.stop, rows.stop + len(x))
            share, gradient = loss(output.detach(), x, present, rows)
            output.backward(gradient)
            error += share
            gradients.append(part.grad)
        return error, hidden, _joined(gradients)

    def latent_statistics(
        self, parts: Iterable[Tensor], deviation: NDArray[np.float64]
    ) -> dict[str, NDArray[np.float64]]:
        if not self.penalty.samples:
            return {}
        code = torch.cat([self._network.encoder(x) for x in parts]).double().cpu()
        found = self.penalty.statistics(code, torch.from_numpy(deviation))
        return {name: values.numpy() for name, values in found.items()}


def _joined(parts: list[Any]) -> Tensor:
    return torch.cat(parts) if len(parts) > 1 else cast(Tensor, parts[0])
