"""Batch norm and SiLU as one layer, for training on a CPU.

Apart, they take two fifths of a small YOLOX's step, as each reads and writes every activation several times.
"""

import math
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from fishtrack.kernels.jit import entry, loop

Table = NDArray[np.float32]

_LEAST_ROW = 128  # values; a row joins several pixels, since few channels would not fill the vector registers
_PARTS = 16  # each has its own sums, so that float32 is enough for them and threads share nothing
_ONE = np.float32(1)
# 2 ** x from -0.5 to 0.5, to within 3e-6 of its value
_C0, _C1, _C2, _C3, _C4 = np.array([0.99999926, 0.69312181, 0.24024745, 0.05591786, 0.00957010], np.float32)
_TO_BASE_2, _LARGEST_POWER = np.float32(-1 / math.log(2)), np.float32(60)


def norm_silu(x: Tensor, norm: nn.BatchNorm2d) -> Tensor:
    """`silu(norm(x))` in training, for float32 (B, C, H, W). It updates the running statistics too."""
    return _NormSilu.apply(x, norm.weight, norm.bias, norm)  # type: ignore[no-untyped-call, unused-ignore]


class _NormSilu(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor, norm: Any) -> Tensor:
        x = x.contiguous(memory_format=torch.channels_last)
        out = torch.empty_like(x)
        running = norm.running_mean.numpy(), norm.running_var.numpy()
        ctx.terms = _forward(
            _rows(x),
            weight.detach().numpy(),
            bias.detach().numpy(),
            *running,
            norm.momentum,
            norm.eps,
            _rows(out),
        )
        ctx.save_for_backward(x)
        return out

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, Tensor, None]:
        (x,) = ctx.saved_tensors
        out = torch.empty_like(x)
        of_bias, of_weight = _backward(_rows(x), _rows(gradient), ctx.terms, x.shape[1], _rows(out))
        return out, torch.from_numpy(of_weight), torch.from_numpy(of_bias), None


