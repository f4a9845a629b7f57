"""Biases and batch normalisation."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.compiler import is_compiling

from ..._core.arguments.checks import check_shape
from ..._core.arguments.convert import (
    AxesLike,
    TensorLike,
    as_dim,
    as_dims,
    as_number,
    as_one_dtype,
    as_operands,
    as_single,
    as_tensor,
)
from ..._core.arguments.dtypes import COMMON_INTEGERS, FLOATS, INEXACT, NARROW_FLOATS, widened
from ..._core.dispatch.binding import define
from ..._core.dispatch.shortcuts import is_compiled_for_cpu, is_eager
from ..._core.distributed import shards
from ..._core.surface.registry import op
from ..._core.surface.releases import DEFAULT, Rules
from ..._core.torch_internals import (
    forward_mode_is_active,
    func_transform_is_active,
    is_exporting,
    is_jit_tracing,
)
from ..._kernels.axes import mean, without_dims
from ..._kernels.compiled_norms import ColumnNorm
from ..._kernels.norms import BatchNorm
from ..._kernels.windows import as_layout
from ..math.unary import Rsqrt


@op("nn.bias_add", thin=True, sharding=shards.biased)
def bias_add(
    value: TensorLike, bias: TensorLike, data_format: str | None = None, name: str | None = None
) -> Tensor:
    """`value` plus a number for each channel. Those come last, or second for "NC...".

    Gradient: g, and its sum over the other axes.
    """
    x, bias = as_operands("bias_add", value, bias, INEXACT + COMMON_INTEGERS, ("value", "bias"))
    name = "N...C" if data_format is None else str(data_format)
    if not (name.startswith("NC") or (name.startswith("N") and name.endswith("C"))):
        raise ValueError(
            f"bias_add: data_format is {data_format!r}, but must be 'N...C' or 'NC...'"
        )
    dim = as_dim("bias_add", "the channels' axis", 1 if name.startswith("NC") else -1, x.dim())
    check_shape("bias_add", "bias", bias, [x.shape[dim]])
    return x + (bias if dim == -1 else bias.reshape(-1, *[1] * (-1 - dim)))


@op("nn.moments", thin=True, sharding=shards.reducing("x", axis="axes"))
def moments(
    x: TensorLike,
    axes: AxesLike,
    shift: None = None,
    keepdims: bool = False,
    name: str | None = None,
    *,
    rules: Rules = DEFAULT,
) -> tuple[Tensor, Tensor]:
    """The mean and the biased variance over `axes`. TensorFlow does not read `shift` either.

    Gradient: the true one. Under `compat` up to 2.21, the variance's Hessian takes the mean for a
    constant.
    """
    x = as_tensor("moments", "x", x, FLOATS)
    wide, dims = widened(x), as_dims("moments", "axes", axes, x.dim())
    centre = mean(wide, dims)
    variance = mean(
        (wide - (centre.detach() if rules.variance_stops_mean else centre)).square(), dims
    )
    return without_dims(centre, dims, keepdims).to(x.dtype), without_dims(
        variance, dims, keepdims
    ).to(x.dtype)


@op("nn.batch_normalization", thin=True, sharding=shards.pointwise)
def batch_normalization(
    x: TensorLike,
    mean: TensorLike,
    variance: TensorLike,
    offset: TensorLike | None,
    scale: TensorLike | None,
    variance_epsilon: TensorLike,
    name: str | None = None,
) -> Tensor:
    """(x − mean)·scale / sqrt(variance + variance_epsilon) + offset. All broadcast.

    Gradient: that of the formula.
    """
    op = "batch_normalization"
    x = as_tensor(op, "x", x, FLOATS)
    names = ("variance", "mean", "variance_epsilon", "offset", "scale")
    given = (
        variance,
        mean,
        variance_epsilon,
        0 if offset is None else offset,
        1 if scale is None else scale,
    )
    variance, mean, epsilon, offset, scale = as_one_dtype(op, names, given, FLOATS, beside=x)
    factor = Rsqrt.call(variance + epsilon) * scale
    return torch.addcmul((offset - mean * factor).to(x.dtype), x, factor.to(x.dtype))


def as_vector(op: str, argument: str, value: TensorLike, x: Tensor, dim: int) -> Tensor:
    """A number for each channel of x, in x's dtype or in float32 if that is wider."""
    vector = as_tensor(op, argument, value, FLOATS, beside=x)
    check_shape(op, argument, vector, [x.shape[dim]])
    vector = vector if vector.dtype == _wide_dtype(x) else vector.to(_wide_dtype(x))
    # With a strided scale, the CPU's channels-last batch norm gives x a wrong gradient.
    return vector.contiguous()


