"""The same layers, evaluated in the ways that are fastest on a CPU.

oneDNN is slow at spreading values onto a finer grid with few channels, which is what a transposed
convolution does going forward and a strided one going backward. `_spread` does that by an ordinary
convolution that computes a whole block of output pixels as channels. Parameters keep their names
and shapes, so weights pass freely between this form and the plain one.
"""

from functools import cache
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

_THIN = 8  # channels
_LAST = torch.channels_last


@cache
def _taps(width: int) -> tuple[Tensor, Tensor]:
    """For each output pixel of a block and each input pixel it sees, the 3×3 tap, or 3 for none."""

    def along(inputs: int) -> Tensor:
        tap = torch.arange(2 * inputs)[:, None] - 2 * torch.arange(inputs + 1) + 1
        return torch.where((tap >= 0) & (tap < 3), tap, 3)

    return along(1)[:, None, :, None], along(width)[None, :, None, :]


def _spread(x: Tensor, weight: Tensor, bias: Tensor | None, size: tuple[int, ...]) -> Tensor:
    """conv_transpose2d with stride 2 and padding 1, cropped to `size`."""
    channels = weight.shape[1]
    width = max(1, 4 // channels)  # input pixels per block, to fill 16 channels
    rows, columns = _taps(width)
    kernel = functional.pad(weight, (0, 1, 0, 1))[:, :, rows, columns]
    kernel = kernel.permute(2, 3, 1, 0, 4, 5).flatten(0, 2).contiguous(memory_format=_LAST)
    if bias is not None:
        bias = bias.repeat(4 * width)
    blocks = functional.conv2d(x, kernel, bias, (1, width), (1, width))
    blocks = blocks.permute(0, 2, 3, 1).contiguous()
    wide = blocks.view(torch.complex128)  # copies four floats at a time
    pixels = wide[:, 1:, 1:].unflatten(3, (2, -1)).transpose(2, 3).contiguous().view(x.dtype)
    pixels = pixels.view(len(x), 2 * x.shape[2], -1, channels)[:, : size[0], : size[1]]
    return pixels.contiguous().permute(0, 3, 1, 2)


def _weight_gradient(fine: Tensor, coarse: Tensor, weight: Tensor) -> Tensor:
    gradient: Tensor = torch.ops.aten.convolution_backward(
        coarse, fine, weight, None, (2, 2), (1, 1), (1, 1), False, (0, 0), 1, (False, True, False)
    )[1]
    return gradient


def _bias_gradient(gradient: Tensor) -> Tensor:
    rows = gradient.permute(0, 2, 3, 1).flatten(0, 1).flatten(1)
    return rows.sum(dim=0).view(-1, gradient.shape[1]).sum(dim=0)


def _channels_last(x: Tensor) -> Tensor:
    """Also for one channel, where PyTorch would call either layout contiguous."""
    return (
        x.permute(0, 2, 3, 1)
        .contiguous()
        .flatten()
        .view(len(x), *x.shape[2:], -1)
        .permute(0, 3, 1, 2)
    )


class _Down(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        x = _channels_last(x)
        context.save_for_backward(x, weight)
        return functional.conv2d(x, weight, bias, 2, 1)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor, Tensor]:
        x, weight = context.saved_tensors
        gradient = _channels_last(gradient)
        passed = (
            _spread(gradient, weight, None, x.shape[2:]) if context.needs_input_grad[0] else None
        )
        return passed, _weight_gradient(x, gradient, weight), _bias_gradient(gradient)


class _Up(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any, x: Tensor, weight: Tensor, bias: Tensor, size: tuple[int, ...]
    ) -> Tensor:
        x = _channels_last(x)
        context.save_for_backward(x, weight)
        return _spread(x, weight, bias, size).detach()

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor, Tensor, None]:
        x, weight = context.saved_tensors
        gradient = _channels_last(gradient)
        passed = functional.conv2d(gradient, weight, None, 2, 1)
        return passed, _weight_gradient(gradient, x, weight), _bias_gradient(gradient), None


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


class ThinConv(nn.Conv2d):
    def forward(self, input: Tensor) -> Any:
        return _Down.apply(input, self.weight, self.bias)


class ThinConvTranspose(nn.ConvTranspose2d):
    def forward(self, input: Tensor, output_size: object = None) -> Any:
        size = [
            2 * n - 1 + more for n, more in zip(input.shape[2:], self.output_padding, strict=True)
        ]
        return _Up.apply(input, self.weight, self.bias, size)


class QuickElu(nn.ELU):
    def forward(self, input: Tensor) -> Any:
        return _Elu.apply(input)


class ToChannelsLast(nn.Unflatten):
    def forward(self, input: Tensor) -> Tensor:
        grid = super().forward(input)
        return grid.clone(memory_format={4: _LAST, 5: torch.channels_last_3d}.get(grid.ndim))


def tune(*stacks: nn.Module) -> None:
    """Switch the layers that `network.layers` made to their fast forms, in place."""
    for layer in (layer for stack in stacks for layer in stack.children()):
        if isinstance(layer, nn.Conv2d | nn.ConvTranspose2d):
            layer.to(memory_format=_LAST)  # type: ignore[call-overload]
            thin = layer.weight.shape[1]
            if thin <= _THIN and thin * max(1, 4 // thin) % 2 == 0:
                layer.__class__ = ThinConv if isinstance(layer, nn.Conv2d) else ThinConvTranspose
        elif isinstance(layer, nn.Conv3d | nn.ConvTranspose3d):
            layer.to(memory_format=torch.channels_last_3d)  # type: ignore[call-overload]
        elif isinstance(layer, nn.Unflatten):
            layer.__class__ = ToChannelsLast
        elif isinstance(layer, nn.ELU):
            layer.__class__ = QuickElu
        elif isinstance(layer, nn.LeakyReLU | nn.ReLU):
            layer.inplace = True
