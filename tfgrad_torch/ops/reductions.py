"""Reductions over a set of axes.

`axis` is None for all axes, an int or a list; `[]` reduces nothing. 16-bit floats accumulate in
float32, and integers keep their dtype.
"""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from .._binding import bind
from .._convert import TensorLike, as_tensor
from .._dtypes import INEXACT, INTEGERS, NUMBERS, REAL, as_signed_bits, widened
from .arguments import AxesLike, Dims, as_dims, is_zero
from .batching import LeadingBatch
from .scans import Cumprod
from .unary import Sqrt
from .unsigned import as_sort_keys, from_sort_keys, unsigned_divmod, with_dtype_of


def squared_magnitude(x: Tensor) -> Tensor:
    """|x|², which is real, with no root on the way."""
    if x.is_complex():
        return squared_magnitude(x.real) + squared_magnitude(x.imag)
    return x * x


# These helpers keep the reduced axes. PyTorch reads an empty `dims` as all axes, so they do not
# pass it on.


def total(x: Tensor, dims: Dims) -> Tensor:
    return x.sum(dims, keepdim=True, dtype=x.dtype) if dims else x.clone()


def extreme(x: Tensor, dims: Dims, *, largest: bool) -> Tensor:
    """PyTorch's `amax` and `amin` share g among ties as TensorFlow does, NaN included."""
    for dim in dims:
        if is_zero(x.shape[dim], if_unknown=True):
            x = _with_identity_if_empty(x, dim, largest)
    # With no axes there is still a rule: the gradient at NaN is NaN.
    source, over = (x, dims) if dims else (x.unsqueeze(-1), (-1,))
    return (torch.amax if largest else torch.amin)(source, over, keepdim=bool(dims))


def _with_identity_if_empty(x: Tensor, dim: int, largest: bool) -> Tensor:
    """PyTorch refuses an empty axis. Whether it is one may only show as a compiled program runs."""
    limits = torch.iinfo(x.dtype) if x.dtype in INTEGERS else None
    low, high = (limits.min, limits.max) if limits else (-math.inf, math.inf)
    shape = list(x.shape)
    shape[dim] = torch.sym_max(1 - shape[dim], 0)
    padded = torch.cat([x, x.new_full(shape, low if largest else high)], dim)
    torch._check(padded.shape[dim] != 0)
    return padded


def without_dims(kept: Tensor, dims: Dims, keepdims: bool | None) -> Tensor:
    return kept if keepdims or not dims else kept.squeeze(dims)


def _mean(x: Tensor, dims: Dims) -> Tensor:
    return x.mean(dims, keepdim=True) if dims else x.clone()


def _integer_mean(x: Tensor, dims: Dims) -> Tensor:
    sums, count = total(x.long(), dims), max(math.prod([x.shape[dim] for dim in dims]), 1)
    if x.dtype == torch.uint64:
        return unsigned_divmod(sums, torch.full_like(sums, count))[0]
    return sums.div(count, rounding_mode="trunc")


def _variance(x: Tensor, dims: Dims) -> Tensor:
    return _mean(squared_magnitude(x - _mean(x, dims)), dims)


def _product(x: Tensor, dims: Dims) -> Tensor:
    kept_shape = [1 if dim in dims else x.shape[dim] for dim in range(-x.dim(), 0)]
    if dims:
        rows = x.movedim(sorted(dims), list(range(-len(dims), 0))).flatten(-len(dims))
    else:
        rows = x.unsqueeze(-1)
    return ReduceProd.call(rows).reshape(kept_shape)


@bind("reduce_prod")
class ReduceProd(LeadingBatch):
    """The product along the last axis. PyTorch's own gradient divides, so it fails on underflow."""

    signature = "(Tensor x) -> Tensor"

    @classmethod
    def portable(cls, x: Tensor) -> Tensor:
        return x.prod(-1, dtype=x.dtype).contiguous()

    @classmethod
    def save(cls, ctx: Any, inputs: tuple[Tensor], output: Tensor) -> Sequence[Tensor]:
        return inputs

    @staticmethod
    def _others(x: Tensor) -> Tensor:
        """For each element, the product of those before it times that of those after it."""
        x = x.contiguous()
        before, after = (Cumprod.call(x, -1, True, reverse, True) for reverse in (False, True))
        return before * after

    @classmethod
    def pullback(cls, ctx: Any, saved: Sequence[Tensor], g: Tensor) -> Tensor:
        return g.unsqueeze(-1) * cls._others(saved[0].conj_physical())

    @classmethod
    def pushforward(cls, ctx: Any, saved: Sequence[Tensor], tangent: Tensor) -> Tensor:
        return (tangent * cls._others(saved[0])).sum(-1)


