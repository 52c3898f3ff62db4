"""Optimisers whose whole state is tensors, so that a step can be captured and checkpointed."""

from collections.abc import Callable
from functools import partial
from math import prod
from typing import TypeVar

import torch
from torch import Tensor, nn
from torch.optim.adam import adam

from studyrunner.models.cpu_kernels import product
from studyrunner.models.streams import side_by_side
from studyrunner.training.orthonormal import orthonormalised

T = TypeVar("T")


class Adam:
    """PyTorch's fused Adam, without the optimiser class, whose first use imports the compiler."""

    REFRESH_EVERY: int | None = None  # steps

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

    def after_first_step(self) -> None:
        """Work that needs a first gradient. It alone may wait for the device."""

    def refresh(self) -> None:
        """Work that is due every `REFRESH_EVERY` steps."""


class Adamax(Adam):
    """Adam with the largest recent gradient as its scale (Kingma and Ba, arXiv:1412.6980)."""

    @torch.no_grad()
    def step(self, rate: Tensor) -> None:
        gradients = self.gradients()
        torch._foreach_add_(self.steps, 1)
        torch._foreach_lerp_(self.first, gradients, 0.1)
        sizes = torch._foreach_add(torch._foreach_abs(gradients), 1e-8)
        torch._foreach_mul_(self.second, 0.999)
        torch._foreach_maximum_(self.second, sizes)
        moves = torch._foreach_div(self.first, self.second)
        torch._foreach_mul_(moves, rate / (1 - 0.9 ** self.steps[0]))
        torch._foreach_sub_(self.parameters, moves)


class _Basis:
    """The eigenvectors of one weight's gradient covariance, on each side that is small enough."""

    def __init__(self, weight: Tensor, sides: tuple[int, ...], largest: int) -> None:
        self.sizes = (len(weight), prod(weight.shape[1:]))
        self.sides = [side for side in sides if weight.ndim > 1 and 1 < self.sizes[side] <= largest]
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

    def _scaled_covariances(self) -> list[Tensor]:
        """Of size 1, and positive definite. One that is zero or not finite prefers no direction."""
        scaled = []
        for covariance in self.covariances:
            unit = (covariance / covariance.diagonal().max()).nan_to_num_(0, 0, 0)
            unit.diagonal().add_(1e-7)
            scaled.append(unit)
        return scaled

    def diagonalise(self) -> None:
        for vectors, covariance in zip(self.vectors, self._scaled_covariances(), strict=True):
            vectors.copy_(torch.linalg.eigh(covariance.double())[1].flip(1))

    def iterated(self, second: Tensor) -> list[Tensor]:
        """The vectors after a step of subspace iteration, sorted and yet to be orthonormalised.

        Adam's second moments are sorted along with them.
        """
        images = []
        for side, vectors, covariance in zip(
            self.sides, self.vectors, self._scaled_covariances(), strict=True
        ):
            image = product(covariance, vectors)
            order = (vectors * image).sum(dim=0).argsort(descending=True, stable=True)
            second.copy_(second.index_select(side, order))
            images.append(image[:, order])
        return images


class Soap(Adam):
    """Adam in the eigenbasis of Shampoo's preconditioner (Vyas et al., arXiv:2409.11321)."""

    BETAS = (0.8, 0.95)
    SIDES: tuple[int, ...] = (0, 1)  # of a weight: its outputs, and its inputs
    LARGEST = 300  # side of a weight, beyond which it is not rotated
    REFRESH_EVERY = 10
    WIDE = 1024  # inputs, beyond which a layer's steps shrink so that its outputs move no further

    def __init__(self, network: nn.Module) -> None:
        super().__init__(network)
        self.bases = [_Basis(p, self.SIDES, self.LARGEST) for p in self.parameters]
        self.first = [
            p.new_zeros(b.sizes) for p, b in zip(self.parameters, self.bases, strict=True)
        ]
        self.second = [torch.zeros_like(moment) for moment in self.first]

    def state(self) -> list[Tensor]:
        return super().state() + [t for b in self.bases for t in (*b.vectors, *b.covariances)]

    def _for_each_parameter(self, job: Callable[[int], T]) -> list[T]:
        jobs = [partial(job, index) for index in range(len(self.parameters))]
        return side_by_side(jobs, self.parameters[0].device)

    @torch.no_grad()
    def step(self, rate: Tensor) -> None:
        gradients = self.gradients()

        def rotate(index: int) -> tuple[Tensor, Tensor]:
            basis, gradient = self.bases[index], gradients[index].reshape(self.bases[index].sizes)
            basis.observe(gradient, self.BETAS[1])
            return basis.rotate(gradient).contiguous(), torch.zeros_like(self.first[index])

        def move(index: int) -> None:
            basis, parameter = self.bases[index], self.parameters[index]
            change = basis.rotate(moves[index], back=True).view(parameter.shape)
            parameter.add_(change, alpha=min(1, self.WIDE / basis.sizes[1]))

        rotated, moves = map(list, zip(*self._for_each_parameter(rotate), strict=True))
        adam(
            moves, rotated, self.first, self.second, [], self.steps,
            fused=True, capturable=rate.is_cuda, amsgrad=False, beta1=self.BETAS[0],
            beta2=self.BETAS[1], lr=rate, weight_decay=0.0, eps=1e-8, maximize=False,
        )  # fmt: skip
        self._for_each_parameter(move)

    @torch.no_grad()
    def after_first_step(self) -> None:
        for basis in self.bases:
            basis.diagonalise()
        torch._foreach_zero_([*self.first, *self.second, *self.steps])  # they belong to no basis

    @torch.no_grad()
    def refresh(self) -> None:
        """Moves the bases on, and carries the momentum over into them."""

        def leave_old(index: int) -> list[Tensor]:
            basis, first = self.bases[index], self.first[index]
            first.copy_(basis.rotate(first, back=True))
            return basis.iterated(self.second[index])

        def enter_new(index: int) -> None:
            self.first[index].copy_(self.bases[index].rotate(self.first[index]))

        images = [image for own in self._for_each_parameter(leave_old) for image in own]
        vectors = [vectors for basis in self.bases for vectors in basis.vectors]
        for old, new in zip(vectors, orthonormalised(images), strict=True):
            old.copy_(new)
        self._for_each_parameter(enter_new)


class WideSoap(Soap):
    """For whole series, where a step is dear enough to pay for larger bases."""

    LARGEST = 600


class InputSoap(Soap):
    """For modal networks, whose step is mostly the optimiser's: half the work learns as fast."""

    SIDES = (1,)
    REFRESH_EVERY = 20


OPTIMISERS = {
    "adam": Adam,
    "adamax": Adamax,
    "soap": Soap,
    "wide_soap": WideSoap,
    "input_soap": InputSoap,
}