def _rows(tensor: Tensor) -> Table:
    """(parts, rows, values), where a row is all channels of a few pixels. Channels-last needs no copy."""
    channels = tensor.shape[1]
    pixels = tensor.numel() // channels
    joined = math.gcd(pixels, 2 ** (_LEAST_ROW // channels).bit_length())
    parts = math.gcd(pixels // joined, _PARTS)
    return tensor.detach().permute(0, 2, 3, 1).contiguous().numpy().reshape(parts, -1, joined * channels)


def _threaded(function: Callable[..., Any]) -> Callable[..., Any]:
    """A kernel on as many threads as PyTorch has. Only its `prange` loops are shared out."""
    only_loops = dict.fromkeys(
        ("comprehension", "reduction", "inplace_binop", "setitem", "numpy", "fusion"), False
    )
    compiled = entry(function, parallel=only_loops, fastmath={"contract", "nsz", "arcp"})

    def run(*arguments: Any) -> Any:
        threads = torch.get_num_threads()
        numba.set_num_threads(min(threads, numba.config.NUMBA_NUM_THREADS))  # type: ignore[attr-defined]
        if torch.get_num_threads() != threads:  # Numba has just started, and reset the OpenMP that they share
            torch.set_num_threads(threads)
        return compiled(*arguments)

    return run


@loop
def _sigmoid(z: np.float32) -> np.float32:
    """With no call to `exp`, which would keep the compiler from using vector instructions."""
    power = min(max(z * _TO_BASE_2, -_LARGEST_POWER), _LARGEST_POWER)
    whole = np.rint(power)
    x = power - whole
    two_to_the_whole = np.int32((np.int32(whole) + 127) << 23).view(np.float32)
    return _ONE / (_ONE + two_to_the_whole * (_C0 + x * (_C1 + x * (_C2 + x * (_C3 + x * _C4)))))


@loop
def _total(sums: Table, channel: int, channels: int) -> float:
    total = 0.0
    for part in range(len(sums)):
        for place in range(channel, sums.shape[1], channels):
            total += sums[part, place]
    return total


@_threaded
def _forward(
    x: Table,
    weight: Table,
    bias: Table,
    means: Table,
    variances: Table,
    momentum: float,
    eps: float,
    out: Table,
) -> Table:
    """Returns, for each place in a row, the mean, 1 / standard deviation, gain and bias."""
    parts, rows, width = x.shape
    channels = len(weight)
    count = x.size // channels
    sums, squares = np.zeros((parts, width), np.float32), np.zeros((parts, width), np.float32)
    terms = np.empty((4, width), np.float32)
    # Sums are of differences from one pixel: a large mean would otherwise drown the variance in rounding.
    for place in range(width):
        terms[0, place] = x[parts // 2, rows // 2, place % channels]
    for part in numba.prange(parts):
        _add_moments(x[part], terms[0], sums[part], squares[part])
    for channel in range(channels):
        offset = _total(sums, channel, channels) / count
        variance = max(_total(squares, channel, channels) / count - offset * offset, 0.0)
        mean, scale = terms[0, channel] + offset, 1 / math.sqrt(variance + eps)
        means[channel] += momentum * (mean - means[channel])
        variances[channel] += momentum * (variance * count / max(count - 1, 1) - variances[channel])
        for place in range(channel, width, channels):
            terms[0, place], terms[1, place] = mean, scale
            terms[2, place], terms[3, place] = scale * weight[channel], bias[channel]
    for part in numba.prange(parts):
        _activate(x[part], terms, out[part])
    return terms


@loop
def _add_moments(x: Table, origin: Table, sums: Table, squares: Table) -> None:
    for row in range(len(x)):
        for place in range(x.shape[1]):
            value = x[row, place] - origin[place]
            sums[place] += value
            squares[place] += value * value


@loop
def _activate(x: Table, terms: Table, out: Table) -> None:
    mean, gain, bias = terms[0], terms[2], terms[3]
    for row in range(len(x)):
        for place in range(x.shape[1]):
            z = (x[row, place] - mean[place]) * gain[place] + bias[place]
            out[row, place] = z * _sigmoid(z)


@_threaded
def _backward(x: Table, gradient: Table, terms: Table, channels: int, out: Table) -> tuple[Table, Table]:
    """Writes the gradient of `x` to `out`, and returns those of the bias and the weight."""
    parts, _, width = x.shape
    count = x.size // channels
    sums, products = np.zeros((parts, width), np.float32), np.zeros((parts, width), np.float32)
    for part in numba.prange(parts):
        _through_silu(x[part], gradient[part], terms, out[part], sums[part], products[part])
    of_bias, of_weight = np.empty(channels, np.float32), np.empty(channels, np.float32)
    shift, slope = np.empty(width, np.float32), np.empty(width, np.float32)
    for channel in range(channels):
        of_bias[channel] = _total(sums, channel, channels)
        of_weight[channel] = _total(products, channel, channels) * terms[1, channel]
        for place in range(channel, width, channels):
            shift[place] = of_bias[channel] / count
            slope[place] = of_weight[channel] * terms[1, channel] / count
    for part in numba.prange(parts):
        _through_norm(x[part], terms, shift, slope, out[part])
    return of_bias, of_weight


@loop
def _through_silu(x: Table, gradient: Table, terms: Table, out: Table, sums: Table, products: Table) -> None:
    mean, gain, bias = terms[0], terms[2], terms[3]
    for row in range(len(x)):
        for place in range(x.shape[1]):
            z = (x[row, place] - mean[place]) * gain[place] + bias[place]
            gate = _sigmoid(z)
            out[row, place] = gradient[row, place] * gate * (_ONE + z * (_ONE - gate))
        for place in range(x.shape[1]):
            sums[place] += out[row, place]
            products[place] += out[row, place] * (x[row, place] - mean[place])


@loop
def _through_norm(x: Table, terms: Table, shift: Table, slope: Table, out: Table) -> None:
    mean, gain = terms[0], terms[2]
    for row in range(len(x)):
        for place in range(x.shape[1]):
            centred = x[row, place] - mean[place]
            out[row, place] = gain[place] * (out[row, place] - shift[place] - slope[place] * centred)
