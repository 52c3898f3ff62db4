"""A model is a network plus a penalty on its latents (Schwarz et al., equations 1 to 3).

The search asks these classes what they need, so they do not import PyTorch.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from torch import Tensor


class Penalty:
    """The plain autoencoder, and the base of the others. Subclass it to add a model."""

    outputs = 1
    """Encoder outputs per latent variable. The first m are the latents."""
    samples = False
    """Whether `sample` needs noise."""
    batch_margin: int | None = None
    """If it is set, a batch must hold the latent dimension plus this many snapshots."""
    further_start = 0.0
    """Where a modal network's outputs start, beyond the first m."""

    def __call__(self, code: Tensor) -> Tensor:
        """The penalty on a whole batch of encoder outputs, (b, outputs × m)."""
        return code.new_zeros(())

    def sample(self, code: Tensor, noise: Tensor) -> Tensor:
        """What the decoder sees in training; `noise` is standard normal, (b, m)."""
        return code

    def statistics(self, code: Tensor, deviation: Tensor) -> dict[str, Tensor]:
        """If it samples: a value per latent for the report, from a whole split's outputs."""
        return {}


class Orthogonal(Penalty):
    """‖ZᵀZ − I‖² / m², not divided by the batch size."""

    batch_margin = 0

    def __call__(self, code: Tensor) -> Tensor:
        identity = code.new_ones(code.shape[1]).diag()
        return (code.T @ code - identity).square().mean()


class Uncorrelated(Penalty):
    """‖R − I‖² / m². A latent that does not vary correlates with nothing."""

    batch_margin = 1

    def __call__(self, code: Tensor) -> Tensor:
        centred = code - code.mean(dim=0)
        unit = centred * (centred.square().sum(dim=0) + 1e-12).rsqrt()
        return 2 * (unit.T @ unit).triu(1).square().mean()


class Variational(Penalty):
    """KL to the standard normal: summed over latents, averaged over the batch."""

    outputs = 2
    samples = True
    further_start = -6.0  # little noise, so that it starts as POD

    @staticmethod
    def divergence(code: Tensor) -> Tensor:
        mean, log_variance = code.chunk(2, dim=1)
        return 0.5 * (log_variance.expm1() - log_variance + mean.square())

    def __call__(self, code: Tensor) -> Tensor:
        return self.divergence(code).sum(dim=1).mean()

    def sample(self, code: Tensor, noise: Tensor) -> Tensor:
        mean, log_variance = code.chunk(2, dim=1)
        return mean + (0.5 * log_variance).exp() * noise

    def statistics(self, code: Tensor, deviation: Tensor) -> dict[str, Tensor]:
        _, log_variance = code.chunk(2, dim=1)
        variance = deviation.square() + log_variance.exp().mean(dim=0)
        return {"kl": self.divergence(code).mean(dim=0), "sampled_deviation": variance.sqrt()}
