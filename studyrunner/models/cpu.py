"""The same layers, evaluated in the ways that are fastest on a CPU.

Parameters keep their names and shapes, so weights pass freely between this form and the plain
one.
"""

from typing import Any

import torch
from torch import Tensor, nn

from studyrunner.models import cpu_kernels

_LAST = torch.channels_last


class _Down(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        x = cpu_kernels.channels_last(x)
        context.save_for_backward(x, weight)
        return cpu_kernels.gather(x, weight, bias)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Any:
        x, weight = context.saved_tensors
        gradient, wanted = cpu_kernels.channels_last(gradient), context.needs_input_grad[0]
        passed = cpu_kernels.spread(gradient, weight, None, x.shape[2:]) if wanted else None
        return (
            passed,
            cpu_kernels.weight_gradient(x, gradient, weight),
            cpu_kernels.bias_gradient(gradient),
        )


class _Up(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor, weight: Tensor, bias: Tensor, size: list[int]) -> Tensor:
        x = cpu_kernels.channels_last(x)
        context.save_for_backward(x, weight)
        return cpu_kernels.spread(x, weight, bias, size).detach()

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Any:
        x, weight = context.saved_tensors
        gradient = cpu_kernels.channels_last(gradient)
        passed = cpu_kernels.gather(gradient, weight, None)
        return (
            passed,
            cpu_kernels.weight_gradient(gradient, x, weight),
            cpu_kernels.bias_gradient(gradient),
            None,
        )


class _Dense(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor, weight: Tensor, bias: Tensor) -> Any:
        context.save_for_backward(x, weight)
        return cpu_kernels.times_transposed(x, weight, bias)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Any:
        x, weight = context.saved_tensors
        passed = (
            cpu_kernels.times_transposed(gradient, weight.T)
            if context.needs_input_grad[0]
            else None
        )
        return (
            passed,
            cpu_kernels.times_transposed(gradient.T, x.contiguous().T),
            gradient.sum(dim=0),
        )


class _Elu(torch.autograd.Function):
    """In place, and by exp: PyTorch's ELU uses expm1, which takes several times as long."""

    @staticmethod
    def forward(context: Any, x: Tensor) -> Tensor:
        torch.maximum(x, x.clamp(-30, 0).exp_().sub_(1), out=x)
        context.mark_dirty(x)
        context.save_for_backward(x)
        return x

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Any:
        return torch.ops.aten.elu_backward(gradient, 1, 1, 1, True, context.saved_tensors[0])


class QuickConv(nn.Conv2d):
    def forward(self, input: Tensor) -> Any:
        return _Down.apply(input, self.weight, self.bias)


class QuickConvTranspose(nn.ConvTranspose2d):
    def forward(self, input: Tensor, output_size: object = None) -> Any:
        sides = zip(input.shape[2:], self.output_padding, strict=True)
        return _Up.apply(input, self.weight, self.bias, [2 * n - 1 + more for n, more in sides])


class QuickLinear(nn.Linear):
    def forward(self, input: Tensor) -> Any:
        return _Dense.apply(input, self.weight, self.bias)


class QuickElu(nn.ELU):
    def forward(self, input: Tensor) -> Any:
        return _Elu.apply(input)


class ToChannelsLast(nn.Unflatten):
    def forward(self, input: Tensor) -> Tensor:
        grid = super().forward(input)
        return grid.clone(memory_format={4: _LAST, 5: torch.channels_last_3d}.get(grid.ndim))


_QUICK: dict[type, type] = {
    nn.Conv2d: QuickConv,
    nn.ConvTranspose2d: QuickConvTranspose,
    nn.ELU: QuickElu,
    nn.Unflatten: ToChannelsLast,
}


def tune(*stacks: nn.Module, training: bool) -> None:
    """Switch the built-in layers to their fast forms, in place.

    Only training takes oneDNN's matrix product, which is no public part of PyTorch.
    """
    quick = _QUICK | {nn.Linear: QuickLinear} if training and cpu_kernels.ONEDNN_PRODUCT else _QUICK
    for layer in (layer for stack in stacks for layer in stack.children()):
        for weight in layer.parameters():
            layout = {4: _LAST, 5: torch.channels_last_3d}.get(weight.ndim, torch.contiguous_format)
            weight.data = weight.data.contiguous(memory_format=layout)
        if isinstance(layer, nn.LeakyReLU | nn.ReLU):
            layer.inplace = True
        layer.__class__ = quick.get(type(layer), type(layer))
