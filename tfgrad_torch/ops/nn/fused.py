"""Fused layers.

These are our own: each stands for several of TensorFlow's ops, and takes one kernel where it can.
`from_tensorflow` writes them into ports. Weights have TensorFlow's layouts. The norms take a 16-bit
x with float32 weights, compute in float32 at least, and give x's dtype.
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from ..._core.arguments.checks import check_has_axes, check_rank, check_shape
from ..._core.arguments.convert import (
    DTypeLike,
    IntegersLike,
    TensorLike,
    as_dim,
    as_dtype,
    as_number,
    as_one_dtype,
    as_tensor,
    is_ready,
)
from ..._core.arguments.dtypes import FLOATS, widened
from ..._core.dispatch.autocast import is_autocast
from ..._core.dispatch.shortcuts import is_eager
from ..._core.distributed import shards
from ..._core.surface.registry import op
from ..._kernels.norms import LayerNorm
from ..._kernels.products import product, suits_product
from ..random import seeded_dropout
from .convolution import as_groups, convolve
from .detached_mean import with_detached_mean
from .normalization import (
    as_vector,
    by_fixed_statistics,
    by_formula,
    by_own_statistics,
    kernel_scale,
    moments,
    suits_kernel,
)

_BY_ROWS = shards.along("x", axis=None, default=-1)


def _operands(op: str, x: Any, kernel: Any, bias: Any) -> tuple[Tensor, Tensor, Tensor | None]:
    """Tensors of one dtype, or any that autocast is about to give one."""
    given = [x, kernel] if bias is None else [x, kernel, bias]
    dtypes = FLOATS if isinstance(x, Tensor) else ()
    for value in given:
        is_taken = is_ready(value, dtypes) and (
            value.dtype == x.dtype or (is_autocast(x) and is_autocast(value))
        )
        if not is_taken:
            x, kernel, *rest = as_one_dtype(op, ("x", "kernel", "bias"), given, FLOATS)
            return x, kernel, rest[0] if rest else None
    return x, kernel, bias


@op("fused.dense", thin=True, sharding=_BY_ROWS, autocasts=True)
def dense(x: TensorLike, kernel: TensorLike, bias: TensorLike | None = None) -> Tensor:
    """x·kernel + bias along the last axis of x. `kernel` is [in, out].

    Gradient: g·kernelᵀ, xᵀ·g, and the sum of g.
    """
    x, kernel, bias = _operands("dense", x, kernel, bias)
    check_has_axes("dense", "x", x)
    check_rank("dense", "kernel", kernel, 2)
    if bias is not None:
        check_shape("dense", "bias", bias, kernel.shape[1:])
    if suits_product(x, kernel):
        return product(x, kernel, bias)
    return F.linear(x, kernel.t(), bias)


def _convolved(
    op: str, x: Any, kernel: Any, bias: Any, strides: Any, padding: str, is_depthwise: bool
) -> Tensor:
    x, kernel, bias = _operands(op, x, kernel, bias)
    check_rank(op, "x", x, 4)
    check_rank(op, "kernel", kernel, 4)
    filters = as_groups(op, kernel, x.shape[3]) if is_depthwise else kernel
    if bias is not None:
        check_shape(op, "bias", bias, filters.shape[3:])
    return convolve(op, x, filters, strides, padding, None, None, bias)


@op("fused.conv2d", thin=True, sharding=shards.batched("x"), autocasts=True)
def conv2d(
    x: TensorLike, kernel: TensorLike, bias: TensorLike | None, strides: IntegersLike, padding: str
) -> Tensor:
    """`nn.conv2d` of NHWC images, plus `bias`.

    Gradient: that of the two.
    """
    return _convolved("conv2d", x, kernel, bias, strides, padding, is_depthwise=False)


@op("fused.depthwise_conv2d", thin=True, sharding=shards.batched("x"), autocasts=True)
def depthwise_conv2d(
    x: TensorLike, kernel: TensorLike, bias: TensorLike | None, strides: IntegersLike, padding: str
) -> Tensor:
    """`nn.depthwise_conv2d` of NHWC images, plus `bias`.

    Gradient: that of the two.
    """
    return _convolved("depthwise_conv2d", x, kernel, bias, strides, padding, is_depthwise=True)


def _weights(
    op: str, x: Tensor, dim: int, scale: TensorLike | None, offset: TensorLike | None
) -> tuple[Tensor | None, Tensor | None]:
    return (
        None if scale is None else as_vector(op, "scale", scale, x, dim),
        None if offset is None else as_vector(op, "offset", offset, x, dim),
    )


@op("fused.batch_norm", thin=True)
def batch_norm(
    x: TensorLike,
    scale: TensorLike | None,
    offset: TensorLike | None,
    epsilon: float,
    axis: int = -1,
    detach_mean: bool = False,
) -> tuple[Tensor, Tensor, Tensor]:
    """x normalised by its own statistics over all axes but `axis`, its mean and biased variance.

    The statistics have the dtype of `scale` or `offset`, or else x's. An empty batch's are NaN.

    Gradient: the true one for x, `scale` and `offset`. The statistics pass none. With
    `detach_mean`, higher derivatives take the mean in the variance for a constant, as `nn.moments`
    did up to TensorFlow 2.21.
    """
    op, x = "batch_norm", as_tensor("batch_norm", "x", x, FLOATS)
    dim, epsilon = as_dim(op, "axis", axis, x.dim()), as_number(op, "epsilon", epsilon)
    weights = _weights(op, x, dim, scale, offset)
    out, mean, variance = by_own_statistics(x, *weights, epsilon, dim)
    if detach_mean:
        first, second = [None if w is None else w.view(-1, *[1] * (-1 - dim)) for w in weights]
        others = [each for each in range(-x.dim(), 0) if each != dim]
        out = with_detached_mean(out, x, first, second, epsilon, others)
    like = scale if isinstance(scale, Tensor) else offset if isinstance(offset, Tensor) else x
    if like.dtype != mean.dtype:
        mean, variance = mean.to(like.dtype), variance.to(like.dtype)
    return out, mean, variance


@op("fused.fixed_batch_norm", thin=True)
def fixed_batch_norm(
    x: TensorLike,
    scale: TensorLike | None,
    offset: TensorLike | None,
    mean: TensorLike,
    variance: TensorLike,
    epsilon: float,
    axis: int = -1,
) -> Tensor:
    """(x − mean)·scale / sqrt(variance + epsilon) + offset, each with a number for `axis`.

    The statistics may be changed in place before the backward pass.

    Gradient: that of the formula.
    """
    op, x = "fixed_batch_norm", as_tensor("fixed_batch_norm", "x", x, FLOATS)
    dim, epsilon = as_dim(op, "axis", axis, x.dim()), as_number(op, "epsilon", epsilon)
    statistics = as_vector(op, "mean", mean, x, dim), as_vector(op, "variance", variance, x, dim)
    return by_fixed_statistics(x, *_weights(op, x, dim, scale, offset), *statistics, epsilon, dim)


@op("fused.layer_norm", thin=True, sharding=_BY_ROWS)
def layer_norm(
    x: TensorLike,
    scale: TensorLike | None,
    offset: TensorLike | None,
    epsilon: float,
    detach_mean: bool = False,
) -> Tensor:
    """x normalised by its mean and biased variance over the last axis, times `scale` plus `offset`.

    Gradient: the true one. `detach_mean` is as for `batch_norm`.
    """
    op, x = "layer_norm", as_tensor("layer_norm", "x", x, FLOATS)
    check_has_axes(op, "x", x)
    (scale, offset), epsilon = _weights(op, x, -1, scale, offset), as_number(op, "epsilon", epsilon)
    if detach_mean:
        out = layer_norm(x, scale, offset, epsilon)
        return with_detached_mean(out, x, scale, offset, epsilon, [-1])
    if not suits_kernel(x, epsilon):
        return by_formula(x, scale, offset, *moments(widened(x), -1, keepdims=True), epsilon)
    weights = kernel_scale(scale, offset), offset
    if is_eager(x):
        # Only the CPU's kernel takes mixed dtypes.
        out = LayerNorm.apply(x if x.is_cpu else widened(x), *weights, epsilon)
    else:
        out = F.layer_norm(widened(x), x.shape[-1:], *weights, epsilon)
    return out if out.dtype == x.dtype else out.to(x.dtype)


@op("fused.dropout", thin=True)
def dropout(
    x: TensorLike,
    rate: TensorLike,
    seed: TensorLike,
    noise_dtype: DTypeLike = torch.float32,
    noise_shape: IntegersLike | None = None,
) -> Tensor:
    """`stateless_dropout`, with the noise drawn and compared in `noise_dtype`.

    So a model drops the same elements, at the same rate, in whatever dtype it runs.

    Gradient: g / (1 − rate) where x is kept, and else 0.
    """
    op, x = "dropout", as_tensor("dropout", "x", x, FLOATS)
    dtype = as_dtype(op, "noise_dtype", noise_dtype, FLOATS)
    return seeded_dropout(op, x, rate, seed, noise_shape, dtype)
