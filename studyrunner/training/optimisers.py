"""Optimisers whose whole state is tensors, so that a step can be captured and checkpointed."""

from math import prod

import torch
from torch import Tensor, nn
from torch.optim.adam import adam
from torch.optim.adamax import adamax

from studyrunner.models.kernels import product


class Adam:
    """PyTorch's fused Adam, without the optimiser class, whose first use imports the compiler."""

    def __init__(self, network: nn.Module) -> None:
        self.parameters: list[Tensor] = [p for p in network.parameters() if p.requires_grad]
        self.first = [torch.zeros_like(p) for p in self.parameters]
        self.second = [torch.zeros_like(p) for p in self.parameters]
        self.steps = [p.new_zeros(()) for p in self.parameters]

    def state(self) -> list[Tensor]:
        return [*self.first, *self.second, *self.steps]

    def gradients(self) -> list[Tensor]:
        """Takes them from the parameters, leaving none."""
        found = [torch.zeros_like(p) if p.grad is None else p.grad for p in self.parameters]
        for parameter in self.parameters:
            parameter.grad = None
        return found

    @torch.no_grad()
    def step(self, rate: Tensor) -> None:
        adam(
            self.parameters, self.gradients(), self.first, self.second, [], self.steps,
            fused=True, capturable=rate.is_cuda, amsgrad=False, beta1=0.9, beta2=0.999,
            lr=rate, weight_decay=0.0, eps=1e-8, maximize=False,
        )  # fmt: skip

    def maintain(self, steps: int) -> None:
        """Occasional work between steps, which may synchronise with the device."""


class Adamax(Adam):
    @torch.no_grad()
    def step(self, rate: Tensor) -> None:
        adamax(
            self.parameters, self.gradients(), self.first, self.second, self.steps,
            foreach=True, capturable=rate.is_cuda, eps=1e-8, beta1=0.9, beta2=0.999,
            lr=rate, weight_decay=0.0,  # type: ignore[arg-type]
        )  # fmt: skip


class _Basis:
    """The eigenvectors of one weight's gradient covariance, on each side that is small enough."""

    def __init__(self, weight: Tensor, largest: int) -> None:
        self.sizes = (len(weight), prod(weight.shape[1:]))
        self.sides = [i for i, n in enumerate(self.sizes) if weight.ndim > 1 and 1 < n <= largest]
        self.vectors = [torch.eye(self.sizes[side]).to(weight) for side in self.sides]
        self.covariances = [torch.zeros_like(vectors) for vectors in self.vectors]

    def rotate(self, matrix: Tensor, *, back: bool = False) -> Tensor:
        for side, vectors in zip(self.sides, self.vectors, strict=True):
            vectors = vectors.T if back else vectors
            matrix = product(matrix, vectors) if side else product(vectors.T, matrix)
        return matrix

    def observe(self, gradient: Tensor, decay: float) -> None:
        for side, covariance in zip(self.sides, self.covariances, strict=True):
            rows = gradient.T if side else gradient
            covariance.lerp_(product(rows, rows.T), 1 - decay)

    def refresh(self, second: Tensor, exact: bool) -> None:
        """One step of subspace iteration; Adam's second moments follow their vectors."""
        for side, vectors, covariance in zip(
            self.sides, self.vectors, self.covariances, strict=True
        ):
            size = covariance.diagonal().max()
            if not 0 < size < torch.inf:
                continue
            scaled = covariance / size + 1e-7 * torch.eye(len(vectors), device=size.device)
            if exact:
                vectors.copy_(torch.linalg.eigh(scaled.double())[1].flip(1))
                continue
            image = product(scaled, vectors)
            order = (vectors * image).sum(dim=0).argsort(descending=True, stable=True)
            second.copy_(second.index_select(side, order))
            vectors.copy_(torch.linalg.qr(image[:, order])[0])


class Soap(Adam):
    """Adam in the eigenbasis of Shampoo's preconditioner (Vyas et al., arXiv:2409.11321)."""

    BETAS = (0.8, 0.95)
    LARGEST = 300  # side of a weight, beyond which it is not rotated
    EVERY = 10  # steps between refreshes of the bases
    WIDE = 1024  # inputs, beyond which a layer's steps shrink so that its outputs move no further

    def __init__(self, network: nn.Module) -> None:
        super().__init__(network)
        self.bases = [_Basis(p, self.LARGEST) for p in self.parameters]
        self.first = [
            p.new_zeros(b.sizes) for p, b in zip(self.parameters, self.bases, strict=True)
        ]
        self.second = [torch.zeros_like(moment) for moment in self.first]

    def state(self) -> list[Tensor]:
        return super().state() + [t for b in self.bases for t in (*b.vectors, *b.covariances)]

    @torch.no_grad()
    def step(self, rate: Tensor) -> None:
        gradients = [g.reshape(m.shape) for g, m in zip(self.gradients(), self.first, strict=True)]
        rotated = [b.rotate(g).contiguous() for b, g in zip(self.bases, gradients, strict=True)]
        moves = [torch.zeros_like(moment) for moment in self.first]
        adam(
            moves, rotated, self.first, self.second, [], self.steps,
            fused=True, capturable=rate.is_cuda, amsgrad=False, beta1=self.BETAS[0],
            beta2=self.BETAS[1], lr=rate, weight_decay=0.0, eps=1e-8, maximize=False,
        )  # fmt: skip
        for parameter, basis, gradient, move in zip(
            self.parameters, self.bases, gradients, moves, strict=True
        ):
            damping = min(1, self.WIDE / basis.sizes[1])
            parameter.add_(basis.rotate(move, back=True).view(parameter.shape), alpha=damping)
            basis.observe(gradient, self.BETAS[1])

    @torch.no_grad()
    def maintain(self, steps: int) -> None:
        if steps != 1 and steps % self.EVERY:
            return
        for basis, first, second, count in zip(
            self.bases, self.first, self.second, self.steps, strict=True
        ):
            momentum = basis.rotate(first, back=True)
            basis.refresh(second, exact=steps == 1)
            first.copy_(basis.rotate(momentum))
            if steps == 1:  # the moments so far belong to no basis
                for tensor in (first, second, count):
                    tensor.zero_()


class WideSoap(Soap):
    """For whole series, where a step is dear enough to pay for larger bases."""

    LARGEST = 600


OPTIMISERS = {"adam": Adam, "adamax": Adamax, "soap": Soap, "wide_soap": WideSoap}