def reduction_arguments(
    op: str, x: TensorLike, axis: AxesLike, dtypes: tuple[torch.dtype, ...]
) -> tuple[Tensor, Dims]:
    x = as_tensor(op, "input_tensor", x, dtypes)
    return x, as_dims(op, "axis", axis, x.dim())


def _reduce_extreme(
    op: str, x: TensorLike, axis: AxesLike, keepdims: bool, *, largest: bool
) -> Tensor:
    x, dims = reduction_arguments(op, x, axis, REAL)
    keys = extreme(widened(as_sort_keys(x)), dims, largest=largest)
    return from_sort_keys(without_dims(keys, dims, keepdims), x.dtype).to(x.dtype)


def reduce_sum(
    input_tensor: TensorLike, axis: AxesLike = None, keepdims: bool = False, name: str | None = None
) -> Tensor:
    """The sum over `axis`. Integers keep their dtype, and wrap.

    Gradient: each element gets its sum's g.
    """
    x, dims = reduction_arguments("reduce_sum", input_tensor, axis, NUMBERS)
    sums = total(widened(as_signed_bits(x)), dims)
    return with_dtype_of(without_dims(sums, dims, keepdims), x.dtype)


def reduce_mean(
    input_tensor: TensorLike, axis: AxesLike = None, keepdims: bool = False, name: str | None = None
) -> Tensor:
    """The mean over `axis`. Integers round towards zero. An empty mean is NaN, or an integer 0.

    Gradient: each element gets its mean's g over the count.
    """
    x, dims = reduction_arguments("reduce_mean", input_tensor, axis, NUMBERS)
    means = _integer_mean(x, dims) if x.dtype in INTEGERS else _mean(widened(x), dims)
    return with_dtype_of(without_dims(means, dims, keepdims), x.dtype)


def reduce_prod(
    input_tensor: TensorLike, axis: AxesLike = None, keepdims: bool = False, name: str | None = None
) -> Tensor:
    """The product over `axis`. Integers keep their dtype, and wrap.

    Gradient: g times the product of the other elements. Nothing is divided, so it is exact with
    zeros and where the whole product underflows.
    """
    x, dims = reduction_arguments("reduce_prod", input_tensor, axis, NUMBERS)
    products = _product(widened(as_signed_bits(x)), dims)
    return with_dtype_of(without_dims(products, dims, keepdims), x.dtype)


def reduce_min(
    input_tensor: TensorLike, axis: AxesLike = None, keepdims: bool = False, name: str | None = None
) -> Tensor:
    """The minimum over `axis`. NaN propagates. An empty one is inf, or the largest integer.

    Gradient: (x == out) / count·g, so ties share g evenly and a NaN result gives NaN.
    """
    return _reduce_extreme("reduce_min", input_tensor, axis, keepdims, largest=False)


def reduce_max(
    input_tensor: TensorLike, axis: AxesLike = None, keepdims: bool = False, name: str | None = None
) -> Tensor:
    """The maximum over `axis`. NaN propagates. An empty one is −inf, or the lowest integer.

    Gradient: (x == out) / count·g, so ties share g evenly and a NaN result gives NaN.
    """
    return _reduce_extreme("reduce_max", input_tensor, axis, keepdims, largest=True)


def reduce_variance(
    input_tensor: TensorLike, axis: AxesLike = None, keepdims: bool = False, name: str | None = None
) -> Tensor:
    """The mean of |x − mean|² over `axis`: divided by the count, not by one less. It is real.

    Gradient: 2g·(x − mean) / count.
    """
    x, dims = reduction_arguments("reduce_variance", input_tensor, axis, INEXACT)
    return narrowed_like(without_dims(_variance(widened(x), dims), dims, keepdims), x)


def reduce_std(
    input_tensor: TensorLike, axis: AxesLike = None, keepdims: bool = False, name: str | None = None
) -> Tensor:
    """The square root of `reduce_variance`.

    Gradient: g·(x − mean) / (count·out). Where all elements are equal it is NaN, unless g is 0.
    """
    x, dims = reduction_arguments("reduce_std", input_tensor, axis, INEXACT)
    return narrowed_like(without_dims(Sqrt.call(_variance(widened(x), dims)), dims, keepdims), x)


def narrowed_like(result: Tensor, x: Tensor) -> Tensor:
    """Undoes `widened`. The real result of a complex `x` stays real."""
    return result if x.is_complex() else result.to(x.dtype)
