"""Triton kernels for the 3×3 convolutions of stride 2, between a fine grid and a coarse one.

cuDNN is built for hundreds of channels, and these layers have 1 to 64. Here each convolution is a
matrix product with one row per coarse pixel, and applies the activation, the bias and their
derivatives on the way. No sum depends on the order in which threads end, so results repeat.
A layer's output is as exact as float32, by three products on the matrix units. Gradients take one,
whose TF32 rounding is PyTorch's default too, and far below the noise of a batch.

All tensors are channels-last. A weight is (coarse channel, fine channel, 3, 3) in both directions.
"""

# mypy: disable-error-code="import-untyped, import-not-found, untyped-decorator"

from collections.abc import Sequence

import triton
import triton.language as tl
from torch import Tensor

_ROWS, _COLUMNS = tl.constexpr(512), tl.constexpr(8)  # that are added up at a time


@triton.jit
def _activated(x: tl.tensor, activation: tl.constexpr) -> tl.tensor:
    if activation == "leaky_relu":
        x = tl.where(x > 0, x, 0.01 * x)
    elif activation == "relu":
        x = tl.where(x < 0, 0.0, x)
    elif activation == "elu":
        x = tl.where(x > 0, x, tl.exp(x) - 1)
    elif activation == "silu":
        x = x / (1 + tl.exp(-x))
    return x


@triton.jit
def _slope(x: tl.tensor, activation: tl.constexpr) -> tl.tensor:
    if activation == "leaky_relu":
        slope = tl.where(x > 0, 1.0, 0.01)
    elif activation == "relu":
        slope = tl.where(x > 0, 1.0, 0.0)
    elif activation == "elu":
        slope = tl.where(x > 0, 1.0, tl.exp(x))
    else:
        sigmoid = 1 / (1 + tl.exp(-x))
        slope = sigmoid * (1 + x * (1 - sigmoid))
    return slope


@triton.jit
def _windows(
    grid: tl.tensor,
    pixel: tl.tensor,
    entry: tl.tensor,
    pixels: tl.tensor,
    height: tl.constexpr,
    width: tl.constexpr,
    channels: tl.constexpr,
    fine: tl.constexpr,
    side: tl.constexpr,
) -> tuple[tl.tensor, tl.tensor]:
    """Addresses, as (coarse pixel, entry), of a square window at each pixel; and which exist.

    The window lies in the fine or the coarse grid, and its entries count through (row, column,
    channel). One of side 3 is centred on the pixel, and a smaller one starts there.
    """
    coarse_height: tl.constexpr = (height + 1) // 2
    coarse_width: tl.constexpr = (width + 1) // 2
    rows: tl.constexpr = height if fine else coarse_height
    columns: tl.constexpr = width if fine else coarse_width
    stride: tl.constexpr = 2 if fine else 1
    sample = pixel // (coarse_height * coarse_width)
    top = pixel // coarse_width % coarse_height * stride - side // 3
    left = pixel % coarse_width * stride - side // 3
    down, across = entry // (side * channels), entry // channels % side
    corner = ((sample.to(tl.int64) * rows + top) * columns + left) * channels
    within = (down * columns + across) * channels + entry % channels
    # Each way of lying outside has a bit, so that one test per value is left: a window that
    # juts out on some side, and an entry on that side; or a pixel or an entry past the last.
    juts = (top < 0) * 1 + (left < 0) * 2 + (top + side > rows) * 4 + (left + side > columns) * 8
    lies = (down == 0) * 1 + (across == 0) * 2 + (down == side - 1) * 4 + (across == side - 1) * 8
    juts += (pixel >= pixels) * 16 + 32
    lies += 16 + (down >= side) * 32
    return (grid + corner)[:, None] + within[None, :], (juts[:, None] & lies[None, :]) == 0


