"""What training and scoring need of any model family."""

from collections.abc import Iterable
from typing import Self

import numpy as np
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.functional import pad

from studyrunner.core.model_spec import ModelSpec
from studyrunner.models.batches import Batches


class Objective:
    """The loss of one network on one data set."""

    indices: Tensor  # of the samples that an epoch takes
    noise_width: int  # standard normal numbers that a step needs per sample
    alive: Tensor  # per latent: 1, or 0 once it is pruned
    helpers: tuple[object, ...] = ()  # the objects that a step calls, besides the network
    state: tuple[Tensor, ...] = ()  # what its steps change, besides `alive`

    def backward(self, indices: Tensor, noise: Tensor, weight: Tensor) -> Tensor:
        """Leaves a batch's gradients in the network, and returns what is logged.

        That is MSE, penalty and each latent's variance. It must not wait for the device, so
        that a GPU can replay it.
        """
        raise NotImplementedError

    def latent_statistics(
        self, parts: Iterable[Tensor], deviation: NDArray[np.float64]
    ) -> dict[str, NDArray[np.float64]]:
        """Further arrays for a run's details, with a value per latent, from parts of a split."""
        return {}


class Network(nn.Module):
    latent_dim: int
    outputs: int | None = None  # of the encoder per latent, where a penalty decides that
    slowdown: str | None = None  # why `tune` could not give it its fastest form

    @classmethod
    def from_spec(cls, spec: ModelSpec, outputs: int | None) -> Self:
        """A new network. `outputs` is given when it is loaded, so that no penalty is imported."""
        raise NotImplementedError

    def tune(self, spec: ModelSpec, *, training: bool) -> None:
        """Switches to the layers that are fastest on its device. Weights keep names and shapes."""

    def objective(self, spec: ModelSpec, batches: Batches, *, in_parts: bool) -> Objective:
        """`in_parts` allows a batch to be taken in parts that stay in a CPU's cache."""
        raise NotImplementedError

    def encode(self, x: Tensor) -> Tensor:
        """The latents of standardised samples; never a random draw."""
        raise NotImplementedError

    def encode_with_gaps(self, x: Tensor, present: Tensor | None) -> Tensor:
        """`x` is zero, which is the training mean, wherever it is not `present`."""
        return self.encode(x)

    def decode(self, z: Tensor) -> Tensor:
        raise NotImplementedError

    def prune(self, alive: Tensor) -> None:
        """Holds the latents that are not alive at zero, if this family can."""


class Cut(Network):
    """The first latents of a nested network, with the others at zero."""

    def __init__(self, whole: Network, latent_dim: int) -> None:
        super().__init__()
        self.whole, self.latent_dim = whole, latent_dim

    def encode(self, x: Tensor) -> Tensor:
        return self.encode_with_gaps(x, None)

    def encode_with_gaps(self, x: Tensor, present: Tensor | None) -> Tensor:
        return self.whole.encode_with_gaps(x, present)[:, : self.latent_dim]

    def decode(self, z: Tensor) -> Tensor:
        return self.whole.decode(pad(z, (0, self.whole.latent_dim - self.latent_dim)))