def _wide_dtype(x: Tensor) -> torch.dtype:
    return torch.float32 if x.dtype in NARROW_FLOATS else x.dtype


def kernel_scale(scale: Tensor | None, offset: Tensor | None) -> Tensor | None:
    """Without a scale, CUDA's norms give the offset no gradient (pytorch#193016)."""
    return torch.ones_like(offset) if scale is None and offset is not None else scale


def suits_kernel(x: Tensor, epsilon: float) -> bool:
    """Whether PyTorch's fused norms may stand for the formula.

    Their forward mode has wrong second derivatives, and they divide 0 by 0 to get 0. Transforms
    cannot take statistics out of them, and a saved program must serve batches of any size.
    """
    is_transformed = forward_mode_is_active() or func_transform_is_active()
    is_saved = is_exporting() or is_jit_tracing()
    return not (is_transformed or is_saved) and epsilon > 0 and x.numel() > 0


def by_formula(
    x: Tensor,
    scale: Tensor | None,
    offset: Tensor | None,
    mean: Tensor,
    variance: Tensor,
    epsilon: float,
) -> Tensor:
    factor = Rsqrt.call(variance + epsilon)
    out = (widened(x) - mean) * (factor if scale is None else factor * scale)
    return (out if offset is None else out + offset).to(x.dtype)


def _channels_second(x: Tensor, dim: int, norm: Callable[[Tensor], Tensor]) -> Tensor:
    if dim == -1:
        return norm(x.reshape(-1, x.shape[-1])).view(x.shape)
    if dim == 1 - x.dim():
        return norm(x)
    return norm(x.movedim(dim, 1).contiguous()).movedim(1, dim)


def _as_keras(
    x: Tensor,
    scale: Tensor | None,
    offset: Tensor | None,
    mean: Tensor,
    variance: Tensor,
    epsilon: float,
    dim: int,
) -> Tensor:
    rows = widened(x).movedim(dim, -1)
    out = batch_normalization(rows, mean, variance, offset, scale, epsilon)
    return out.movedim(-1, dim).to(x.dtype)


def _by_columns(
    x: Tensor, scale: Tensor | None, offset: Tensor | None, epsilon: float, dim: int
) -> tuple[Tensor, Tensor, Tensor]:
    rows, channels = x.movedim(dim, -1), x.shape[dim]
    scale = x.new_ones(channels) if scale is None else scale
    offset = x.new_zeros(channels) if offset is None else offset
    matrix = rows.contiguous().view(-1, channels)
    out, mean, variance = ColumnNorm.call(matrix, scale, offset, epsilon)
    return out.view(rows.shape).movedim(-1, dim), mean, variance


def by_own_statistics(
    x: Tensor, scale: Tensor | None, offset: Tensor | None, epsilon: float, dim: int
) -> tuple[Tensor, Tensor, Tensor]:
    """x normalised for each channel along `dim`, and the detached mean and biased variance."""
    channels = x.shape[dim]
    is_single = not is_jit_tracing() and x.numel() == channels
    if is_single or not suits_kernel(x, epsilon):
        rows = x.movedim(dim, -1)
        mean, variance = moments(widened(rows), list(range(x.dim() - 1)))
        if is_single:  # x − mean is exactly 0, where Keras's form leaves its rounding errors.
            out = by_formula(rows, scale, offset, mean, variance, epsilon).movedim(-1, dim)
        else:
            out = _as_keras(x, scale, offset, mean, variance, epsilon, dim)
        return out, mean.detach(), variance.detach()
    if is_compiled_for_cpu(x) and x.stride(dim) == 1:
        return _by_columns(x, scale, offset, epsilon, dim)
    mean = x.new_zeros(channels, dtype=_wide_dtype(x))
    unbiased, count = torch.zeros_like(mean), x.numel() // channels
    # Only a scale tells the backward kernel that the statistics are wider than x.
    weight = torch.ones_like(mean) if scale is None else scale

    def norm(source: Tensor) -> Tensor:
        if is_eager(source):
            return BatchNorm.apply(source, weight, offset, epsilon, (mean, unbiased))
        return torch.batch_norm(source, weight, offset, mean, unbiased, True, 1, epsilon, True)

    return _channels_second(x, dim, norm), mean, unbiased * ((count - 1) / count)


