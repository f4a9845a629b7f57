"""Batch norm of channels-last data, as `torch.compile` should see it on the CPU.

Inductor sums down the columns several times slower than PyTorch's own kernels. So those take the
sums, and Inductor fuses the rest with the layers around.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from .._core.dispatch.binding import (
    Context,
    Derivatives,
    Op,
    Saved,
    bind,
    define_helper,
    is_first_order,
)


def _two_rows(x: Tensor, *_: Tensor) -> tuple[Tensor, Tensor]:
    return x.new_empty(x.shape[1]), x.new_empty(x.shape[1])


def _moments(x: Tensor) -> tuple[Tensor, Tensor]:
    mean, variance = torch.batch_norm_update_stats(x, None, None, 0)
    return mean, variance


def _weight_gradients(g: Tensor, x: Tensor, mean: Tensor, factor: Tensor) -> tuple[Tensor, Tensor]:
    kernel, wanted = torch.ops.aten.native_batch_norm_backward.default, [False, True, True]
    _, dscale, doffset = kernel(g.contiguous(), x, None, None, None, mean, factor, True, 0, wanted)
    return dscale, doffset


column_moments = define_helper(
    "_column_moments", "(Tensor x) -> (Tensor, Tensor)", _moments, _two_rows
)
weight_gradients = define_helper(
    "_weight_gradients",
    "(Tensor g, Tensor x, Tensor mean, Tensor factor) -> (Tensor, Tensor)",
    _weight_gradients,
    _two_rows,
)


@bind("_column_norm")
class ColumnNorm(Op[[Tensor, Tensor, Tensor, float], Sequence[Tensor]]):
    """The normalised matrix, and the mean and the biased variance of its columns."""

    signature = "(Tensor x, Tensor scale, Tensor offset, float epsilon) -> Tensor[]"
    fuses = True

    @classmethod
    def portable(cls, x: Tensor, scale: Tensor, offset: Tensor, epsilon: float) -> Sequence[Tensor]:
        mean, variance = column_moments(x)
        return [(x - mean) * (scale * (variance + epsilon).rsqrt()) + offset, mean, variance]

    @classmethod
    def save(
        cls,
        ctx: Context,
        out: Sequence[Tensor],
        x: Tensor,
        scale: Tensor,
        offset: Tensor,
        epsilon: float,
    ) -> Saved:
        ctx.epsilon = epsilon
        ctx.mark_non_differentiable(*out[1:])
        return x, scale, *out[1:]

    @classmethod
    def pullback(cls, ctx: Context, saved: Saved, g: Sequence[Tensor]) -> Derivatives:
        x, scale, mean, variance = saved
        if is_first_order(g[0]):
            factor = (variance + ctx.epsilon).rsqrt()
            dscale, doffset = weight_gradients(g[0], x, mean, factor)
        else:
            # The saved statistics have no derivative.
            variance, mean = torch.var_mean(x, 0, correction=0)
            factor = (variance + ctx.epsilon).rsqrt()
            dscale, doffset = (g[0] * (x - mean)).sum(0) * factor, g[0].sum(0)
        count = x.shape[0]
        spread = doffset / count + (x - mean) * (factor * dscale / count)
        return (g[0] - spread) * (factor * scale), dscale, doffset, None
