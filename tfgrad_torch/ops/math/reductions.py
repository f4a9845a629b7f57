"""Reductions.

`axis` is None for all axes, an int or a list. `[]` reduces nothing, where PyTorch reduces all.
"""

import math

import torch
from torch import Tensor

from ..._core.arguments.convert import AxesLike, Dims, TensorLike
from ..._core.arguments.dtypes import (
    FLOATS,
    INEXACT,
    INTEGERS,
    NUMBERS,
    REAL,
    as_signed_bits,
    widened,
)
from ..._core.arguments.unsigned import as_sort_keys, from_sort_keys, unsigned_divmod, with_dtype_of
from ..._core.dispatch.binding import (
    Context,
    Derivatives,
    Saved,
    bind,
    define_helper,
    only_tangent,
)
from ..._core.dispatch.shortcuts import Nonlinear, Shortcut, can_fuse, is_quick, shortcut
from ..._core.distributed import shards
from ..._core.surface.registry import op
from ..._kernels.axes import (
    extreme,
    mean,
    narrowed_like,
    reduction_arguments,
    squared_magnitude,
    total,
    with_dims,
    without_dims,
)
from ..._kernels.batching import LeadingBatch
from ..._kernels.terms import ONE, term
from ..._kernels.totals import summed, summed_squares
from .scans import Cumprod, Scan
from .unary import Sqrt


@shortcut
class _Total(Shortcut):
    """A sum or a mean over one or more axes, whose gradient is a view."""

    @staticmethod
    def forward(
        ctx: Context, x: Tensor, dims: Dims, keepdims: bool, is_mean: bool
    ) -> tuple[Tensor, Saved]:
        sums = summed(x, dims, bool(keepdims))
        count = x.numel() // sums.numel() if is_mean else 1
        ctx.facts = x.shape, dims, keepdims, count
        return sums if count == 1 else sums.div_(count), ()

    @classmethod
    def pullback(cls, ctx: Context, saved: Saved, g: Tensor) -> Derivatives:
        shape, dims, keepdims, count = ctx.facts
        return (with_dims(g if count == 1 else g / count, dims, keepdims).expand(*shape),)


@op("math.reduce_sum", "reduce_sum", sharding=shards.reducing("input_tensor", sums=True))
def reduce_sum(
    input_tensor: TensorLike, axis: AxesLike = None, keepdims: bool = False, name: str | None = None
) -> Tensor:
    """The sum over `axis`. Integers keep their dtype, and wrap.

    Gradient: each element gets its sum's g.
    """
    x, dims = reduction_arguments("reduce_sum", input_tensor, axis, NUMBERS)
    if is_quick(x) and dims:
        return _Total.apply(x, dims, keepdims, False)
    sums = total(widened(as_signed_bits(x)), dims)
    return with_dtype_of(without_dims(sums, dims, keepdims), x.dtype)


def _integer_mean(x: Tensor, dims: Dims) -> Tensor:
    sums, count = total(x.long(), dims), max(math.prod([x.shape[dim] for dim in dims]), 1)
    if x.dtype == torch.uint64:
        return unsigned_divmod(sums, torch.full_like(sums, count))[0]
    return sums.div(count, rounding_mode="trunc")


@op("math.reduce_mean", "reduce_mean", sharding=shards.reducing("input_tensor"))
def reduce_mean(
    input_tensor: TensorLike, axis: AxesLike = None, keepdims: bool = False, name: str | None = None
) -> Tensor:
    """The mean over `axis`. An empty one is NaN, or an integer 0.

    Integers are summed in 64 bits, and round towards zero.

    Gradient: each element gets its mean's g over the count.
    """
    x, dims = reduction_arguments("reduce_mean", input_tensor, axis, NUMBERS)
    if is_quick(x) and dims:
        return _Total.apply(x, dims, keepdims, True)
    means = _integer_mean(x, dims) if x.dtype in INTEGERS else mean(widened(x), dims)
    return with_dtype_of(without_dims(means, dims, keepdims), x.dtype)


def _portable_other_products(g: Tensor, x: Tensor) -> Tensor:
    before, after = (Scan(-1, True, reverse).prod(x) for reverse in (False, True))
    return term("product", g.unsqueeze(-1), before, after, False).contiguous()


# For each element, its row's g times the product of the others.
_other_products = define_helper(
    "other_products",
    "(Tensor g, Tensor x) -> Tensor",
    _portable_other_products,
    lambda g, x: x.new_empty(x.shape),
)


