"""A model is a network plus a penalty on its latents (Schwarz et al., equations 1 to 3)."""

import torch
from torch import Tensor


class Penalty:
    """The plain autoencoder, and the base of the others. Subclass it to add a model."""

    outputs = 1
    """Encoder outputs per latent variable. The first m are the latents."""
    samples = False
    """Whether `sample` needs noise."""

    def __call__(self, code: Tensor) -> Tensor:
        """The penalty on a whole batch of encoder outputs, (b, outputs × m)."""
        return code.new_zeros(())

    def sample(self, code: Tensor, noise: Tensor) -> Tensor:
        """What the decoder sees in training; `noise` is standard normal, (b, m)."""
        return code


class Orthogonal(Penalty):
    """‖ZᵀZ − I‖² / m², not divided by the batch size."""

    def __call__(self, code: Tensor) -> Tensor:
        identity = torch.eye(code.shape[1], dtype=code.dtype, device=code.device)
        return (code.T @ code - identity).square().mean()


class Uncorrelated(Penalty):
    """‖R − I‖² / m². A latent that does not vary correlates with nothing."""

    def __call__(self, code: Tensor) -> Tensor:
        centred = code - code.mean(dim=0)
        unit = centred * torch.rsqrt(centred.square().sum(dim=0) + 1e-12)
        return 2 * (unit.T @ unit).triu(1).square().mean()


class Variational(Penalty):
    """KL to the standard normal: summed over latents, averaged over the batch."""

    outputs = 2
    samples = True

    @staticmethod
    def divergence(code: Tensor) -> Tensor:
        mean, log_variance = code.chunk(2, dim=1)
        return 0.5 * (log_variance.expm1() - log_variance + mean.square())

    def __call__(self, code: Tensor) -> Tensor:
        return self.divergence(code).sum(dim=1).mean()

    def sample(self, code: Tensor, noise: Tensor) -> Tensor:
        mean, log_variance = code.chunk(2, dim=1)
        return mean + (0.5 * log_variance).exp() * noise


PENALTIES = {"ae": Penalty, "oae": Orthogonal, "uae": Uncorrelated, "beta_vae": Variational}
