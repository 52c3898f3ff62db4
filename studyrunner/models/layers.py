"""The built-in encoder and decoder, for grids of one to three dimensions and for points."""

from itertools import pairwise
from math import prod

from torch import nn

from studyrunner.core.architecture import Architecture

_ACTIVATIONS = {"elu": nn.ELU, "leaky_relu": nn.LeakyReLU, "relu": nn.ReLU, "silu": nn.SiLU}
_DOWN = (nn.Conv1d, nn.Conv2d, nn.Conv3d)
_UP = (nn.ConvTranspose1d, nn.ConvTranspose2d, nn.ConvTranspose3d)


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