@bind("reduce_prod")
class ReduceProd(LeadingBatch[[Tensor]]):
    """The product along the last axis. PyTorch's own gradient divides, so it fails on underflow."""

    signature = "(Tensor x) -> Tensor"

    @classmethod
    def portable(cls, x: Tensor) -> Tensor:
        return x.prod(-1, dtype=x.dtype).contiguous()

    @classmethod
    def save(cls, ctx: Context, out: Tensor, x: Tensor) -> Saved:
        return (x,)

    @staticmethod
    def _others(x: Tensor) -> Tensor:
        """For each element, the product of those before it times that of those after it."""
        x = x.contiguous()
        before, after = (
            Cumprod.call(x, -1, True, reverse, True, False) for reverse in (False, True)
        )
        return before * after

    @classmethod
    def pullback(cls, ctx: Context, saved: Saved, g: Tensor) -> Derivatives:
        (x,) = saved
        if can_fuse(g):
            return (_other_products(g, x),)
        return (g.unsqueeze(-1) * cls._others(x.conj_physical()),)

    @classmethod
    def pushforward(cls, ctx: Context, saved: Saved, tangents: Derivatives) -> Tensor:
        return (only_tangent(tangents) * cls._others(saved[0])).sum(-1)


def _product(x: Tensor, dims: Dims, keepdims: bool) -> Tensor:
    if dims == (-1,) and not keepdims:
        return ReduceProd.call(x)
    kept_shape = [1 if dim in dims else x.shape[dim] for dim in range(-x.dim(), 0)]
    if dims:
        rows = x.movedim(sorted(dims), list(range(-len(dims), 0))).flatten(-len(dims))
    else:
        rows = x.unsqueeze(-1)
    return without_dims(ReduceProd.call(rows).reshape(kept_shape), dims, keepdims)


@op("math.reduce_prod", "reduce_prod", sharding=shards.reducing("input_tensor"))
def reduce_prod(
    input_tensor: TensorLike, axis: AxesLike = None, keepdims: bool = False, name: str | None = None
) -> Tensor:
    """The product over `axis`. Integers keep their dtype, and wrap.

    Gradient: g times the product of the other elements. Nothing is divided, so it is exact with
    zeros and where the whole product underflows.
    """
    x, dims = reduction_arguments("reduce_prod", input_tensor, axis, NUMBERS)
    return with_dtype_of(_product(widened(as_signed_bits(x)), dims, keepdims), x.dtype)


@shortcut
class _Extreme(Nonlinear):
    is_piecewise_linear = True

    @staticmethod
    def formula(x: Tensor, dims: Dims, keepdims: bool, largest: bool) -> Tensor:
        keys = extreme(widened(as_sort_keys(x)), dims, largest=largest)
        return from_sort_keys(without_dims(keys, dims, keepdims), x.dtype).to(x.dtype)

    @staticmethod
    def value(x: Tensor, dims: Dims, keepdims: bool, largest: bool) -> tuple[Tensor, Tensor]:
        out = (torch.amax if largest else torch.amin)(x, dims, bool(keepdims))
        return out, out

    @staticmethod
    def dx(g: Tensor, x: Tensor, out: Tensor, dims: Dims, keepdims: bool, largest: bool) -> Tensor:
        g, out = with_dims(g, dims, keepdims), with_dims(out, dims, keepdims)
        return term("tie", g / term("tie", ONE[x.dtype], x, out, True), x, out, False)


def _reduce_extreme(
    op: str, x: TensorLike, axis: AxesLike, keepdims: bool, *, largest: bool
) -> Tensor:
    x, dims = reduction_arguments(op, x, axis, REAL)
    return (_Extreme.call if dims else _Extreme.formula)(x, dims, keepdims, largest)


@op("math.reduce_min", "reduce_min", sharding=shards.reducing("input_tensor"))
def reduce_min(
    input_tensor: TensorLike, axis: AxesLike = None, keepdims: bool = False, name: str | None = None
) -> Tensor:
    """The minimum over `axis`. NaN propagates. An empty one is inf, or the largest integer.

    Gradient: (x == out) / count·g, so ties share g evenly and a NaN result gives NaN.
    """
    return _reduce_extreme("reduce_min", input_tensor, axis, keepdims, largest=False)


@op("math.reduce_max", "reduce_max", sharding=shards.reducing("input_tensor"))
def reduce_max(
    input_tensor: TensorLike, axis: AxesLike = None, keepdims: bool = False, name: str | None = None
) -> Tensor:
    """The maximum over `axis`. NaN propagates. An empty one is −inf, or the lowest integer.

    Gradient: (x == out) / count·g, so ties share g evenly and a NaN result gives NaN.
    """
    return _reduce_extreme("reduce_max", input_tensor, axis, keepdims, largest=True)