# A compiled backward pass would read the original again in place of a plain copy.
_snapshot = define("snapshot", "(Tensor x) -> Tensor", torch.clone, torch.empty_like)


def as_it_is_now(statistic: Tensor) -> Tensor:
    """A copy, since a training step may move a statistic before the backward pass reads it."""
    if is_compiling() and not (is_exporting() or statistic.requires_grad):
        return _snapshot(statistic)
    return statistic.clone()


def by_fixed_statistics(
    x: Tensor,
    scale: Tensor | None,
    offset: Tensor | None,
    mean: Tensor,
    variance: Tensor,
    epsilon: float,
    dim: int,
) -> Tensor:
    if torch.is_grad_enabled() or is_jit_tracing():
        mean, variance = as_it_is_now(mean), as_it_is_now(variance)
    if not suits_kernel(x, epsilon) or mean.requires_grad or variance.requires_grad:
        return _as_keras(x, scale, offset, mean, variance, epsilon, dim)
    vectors = kernel_scale(scale, offset), offset, mean, variance
    return _channels_second(
        x, dim, lambda source: torch.batch_norm(source, *vectors, False, 0, epsilon, True)
    )


@op("v1.nn.fused_batch_norm", thin=True)
def fused_batch_norm(
    x: TensorLike,
    scale: TensorLike,
    offset: TensorLike,
    mean: TensorLike | None = None,
    variance: TensorLike | None = None,
    epsilon: float = 0.001,
    data_format: str = "NHWC",
    is_training: bool = True,
    name: str | None = None,
    exponential_avg_factor: float = 1.0,
) -> tuple[Tensor, Tensor, Tensor]:
    """x normalised for each channel, and the running mean and variance.

    In training it uses the batch's statistics, and moves `mean` and `variance` towards them by
    `exponential_avg_factor`. That variance is the unbiased one. The statistics are float32, unless
    x is float64, which TensorFlow refuses. For an empty x they are NaN.

    Gradient: the true one for x, `scale` and `offset`. The statistics neither get nor pass any.
    """
    op, x = "fused_batch_norm", as_tensor("fused_batch_norm", "x", x, FLOATS)
    if x.dim() not in (4, 5):
        raise ValueError(f"{op}: x must have 4 or 5 axes, but has shape {list(x.shape)}")
    layout = as_layout(op, x.dim() - 2, data_format)
    dim = -1 if layout.is_channels_last else 1 - x.dim()
    factor = as_single(as_number(op, "exponential_avg_factor", exponential_avg_factor))

    def by_channel(argument: str, value: TensorLike | None) -> Tensor:
        if value is None:
            raise ValueError(f"{op}: {argument} is None, but this call needs it")
        return as_vector(op, argument, value, x, dim)

    scale, offset = by_channel("scale", scale), by_channel("offset", offset)
    epsilon = as_single(as_number(op, "epsilon", epsilon))
    old = (
        []
        if is_training and factor == 1
        else [by_channel("mean", mean).detach(), by_channel("variance", variance).detach()]
    )
    if x.numel() == 0:  # The statistics are NaN, and no gradient is.
        out, unknown = x * (scale + offset).sum().to(x.dtype), torch.full_like(scale, torch.nan)
        return out, unknown, unknown.clone()
    if not is_training:
        out = by_fixed_statistics(x, scale, offset, old[0], old[1], epsilon, dim)
        return out, old[0].clone(), old[1].clone()
    out, new_mean, biased = by_own_statistics(x, scale, offset, epsilon, dim)
    count = biased.new_ones(()) * (x.numel() // x.shape[dim])
    new_variance = biased * (count / (count - 1).clamp(min=1))
    if old:
        new_mean, new_variance = old[0].lerp(new_mean, factor), old[1].lerp(new_variance, factor)
    return out, new_mean, new_variance
