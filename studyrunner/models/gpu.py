"""The same layers, evaluated in the ways that are fastest on a GPU.

Parameters keep their names and shapes, so weights pass freely between this form and the plain
one. Their gradients are left in `.grad`, and cannot be had from `torch.autograd.grad`.
"""

# mypy: allow-untyped-calls

import copy
from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from torch import Tensor, nn

from studyrunner.core.architecture import Architecture
from studyrunner.models import streams
from studyrunner.models.cpu_kernels import channels_last
from studyrunner.models.layers import layers

_MATRIX_UNITS = (8, 0)  # the compute capability from which they take float32
_TOLERANCE = 0.03  # relative; gradients are rounded to TF32 in every layer


def _leave_gradients(layer: nn.Module, work: Callable[[], tuple[Tensor, Tensor]]) -> None:
    """Adds to the layer's `.grad`s, while the backward pass goes on through the layers before."""

    def job() -> None:
        for parameter, gradient in zip(layer.parameters(), work(), strict=True):
            parameter.grad = gradient if parameter.grad is None else parameter.grad + gradient

    streams.start(job)


class _Convolution(torch.autograd.Function):
    """An activation, and then a convolution."""

    @staticmethod
    def forward(context: Any, x: Tensor, weight: Tensor, layer: "_FusedLayer") -> Tensor:
        from studyrunner.models.gpu_kernels import convolve

        x, context.layer = channels_last(x), layer
        context.save_for_backward(x, weight)
        size, up, activation = layer.fine_size, layer.transposed, layer.activation
        return convolve(x, weight, size, up=up, activation=activation, bias=layer.bias).detach()

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Any:
        from studyrunner.models.gpu_kernels import convolve, parameter_gradients

        (x, weight), layer, gradient = context.saved_tensors, context.layer, channels_last(gradient)
        size, up, activation = layer.fine_size, layer.transposed, layer.activation
        _leave_gradients(
            layer, lambda: parameter_gradients(x, gradient, up=up, activation=activation)
        )
        if not context.needs_input_grad[0]:
            return None, None, None
        slope_at = x if activation else None
        passed = convolve(
            gradient, weight, size, up=not up, activation=activation, slope_at=slope_at
        )
        return passed, None, None


class _Dense(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor, weight: Tensor, layer: nn.Linear) -> Tensor:
        context.layer = layer
        context.save_for_backward(x, weight)
        return nn.functional.linear(x, weight, layer.bias)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Any:
        x, weight = context.saved_tensors
        _leave_gradients(context.layer, lambda: (gradient.T @ x, gradient.sum(dim=0)))
        return gradient @ weight if context.needs_input_grad[0] else None, None, None


class _FusedLayer(nn.Module):
    """Takes the place of a convolution, and of the activation before it if there is one."""

    def __init__(
        self, plain: nn.Conv2d | nn.ConvTranspose2d, fine_size: tuple[int, ...], activation: str
    ) -> None:
        super().__init__()
        self.weight = nn.Parameter(channels_last(plain.weight.detach()))
        self.bias = plain.bias
        self.transposed, self.fine_size, self.activation = plain.transposed, fine_size, activation

    def forward(self, x: Tensor) -> Any:
        return _Convolution.apply(x, self.weight, self)


class QuickLinear(nn.Linear):
    def forward(self, input: Tensor) -> Any:
        return _Dense.apply(input, self.weight, self)


def fuse(plan: Architecture, encoder: nn.Sequential, decoder: nn.Sequential) -> None:
    """Switch the 2-D convolutions of the built-in layers to the Triton kernels, in place."""
    fine_sizes = [size[1:] for size in plan.sizes[:-1]]
    for stack, sizes in ((encoder, iter(fine_sizes)), (decoder, reversed(fine_sizes))):
        for index, layer in enumerate(list(stack)):
            if isinstance(layer, nn.Conv2d | nn.ConvTranspose2d):
                stack[index] = _FusedLayer(layer, next(sizes), plan.activation if index else "")
                if index:
                    stack[index - 1] = nn.Identity()


def _output_and_gradients(network: nn.Module, x: Tensor) -> list[Tensor]:
    output = network(x)
    output.backward(x)
    gradients = [parameter.grad for parameter in network.parameters() if parameter.grad is not None]
    return [tensor.detach().cpu() for tensor in (output, *gradients)]


@cache
def fusing_problem(plan: Architecture, device: torch.device) -> str | None:
    """Compiles the kernels for these layers, and compares them with PyTorch's on the CPU."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        plain, x = layers(plan, 4, 1), torch.randn(3, *plan.shape)
    encoder, decoder = (copy.deepcopy(stack).to(device) for stack in plain)
    fuse(plan, encoder, decoder)
    try:
        found = _output_and_gradients(nn.Sequential(encoder, decoder), x.to(device))
    except torch.OutOfMemoryError:
        raise
    except Exception as error:  # Triton is missing, or finds no C compiler, or fails in its own way
        return f"Triton does not work here ({str(error).strip().partition(chr(10))[0]})"
    wanted = _output_and_gradients(nn.Sequential(*plain), x)
    if all((a - b).norm() <= _TOLERANCE * b.norm() for a, b in zip(found, wanted, strict=True)):
        return None
    return "Triton's results differ from the CPU's"


def tune(plan: Architecture, encoder: Any, decoder: Any) -> str | None:
    """Switch layers that are on a card to their fast forms. Says why, if some stay slow."""
    for layer in (*encoder, *decoder):
        if isinstance(layer, nn.Linear):
            layer.__class__ = QuickLinear
    device = next(encoder.parameters()).device
    has_matrix_units = torch.cuda.get_device_capability(device) >= _MATRIX_UNITS
    if len(plan.shape) != 3 or not plan.channels or not has_matrix_units:
        return None
    if problem := fusing_problem(plan, device):
        return f"its convolutions are cuDNN's slower ones, as {problem}"
    fuse(plan, encoder, decoder)
    return None
