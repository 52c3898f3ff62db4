"""The layers of a snapshot autoencoder, as numbers; no PyTorch."""

from dataclasses import dataclass
from itertools import pairwise
from math import prod

AUTO, MODAL, CONVOLUTIONAL = "auto", "modal", "convolutional"
NAMES = (AUTO, MODAL, CONVOLUTIONAL, "ditching", "periodic_flow")
FEWEST_MODES, MOST_MODES = 32, 256  # that a modal network takes, if the data has as many
MODAL_ENCODER = (64, 64)  # hidden layers; wider ones gained nothing


@dataclass(frozen=True)
class Architecture:
    shape: tuple[int, ...]  # (field, *space)
    channels: tuple[int, ...]  # of the stride-2 convolutions, each 3 wide
    dense: tuple[int, ...]  # hidden layers between them and the latents
    activation: str
    rank: int = 0  # if it is modal: the POD coefficients that it takes in place of the fields

    @property
    def sizes(self) -> list[tuple[int, ...]]:
        """(channel, *space) before each convolution and after the last. Odd sizes round up."""
        sizes = [(self.rank,) if self.rank else tuple(self.shape)]
        for channels in self.channels:
            sizes.append((channels, *((n + 1) // 2 for n in sizes[-1][1:])))
        return sizes

    def parameters(self, latent_dim: int) -> int:
        """Weights of encoder and decoder, biases aside."""
        taps = 3 ** (len(self.shape) - 1)
        convolutions = sum(a[0] * b[0] * taps for a, b in pairwise(self.sizes))
        widths = (prod(self.sizes[-1]), *self.dense, latent_dim)
        return int(2 * (convolutions + sum(a * b for a, b in pairwise(widths))))

    def multiplications(self, latent_dim: int) -> int:
        """To encode and decode one snapshot."""
        taps = 3 ** (len(self.shape) - 1)
        shared = sum(a[0] * taps * (prod(b) - b[0]) for a, b in pairwise(self.sizes))
        return int(2 * shared + self.parameters(latent_dim))

    @property
    def activations(self) -> int:
        """Values that the encoder holds per snapshot."""
        return sum(map(prod, self.sizes)) + sum(self.dense)

    def __str__(self) -> str:
        layers = {"convolutions": self.channels, "dense": self.dense}
        parts = [f"{kind} {list(sizes)}" for kind, sizes in layers.items() if sizes]
        return ", ".join([*parts, self.activation]) if parts else "linear"


def modal(shape: tuple[int, ...], rank: int) -> Architecture:
    """`dense` is the decoder's, from its output inward. A narrow last layer would cap its rank."""
    return Architecture(shape, (), (max(rank, 128), 128, 128, 128), "silu", rank)


def named(name: str, shape: tuple[int, ...], *, grid: bool) -> Architecture:
    """One of the paper's two networks, or for `convolutional` one that fits the shape."""
    if name == "ditching":
        return Architecture(shape, (8, 16, 32, 64), (), "leaky_relu")
    if name == "periodic_flow":
        return Architecture(shape, (8, 16, 32, 64, 128, 256), (256,), "elu")
    if not grid or prod(shape[1:]) <= 64:
        return Architecture(shape, (), (256 if prod(shape) <= 50_000 else 128, 128), "elu")
    width = 16 if len(shape) == 2 or shape[0] > 3 else 8
    most = 16 if len(shape) == 2 else 32
    channels: tuple[int, ...] = ()
    while prod(Architecture(shape, channels, (), "").sizes[-1][1:]) > most:
        channels += (min(width << len(channels), 64),)
    return Architecture(shape, channels, (128,), "elu")