@shortcut
class _Deviations(Shortcut):
    @staticmethod
    def formula(x: Tensor, dims: Dims) -> Tensor:
        return x - mean(x, dims)

    @classmethod
    def forward(cls, ctx: Context, x: Tensor, dims: Dims) -> tuple[Tensor, Saved]:
        ctx.dims = dims
        return cls.formula(x, dims), ()

    @classmethod
    def pullback(cls, ctx: Context, saved: Saved, g: Tensor) -> Derivatives:
        return (cls.formula(g, ctx.dims),)


@shortcut
class _MeanSquare(Nonlinear):
    @staticmethod
    def formula(x: Tensor, dims: Dims, keepdims: bool) -> Tensor:
        return without_dims(mean(squared_magnitude(x), dims), dims, keepdims)

    @staticmethod
    def value(x: Tensor, dims: Dims, keepdims: bool) -> tuple[Tensor]:
        sums = summed_squares(x, dims, bool(keepdims))
        return (sums.div_(x.numel() // sums.numel()),)

    @staticmethod
    def dx(g: Tensor, x: Tensor, dims: Dims, keepdims: bool) -> Tensor:
        return x * (with_dims(g, dims, keepdims) * (2 * g.numel() / x.numel()))


def _variance(x: Tensor, dims: Dims, keepdims: bool) -> Tensor:
    """In two steps, so that x is not saved, and the caller may change it in place."""
    return _MeanSquare.call(_Deviations.call(widened(x), dims), dims, keepdims)


@op("math.reduce_variance", "reduce_variance", sharding=shards.reducing("input_tensor"))
def reduce_variance(
    input_tensor: TensorLike, axis: AxesLike = None, keepdims: bool = False, name: str | None = None
) -> Tensor:
    """The mean of |x − mean|² over `axis`: divided by the count, not by one less. It is real.

    Gradient: 2g·(x − mean) / count.
    """
    x, dims = reduction_arguments("reduce_variance", input_tensor, axis, INEXACT)
    return narrowed_like(_variance(x, dims, keepdims), x)


@op("math.reduce_std", "reduce_std", sharding=shards.reducing("input_tensor"))
def reduce_std(
    input_tensor: TensorLike, axis: AxesLike = None, keepdims: bool = False, name: str | None = None
) -> Tensor:
    """The square root of `reduce_variance`.

    Gradient: g·(x − mean) / (count·out). Where all elements are equal it is NaN, unless g is 0.
    """
    x, dims = reduction_arguments("reduce_std", input_tensor, axis, INEXACT)
    return narrowed_like(Sqrt.call(_variance(x, dims, keepdims)), x)


@shortcut
class _LogSumExp(Nonlinear):
    """PyTorch's gradient is exp(x − out), which takes on the rounding of a large result."""

    @staticmethod
    def formula(x: Tensor, dims: Dims, keepdims: bool) -> Tensor:
        wide = widened(x)
        shift = extreme(wide.detach(), dims, largest=True).nan_to_num(0, 0, 0)
        out = total((wide - shift).exp(), dims).log() + shift
        return without_dims(out, dims, keepdims).to(x.dtype)

    @staticmethod
    def value(x: Tensor, dims: Dims, keepdims: bool) -> tuple[Tensor, Tensor, Tensor]:
        shift = x.amax(dims, keepdim=True).nan_to_num_(0, 0, 0)
        sums = term("exponential", ONE[x.dtype], x, shift, True)
        return without_dims(sums.log().add_(shift), dims, keepdims), shift, sums

    @staticmethod
    def dx(g: Tensor, x: Tensor, shift: Tensor, sums: Tensor, dims: Dims, keepdims: bool) -> Tensor:
        return term("exponential", with_dims(g, dims, keepdims) / sums, x, shift, False)


@op(
    "math.reduce_logsumexp", "reduce_logsumexp", thin=True, sharding=shards.reducing("input_tensor")
)
def reduce_logsumexp(
    input_tensor: TensorLike, axis: AxesLike = None, keepdims: bool = False, name: str | None = None
) -> Tensor:
    """The logarithm of the sum of exp(x) over `axis`, without overflow.

    Gradient: g·softmax(x).
    """
    x, dims = reduction_arguments("reduce_logsumexp", input_tensor, axis, FLOATS)
    return (_LogSumExp.call if dims else _LogSumExp.formula)(x, dims, bool(keepdims))