@triton.jit
def _weights(
    weight: tl.tensor,
    given: tl.tensor,
    made: tl.tensor,
    fine: tl.constexpr,
    coarse: tl.constexpr,
    up: tl.constexpr,
) -> tl.tensor:
    """The weights from entries of the input's window to entries of the output's."""
    if up:  # from 2×2 coarse pixels to 2×2 fine ones; 7 of these 16 pairs have no tap
        source, target = (given // coarse)[:, None], (made // fine)[None, :]
        row = target // 2 + 1 - 2 * (source // 2)
        column = target % 2 + 1 - 2 * (source % 2)
        address = ((given % coarse)[:, None] * 9 + row * 3 + column) * fine + (made % fine)[None, :]
        exists = (row >= 0) & (column >= 0) & (source < 4) & (target < 4)
    else:
        address = made[None, :] * (9 * fine) + given[:, None]
        exists = (made < coarse)[None, :] & (given < 9 * fine)[:, None]
    return tl.load(weight + address, exists, 0.0)


@triton.jit(do_not_specialize=["pixels"])
def _convolve(
    x: tl.tensor,
    weight: tl.tensor,
    bias: tl.tensor,
    slope_at: tl.tensor,
    out: tl.tensor,
    pixels: tl.tensor,
    height: tl.constexpr,
    width: tl.constexpr,
    fine: tl.constexpr,
    coarse: tl.constexpr,
    up: tl.constexpr,
    activation: tl.constexpr,
    pixel_block: tl.constexpr,
    given_block: tl.constexpr,
    made_block: tl.constexpr,
) -> None:
    given_channels: tl.constexpr = coarse if up else fine
    made_channels: tl.constexpr = fine if up else coarse
    given_side: tl.constexpr = 2 if up else 3
    made_side: tl.constexpr = 2 if up else 1
    pixel = tl.program_id(0) * pixel_block + tl.arange(0, pixel_block)
    made = tl.program_id(1) * made_block + tl.arange(0, made_block)
    total = tl.full((pixel_block, made_block), 0, tl.float32)
    for start in range(0, given_side * given_side * given_channels, given_block):
        given = start + tl.arange(0, given_block)
        address, exists = _windows(
            x, pixel, given, pixels, height, width, given_channels, not up, given_side
        )
        values = tl.load(address, exists, 0.0)
        if bias is not None:
            values = _activated(values, activation)
        taps = _weights(weight, given, made, fine, coarse, up)
        total = tl.dot(values, taps, total, input_precision="tf32" if bias is None else "tf32x3")
    place, inside = _windows(out, pixel, made, pixels, height, width, made_channels, up, made_side)
    if bias is not None:
        total += tl.load(bias + made % made_channels)[None, :]
    if slope_at is not None:
        at, _ = _windows(slope_at, pixel, made, pixels, height, width, made_channels, up, made_side)
        total *= _slope(tl.load(at, inside, 0.0), activation)
    tl.store(place, total, inside)


@triton.jit(do_not_specialize=["pixels"])
def _weight_sums(
    fine_grid: tl.tensor,
    coarse_grid: tl.tensor,
    weight_sums: tl.tensor,
    bias_sums: tl.tensor,
    pixels: tl.tensor,
    height: tl.constexpr,
    width: tl.constexpr,
    fine: tl.constexpr,
    coarse: tl.constexpr,
    up: tl.constexpr,
    activation: tl.constexpr,
    pixel_block: tl.constexpr,
    entry_block: tl.constexpr,
    channel_block: tl.constexpr,
    blocks: tl.constexpr,
) -> None:
    """Each program sums over its own stretch of pixels, and writes a row of the sums."""
    stretch = tl.program_id(0)
    entry = tl.program_id(1) * entry_block + tl.arange(0, entry_block)
    channel = tl.program_id(2) * channel_block + tl.arange(0, channel_block)
    total = tl.full((entry_block, channel_block), 0, tl.float32)
    gradients = tl.full((pixel_block, entry_block if up else channel_block), 0, tl.float32)
    for block in range(blocks):
        pixel = (stretch * blocks + block) * pixel_block + tl.arange(0, pixel_block)
        address, exists = _windows(fine_grid, pixel, entry, pixels, height, width, fine, True, 3)
        windows = tl.load(address, exists, 0.0)
        place, inside = _windows(
            coarse_grid, pixel, channel, pixels, height, width, coarse, False, 1
        )
        centres = tl.load(place, inside, 0.0)
        if up:
            gradients += windows
            centres = _activated(centres, activation)
        else:
            gradients += centres
            windows = _activated(windows, activation)
        total = tl.dot(tl.trans(windows), centres, total, input_precision="tf32")
    tl.store(
        weight_sums + (stretch * coarse + channel[None, :]) * (9 * fine) + entry[:, None],
        total,
        (entry < 9 * fine)[:, None] & (channel < coarse)[None, :],
    )
    if up:  # the lower right 2×2 of the windows hold each fine pixel once
        row, column = entry // (3 * fine) - 1, entry // fine % 3 - 1
        slot = (stretch * 4 + row * 2 + column) * fine + entry % fine
        wanted = (row >= 0) & (row < 2) & (column >= 0) & (tl.program_id(2) == 0)
    else:
        slot = stretch * coarse + channel
        wanted = (channel < coarse) & (tl.program_id(1) == 0)
    tl.store(bias_sums + slot, tl.sum(gradients, axis=0), wanted)


@triton.jit
def _add_rows(
    sums: tl.tensor, total: tl.tensor, rows: tl.tensor, columns: tl.constexpr, block: tl.tensor
) -> None:
    column = block * _COLUMNS + tl.arange(0, _COLUMNS)
    added = tl.full((_ROWS, _COLUMNS), 0, tl.float32)
    for start in range(0, rows, _ROWS):
        row = start + tl.arange(0, _ROWS)[:, None]
        added += tl.load(sums + row * columns + column, (row < rows) & (column < columns), 0.0)
    tl.store(total + column, tl.sum(added, axis=0), column < columns)


@triton.jit(do_not_specialize=["weight_rows", "bias_rows"])
def _add_up(
    weight_sums: tl.tensor,
    weight: tl.tensor,
    weight_rows: tl.tensor,
    weight_size: tl.constexpr,
    bias_sums: tl.tensor,
    bias: tl.tensor,
    bias_rows: tl.tensor,
    bias_size: tl.constexpr,
) -> None:
    """Both gradients from their rows of sums, in one launch."""
    block, bias_blocks = tl.program_id(0), (bias_size + _COLUMNS - 1) // _COLUMNS
    if block < bias_blocks:
        _add_rows(bias_sums, bias, bias_rows, bias_size, block)
    else:
        _add_rows(weight_sums, weight, weight_rows, weight_size, block - bias_blocks)


def _block(size: int, least: int, most: int) -> int:
    return int(min(max(triton.next_power_of_2(size), least), most))


def _convolve_blocks(given: int, made: int) -> dict[str, int]:
    """For windows of that many entries. These sizes and the next were chosen on an H100."""
    long_rows = given >= 144 and given > 2 * made
    return {
        "pixel_block": 64,
        "given_block": 32 if long_rows else 16,
        "made_block": _block(made, 8, 64),
        "num_warps": 4 if long_rows else 2,
        "num_stages": 3 if long_rows or made > 32 else 1,
    }


def _sums_blocks(entries: int, channels: int) -> dict[str, int]:
    thin = entries <= 32
    return {
        "pixel_block": 32 if thin else 64,
        "entry_block": _block(entries, 16, 64 if 16 < channels <= 32 else 128),
        "channel_block": _block(channels, 8, 64),
        "blocks": 16 if thin else 4,
        "num_warps": 1 if thin else 4,
        "num_stages": 3 if entries <= 16 else 1,
    }


def convolve(
    x: Tensor,
    weight: Tensor,
    fine_size: Sequence[int],
    *,
    up: bool,
    activation: str,
    bias: Tensor | None = None,
    slope_at: Tensor | None = None,
) -> Tensor:
    """A convolution down to the coarse grid, or its transpose up to the fine one.

    With `bias` it is a layer: convolution(activation(x)) + bias. Without, it passes a gradient
    back: convolution(x), times the activation's slope at `slope_at` where that is given.
    """
    coarse, fine = weight.shape[:2]
    height, width = fine_size
    coarse_size = (height + 1) // 2, (width + 1) // 2
    shape = (*fine_size, fine) if up else (*coarse_size, coarse)
    out = x.new_empty((len(x), *shape))
    pixels = len(x) * coarse_size[0] * coarse_size[1]
    given, made = (4 * coarse, 4 * fine) if up else (9 * fine, coarse)
    blocks = _convolve_blocks(given, made)
    grid = triton.cdiv(pixels, blocks["pixel_block"]), triton.cdiv(made, blocks["made_block"])
    _convolve[grid](
        x,
        weight,
        bias,
        slope_at,
        out,
        pixels,
        height,
        width,
        fine,
        coarse,
        up,
        activation,
        **blocks,
    )
    return out.permute(0, 3, 1, 2)


def parameter_gradients(
    x: Tensor, gradient: Tensor, *, up: bool, activation: str
) -> tuple[Tensor, Tensor]:
    """Those of a layer's weight and bias, from its input and the gradient in its output."""
    fine_grid, coarse_grid = (gradient, x) if up else (x, gradient)
    fine, height, width = fine_grid.shape[1:]
    coarse = coarse_grid.shape[1]
    pixels = coarse_grid.numel() // coarse
    blocks = _sums_blocks(9 * fine, coarse)
    stretches = triton.cdiv(pixels, blocks["pixel_block"] * blocks["blocks"])
    weight_sums = x.new_empty((stretches, coarse, 3, 3, fine))
    bias_sums = x.new_empty((4 * stretches, fine) if up else (stretches, coarse))
    grid = (
        stretches,
        triton.cdiv(9 * fine, blocks["entry_block"]),
        triton.cdiv(coarse, blocks["channel_block"]),
    )
    sizes = pixels, height, width, fine, coarse
    _weight_sums[grid](
        fine_grid, coarse_grid, weight_sums, bias_sums, *sizes, up, activation, **blocks
    )
    weight, bias = x.new_empty(weight_sums.shape[1:]), x.new_empty(bias_sums.shape[1:])
    programs = sum(triton.cdiv(total.numel(), _COLUMNS.value) for total in (weight, bias))
    _add_up[(programs,)](
        weight_sums, weight, stretches, weight.numel(), bias_sums, bias, len(bias_sums), len(bias)
    )
    return weight.permute(0, 3, 1, 2), bias
