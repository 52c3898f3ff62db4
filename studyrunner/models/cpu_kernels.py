"""The products and stride-2 convolutions of a step, in the forms that oneDNN is fastest at.

It is slow where a grid has few channels, so those convolutions are rewritten as ones on blocks of
pixels, with a larger kernel that is partly zero. Convolutions take channels-last tensors.
"""

from collections.abc import Sequence
from functools import cache
from typing import Any, cast

import torch
from torch import Tensor
from torch.nn import functional

_AVX512 = torch.backends.cpu.get_cpu_capability() == "AVX512"
ONEDNN_PRODUCT = _AVX512 and hasattr(torch.ops.mkldnn, "_linear_pointwise")
_THIN = (1, 2, 3, 4, 6, 8)  # channels; a row of a block must hold a multiple of four floats


def times_transposed(a: Tensor, b: Tensor, bias: Tensor | None = None) -> Any:
    """By oneDNN, which uses AVX-512 on every maker's CPU; MKL does so on Intel's only."""
    return torch.ops.mkldnn._linear_pointwise(a, b, bias, "none", [], "")


def product(a: Tensor, b: Tensor) -> Tensor:
    """a @ b, outside autograd, by whichever library is faster at it."""
    large = ONEDNN_PRODUCT and a.is_cpu and a.numel() * b.shape[1] > 2_000_000
    return cast(Tensor, times_transposed(a, b.T)) if large else a @ b


@cache
def _block_taps(shape: torch.Size, block: int) -> Tensor:
    """Where each entry of the block kernel lies in the 3×3 one, counted from 1; 0 for nowhere."""
    places = torch.arange(1, shape.numel() + 1).view(shape)
    tap = torch.arange(2 * block)[:, None] - 2 * torch.arange(block + 1) + 1  # (output, input)
    tap = torch.where((tap >= 0) & (tap < 3), tap, 3)
    taps = functional.pad(places, (0, 1, 0, 1))[:, :, tap[:, None, :, None], tap[None, :, None, :]]
    return taps.permute(2, 3, 1, 4, 5, 0).flatten(0, 2).contiguous()


def spread(x: Tensor, weight: Tensor, bias: Tensor | None, size: Sequence[int]) -> Tensor:
    """conv_transpose2d with stride 2 and padding 1, cropped to `size`."""
    channels = weight.shape[1]
    if channels not in _THIN:
        extra = [wanted + 1 - 2 * n for wanted, n in zip(size, x.shape[2:], strict=True)]
        return functional.conv_transpose2d(x, weight, bias, 2, 1, extra)
    block = 2 if channels < 4 else 1  # input pixels along each side, for at least 16 channels
    kernel = _kernel(weight, _block_taps(weight.shape, block))
    bias = None if bias is None else torch.cat([bias] * (4 * block**2))
    blocks = functional.conv2d(x, kernel, bias, block, block)
    wide = blocks.permute(0, 2, 3, 1).contiguous().view(torch.complex128)  # four floats at a time
    pixels = wide[:, 1:, 1:].unflatten(3, (2 * block, -1)).transpose(2, 3).contiguous()
    pixels = pixels.view(x.dtype).flatten(1, 2).flatten(2).unflatten(2, (-1, channels))
    cropped: Tensor = pixels[:, : size[0], : size[1]].contiguous()
    return cropped.permute(0, 3, 1, 2)


@cache
def _pair_taps(shape: torch.Size) -> tuple[Tensor, Tensor]:
    """Like `_block_taps`, for pairs of pixels; and the two places that each 3×3 entry has there."""
    places = functional.pad(torch.arange(1, shape.numel() + 1).view(shape), (0, 1))
    pair = torch.arange(2)
    tap = 2 * torch.arange(3)[:, None] + pair - 1 - 2 * pair[:, None, None]  # (output, tap, input)
    taps = places[..., torch.where((tap >= 0) & (tap < 3), tap, 3)].permute(3, 0, 2, 4, 5, 1)
    twice = taps.flatten().argsort(stable=True)[-2 * shape.numel() :].view(*shape, 2)
    return taps.flatten(4).flatten(0, 1).contiguous(), twice


def _kernel(weight: Tensor, taps: Tensor) -> Tensor:
    return functional.pad(weight.flatten(), (1, 0)).take(taps).permute(0, 3, 1, 2)


def _regrouped(x: Tensor, channels: int) -> Tensor:
    """The same rows of a channels-last tensor, cut into pixels of that many channels."""
    return x.permute(0, 2, 3, 1).reshape(len(x), x.shape[2], -1, channels).permute(0, 3, 1, 2)


def _in_pairs(fine: Tensor) -> bool:
    """With one or two channels, oneDNN is twice as fast on pairs of pixels, at twice the work."""
    return fine.shape[1] <= 2 and fine.shape[3] % 4 == 0


def gather(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """conv2d with stride 2 and padding 1."""
    if not _in_pairs(x):
        return functional.conv2d(x, weight, bias, 2, 1)
    kernel = _kernel(weight, _pair_taps(weight.shape)[0])
    bias = None if bias is None else torch.cat([bias] * 2)
    pairs = functional.conv2d(_regrouped(x, 2 * x.shape[1]), kernel, bias, 2, 1)
    return _regrouped(pairs, len(weight)).detach()


def weight_gradient(fine: Tensor, coarse: Tensor, weight: Tensor) -> Any:
    if not _in_pairs(fine):
        return _plain_weight_gradient(fine, coarse, weight)
    taps, twice = _pair_taps(weight.shape)
    fine, coarse = (_regrouped(x, 2 * x.shape[1]) for x in (fine, coarse))
    gradient = _plain_weight_gradient(fine, coarse, _kernel(weight, taps))
    return gradient.permute(0, 2, 3, 1).take(twice).sum(dim=-1)


def _plain_weight_gradient(fine: Tensor, coarse: Tensor, weight: Tensor) -> Any:
    return torch.ops.aten.convolution_backward(
        coarse, fine, weight, None, (2, 2), (1, 1), (1, 1), False, (0, 0), 1, (False, True, False)
    )[1]


def bias_gradient(gradient: Tensor) -> Tensor:
    """Long rows first: several times as fast as oneDNN's sum, or PyTorch's over three axes."""
    rows = gradient.permute(0, 2, 3, 1).flatten(0, 1).flatten(1)
    return rows.sum(dim=0).view(-1, gradient.shape[1]).sum(dim=0)


def channels_last(x: Tensor) -> Tensor:
    """Also for one channel, where PyTorch would call either layout contiguous."""
    pixels = x.permute(0, 2, 3, 1).contiguous()
    return pixels.flatten().view(pixels.shape).permute(0, 3, 1, 2)
