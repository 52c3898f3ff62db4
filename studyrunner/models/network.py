"""The snapshot autoencoder, for grids of one to three dimensions and for points."""

from itertools import pairwise
from math import prod

import torch
from torch import Tensor, nn

from studyrunner.core.architecture import Architecture

_ACTIVATIONS = {"elu": nn.ELU, "leaky_relu": nn.LeakyReLU, "relu": nn.ReLU, "silu": nn.SiLU}
_DOWN = (nn.Conv1d, nn.Conv2d, nn.Conv3d)
_UP = (nn.ConvTranspose1d, nn.ConvTranspose2d, nn.ConvTranspose3d)


class Network(nn.Module):
    """What training and evaluation need of any network."""

    latent_dim: int

    def encode(self, x: Tensor) -> Tensor:
        """The latents of standardised samples; never a random draw."""
        raise NotImplementedError

    def decode(self, z: Tensor) -> Tensor:
        raise NotImplementedError


class Autoencoder(Network):
    """`encoder` gives the penalty's outputs, latents first; `decoder` takes latents."""

    def __init__(self, encoder: nn.Module, decoder: nn.Module, latent_dim: int) -> None:
        super().__init__()
        self.encoder, self.decoder, self.latent_dim = encoder, decoder, latent_dim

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
        last = [layer for layer in self.encoder.modules() if isinstance(layer, nn.Linear)][-1]
        rows = alive.repeat(last.out_features // self.latent_dim)
        last.weight.mul_(rows[:, None])
        last.bias.mul_(rows)


def layers(
    plan: Architecture, latent_dim: int, outputs: int
) -> tuple[nn.Sequential, nn.Sequential]:
    """Encoder and decoder. An odd size is padded by one going down, and cropped going up."""
    activation, steps = _ACTIVATIONS[plan.activation], list(pairwise(plan.sizes))
    kind, widths = len(plan.shape) - 2, (prod(plan.sizes[-1]), *plan.dense)

    encoder = nn.Sequential()
    for big, small in steps:
        encoder.extend([_DOWN[kind](big[0], small[0], 3, 2, 1), activation()])
    encoder.append(nn.Flatten())
    for wide, narrow in pairwise(widths):
        encoder.extend([nn.Linear(wide, narrow), activation()])
    encoder.append(nn.Linear(widths[-1], outputs * latent_dim))

    decoder = nn.Sequential(nn.Linear(latent_dim, widths[-1]))
    for narrow, wide in pairwise(widths[::-1]):
        decoder.extend([activation(), nn.Linear(narrow, wide)])
    decoder.append(nn.Unflatten(1, plan.sizes[-1]))
    for big, small in reversed(steps):
        extra = tuple(1 - size % 2 for size in big[1:])
        decoder.extend([activation(), _UP[kind](small[0], big[0], 3, 2, 1, extra)])  # type: ignore[arg-type]
    return encoder, decoder
