"""What training and scoring need of any model family."""

from collections.abc import Iterable
from typing import Self

import numpy as np
from numpy.typing import NDArray
from torch import Tensor, nn

from studyrunner.core.model_spec import ModelSpec
from studyrunner.models.batches import Batches


class Objective:
    """The loss of one network on one data set."""

    indices: Tensor  # of the samples that an epoch takes
    noise_width: int  # standard normal numbers that a step needs per sample
    alive: Tensor  # per latent: 1, or 0 once it is pruned
    helpers: tuple[object, ...] = ()  # the objects that a step calls, besides the network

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

    def decode(self, z: Tensor) -> Tensor:
        raise NotImplementedError

    def prune(self, alive: Tensor) -> None:
        """Holds the latents that are not alive at zero, if this family can."""
