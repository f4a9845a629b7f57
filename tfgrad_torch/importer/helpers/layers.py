"""Fused layers, and the ops that have no public name."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

import tfgrad_torch as tg

from .basics import assign, checked


def large_dense(x: Tensor, kernel: Tensor, bias: Tensor | None = None) -> Tensor:
    """On some processors `tg.matmul` is much faster than PyTorch's product."""
    if not x.is_cpu or torch.is_autocast_enabled("cpu"):
        return F.linear(x, kernel.t(), bias)
    return tg.matmul(x, kernel) if bias is None else tg.matmul(x, kernel) + bias


def conv2d(
    x: Tensor, kernel: Tensor, bias: Tensor, strides: list[int], margins: list[int]
) -> Tensor:
    """NHWC images and an HWIO kernel, as views that PyTorch takes for channels-last."""
    filters = kernel.permute(3, 0, 1, 2).flatten().view(-1, *kernel.shape[:3]).permute(0, 3, 1, 2)
    groups = int(x.shape[3] // kernel.shape[2])
    maps = F.conv2d(x.permute(0, 3, 1, 2), filters, bias, strides, margins, 1, groups)
    return maps.permute(0, 2, 3, 1)


def batch_norm(
    x: Tensor,
    scale: Tensor | None,
    offset: Tensor | None,
    epsilon: float,
    axis: int,
    moving_mean: Tensor | None = None,
    moving_variance: Tensor | None = None,
    kept: float = 0,
    added: float = 0,
) -> Tensor:
    """By the batch's own statistics. The moving variance follows the biased one, as in Keras."""
    rows = x.flatten(0, -2) if axis == -1 else x.movedim(axis, 1)
    like = x if moving_mean is None else moving_mean
    mean, variance = like.new_zeros(x.shape[axis]), like.new_zeros(x.shape[axis])
    out = torch.batch_norm(rows, scale, offset, mean, variance, True, 1, epsilon, True)
    if moving_mean is not None and moving_variance is not None:
        count = x.numel() // x.shape[axis]
        biased = variance * (count - 1) / count if count > 1 else torch.zeros_like(variance)
        assign(moving_mean, moving_mean * kept + mean * added)
        assign(moving_variance, moving_variance * kept + biased * added)
    return out.view(x.shape) if axis == -1 else out.movedim(1, axis)


def fixed_batch_norm(
    x: Tensor,
    scale: Tensor | None,
    offset: Tensor | None,
    epsilon: float,
    axis: int,
    mean: Tensor,
    variance: Tensor,
) -> Tensor:
    # Copies, since a training step may move the statistics before this is differentiated.
    rows = x.flatten(0, -2) if axis == -1 else x.movedim(axis, 1)
    out = torch.batch_norm(
        rows, scale, offset, mean.clone(), variance.clone(), False, 0, epsilon, True
    )
    return out.view(x.shape) if axis == -1 else out.movedim(1, axis)


def layer_norm(x: Tensor, scale: Tensor | None, offset: Tensor | None, epsilon: float) -> Tensor:
    return F.layer_norm(x, x.shape[-1:], scale, offset, epsilon)


def bin_counts(ids: Tensor, size: Any, weights: Tensor, is_binary: bool) -> Tensor:
    """Along the last axis. No weights count as ones."""
    given, axis = weights.detach() if weights.numel() else None, -1 if ids.dim() == 2 else None
    return tg.math.bincount(ids, given, size, size, weights.dtype, None, axis, is_binary)


def polygamma(order: Tensor, x: Tensor) -> Tensor:
    with torch.no_grad():
        whole = checked(order, order == order.max(), "polygamma takes one order for all").max()
    return torch.special.zeta(whole + 1, x) * (whole + 1).lgamma().exp() * (-1) ** (whole + 1)


def sparse_matmul(
    indices: Tensor, values: Tensor, shape: Any, b: Tensor, is_turned: bool
) -> Tensor:
    row = int(is_turned)
    terms = values[:, None] * tg.gather(b, indices[:, 1 - row])
    return tg.scatter_nd(indices[:, row, None], terms, [shape[row], b.shape[1]])


def in_top_k(scores: Tensor, targets: Tensor, k: Any) -> Tensor:
    is_target = targets[:, None] == torch.arange(scores.shape[1], device=scores.device)
    ahead = (scores > scores.where(is_target, 0).sum(1, keepdim=True)).sum(1)
    return (ahead < k) & is_target.any(1) & scores.isfinite().all(1)


def fake_quantized(
    x: Tensor, low: Any, high: Any, bits: int, is_narrow: bool, divides: bool
) -> Tensor:
    """The gradient goes straight through within the range, and to a bound beyond it."""
    low, high = (torch.as_tensor(n, dtype=x.dtype, device=x.device) for n in (low, high))
    first, last, width = int(is_narrow), 2**bits - 1, (high - low).detach()
    step, per_unit = width / (last - first), width.new_tensor(last - first) / width
    origin = ((first - low.detach() / step).clamp(first, last) + 0.5).floor()
    least, most = (first - origin) * step, (last - origin) * step
    shifted = x.detach().clamp(least, most) - least
    # TensorFlow's kernels differ in this, and so in how they round a half.
    levels = shifted / step if divides else shifted * per_unit
    rounded = (levels - (0.5 - least * per_unit).floor() + 0.5).floor() * step
    passed = torch.where(x < least, low, torch.where(x > most, high, x))
    return rounded.where((low != 0) | (high != 0), 0) + (passed - passed.detach())
