"""Norms."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..._core.arguments.convert import (
    AxesLike,
    Dims,
    TensorLike,
    as_dims,
    as_list,
    as_tensor,
    scalar_like,
)
from ..._core.arguments.dtypes import INEXACT, INTEGERS, NUMBERS, as_signed_bits, widened
from ..._core.arguments.unsigned import with_dtype_of
from ..._core.dispatch.binding import (
    Context,
    Derivatives,
    Saved,
    bind,
    is_first_order,
    only_tangent,
)
from ..._core.dispatch.shortcuts import Nonlinear, is_quick, shortcut
from ..._core.distributed import shards
from ..._core.surface.registry import op
from ..._core.surface.releases import DEFAULT, Rules
from ..._kernels.axes import (
    as_bound,
    extreme,
    narrowed_like,
    reduction_arguments,
    sum_of_squares,
    total,
    with_dims,
    without_dims,
)
from ..._kernels.batching import LeadingBatch
from ..._kernels.terms import term
from ..._kernels.totals import summed_squares
from .arithmetic import Maximum, Pow
from .guarded import DivNoNan, Xdivy
from .unary import Abs, Rsqrt, Sqrt


@bind("reduce_euclidean_norm")
class ReduceEuclideanNorm(LeadingBatch[[Tensor, Sequence[int], bool]]):
    """The real norm over `dims`, which are negative and are kept."""

    signature = "(Tensor x, int[] dims, bool guards_zero) -> Tensor"
    fuses = True

    @classmethod
    def portable(cls, x: Tensor, dims: Sequence[int], guards_zero: bool) -> Tensor:
        return sum_of_squares(x, tuple(dims)).sqrt().contiguous()

    @classmethod
    def save(
        cls, ctx: Context, out: Tensor, x: Tensor, dims: Sequence[int], guards_zero: bool
    ) -> Saved:
        ctx.dims, ctx.guards_zero = tuple(dims), guards_zero
        return x, out

    @staticmethod
    def _direction(ctx: Context, x: Tensor, out: Tensor) -> Tensor:
        return DivNoNan.call(x, out.to(x.dtype)) if ctx.guards_zero else x / out

    @classmethod
    def pullback(cls, ctx: Context, saved: Saved, g: Tensor) -> Derivatives:
        x, out = saved
        if ctx.guards_zero:
            return cls._direction(ctx, x, out) * g, None, None
        if is_first_order(g):
            return x / (out / g), None, None
        # A zero g multiplies instead, since dividing by it would make the Hessian NaN.
        is_zero = g == 0
        return x / (out / torch.where(is_zero, 1, g)) * torch.where(is_zero, g, 1), None, None

    @classmethod
    def pushforward(cls, ctx: Context, saved: Saved, tangents: Derivatives) -> Tensor:
        terms = cls._direction(ctx, *saved).conj_physical() * only_tangent(tangents)
        return total(terms.real if terms.is_complex() else terms, ctx.dims)


@op("math.reduce_euclidean_norm", "reduce_euclidean_norm", sharding=shards.reducing("input_tensor"))
def reduce_euclidean_norm(
    input_tensor: TensorLike,
    axis: AxesLike = None,
    keepdims: bool = False,
    name: str | None = None,
    *,
    rules: Rules = DEFAULT,
) -> Tensor:
    """The square root of the sum of |x|² over `axis`, in the input's dtype. Integers round down.

    Gradient: x / (out / g), which is NaN where the norm is 0. Under `compat("2.22")` it is
    0 there, and up to 2.0 there is none.
    """
    x, dims = reduction_arguments("reduce_euclidean_norm", input_tensor, axis, NUMBERS)
    if x.dtype in INTEGERS:
        # The sum wraps in the dtype, as TensorFlow's does, and may come out negative.
        squares = with_dtype_of(sum_of_squares(as_signed_bits(x), dims), x.dtype)
        out = squares.double().clamp(min=0).sqrt()
    else:
        x = x if rules.euclidean_norm_is_connected else x.detach()
        out = ReduceEuclideanNorm.call(widened(x), dims, rules.norm_guards_zero)
    return without_dims(out, dims, keepdims).to(x.dtype)


@op("norm", "linalg.norm", sharding=shards.reducing("tensor"))
def norm(
    tensor: TensorLike,
    ord: Any = "euclidean",
    axis: AxesLike = None,
    keepdims: bool | None = None,
    name: str | None = None,
    *,
    rules: Rules = DEFAULT,
) -> Tensor:
    """A vector norm over one axis or all, or a matrix norm over a pair of axes.

    `ord` is "euclidean" or a positive number, inf included. For matrices it is "euclidean",
    "fro", 1 (the largest sum along the first axis of the pair), inf (along the second) or 2 (the
    largest singular value; NaN if an element is not finite). A complex input gives a real result,
    unless the norm is euclidean.

    Gradient: that of the norm's formula in `abs`, `sqrt`, `pow` and `reduce_max`. At a euclidean
    norm of 0 it is NaN unless g is 0; under `compat("2.22")` it is 0.
    """
    x = as_tensor("norm", "tensor", tensor, INEXACT)
    dims = as_dims("norm", "axis", axis, x.dim())
    if axis is not None and len(dims) not in (1, 2):
        raise ValueError(f"norm: axis is {as_list(axis)}, but must be None, one axis or a pair")
    is_matrix = axis is not None and len(dims) == 2
    _check_order(ord, is_matrix)
    wide = widened(x)
    if ord in ("euclidean", "fro") or (ord == 2 and not is_matrix):
        if rules.norm_guards_zero:
            return without_dims(_guarded_norm(wide, dims), dims, keepdims).to(x.dtype)
        return with_dtype_of(_Norm.call(wide, dims, keepdims), x.dtype)
    out = _matrix_norm(wide, ord, dims) if is_matrix else _vector_norm(wide, ord, dims)
    return narrowed_like(without_dims(out, dims, keepdims), x)


def _check_order(ord: Any, is_matrix: bool) -> None:
    if is_matrix and ord not in ("euclidean", "fro", 1, 2, math.inf):
        raise ValueError(
            f"norm: ord is {ord!r}, but for a matrix must be 'euclidean', 'fro', 1, 2 or inf"
        )
    is_number = isinstance(ord, (int, float, np.integer, np.floating))
    if not is_matrix and not (ord > 0 if is_number else ord == "euclidean"):
        raise ValueError(
            f"norm: ord is {ord!r}, but for a vector must be 'euclidean' or a positive number"
        )


@shortcut
class _Norm(Nonlinear):
    @staticmethod
    def formula(x: Tensor, dims: Dims, keepdims: bool) -> Tensor:
        return without_dims(Sqrt.call(sum_of_squares(x, dims)), dims, keepdims)

    @staticmethod
    def value(x: Tensor, dims: Dims, keepdims: bool) -> tuple[Tensor, Tensor]:
        out = summed_squares(x, dims, bool(keepdims)).sqrt_()
        return out, out

    @staticmethod
    def dx(g: Tensor, x: Tensor, out: Tensor, dims: Dims, keepdims: bool) -> Tensor:
        return x * with_dims(Xdivy.run(g, out), dims, keepdims or len(dims) == x.dim())


def _guarded_norm(x: Tensor, dims: Dims) -> Tensor:
    squares = sum_of_squares(x, dims)
    # The maximum changes no value. It passes no gradient to a NaN sum, as in TensorFlow.
    return torch.where(squares == 0, 0, Sqrt.call(Maximum.call(squares, scalar_like(0, squares))))


def _vector_norm(x: Tensor, ord: float, dims: Dims) -> Tensor:
    sizes = Abs.call(x)
    if ord == 1:
        return total(sizes, dims)
    if ord == math.inf:
        return extreme(sizes, dims, largest=True)
    powers = total(Pow.call(sizes, scalar_like(ord, sizes)), dims)
    return Pow.call(powers, scalar_like(1 / ord, sizes))


def _matrix_norm(x: Tensor, ord: float, dims: Dims) -> Tensor:
    if ord != 2:
        summed, compared = dims if ord == 1 else dims[::-1]
        return extreme(total(Abs.call(x), (summed,)), (compared,), largest=True)
    matrices = x.movedim(dims, (-2, -1))
    # PyTorch's SVD raises on inf and NaN. Such a matrix gets a NaN norm and a NaN gradient.
    is_finite = matrices.isfinite().all(-1, keepdim=True).all(-2, keepdim=True)
    singular = torch.linalg.svdvals(torch.where(is_finite, matrices, 0))
    largest = extreme(Abs.call(singular), (-1,), largest=True).unsqueeze(-1)
    spoiled = total(torch.where(is_finite, 0, matrices), (-2, -1)) * math.nan
    return torch.where(is_finite, largest, spoiled.real).movedim((-2, -1), dims)


@shortcut
class _Normalize(Nonlinear):
    @staticmethod
    def formula(x: Tensor, dims: Dims, epsilon: TensorLike) -> Tensor:
        squares = sum_of_squares(x, dims)
        least = as_bound("l2_normalize", "epsilon", epsilon, "x", x, squares)
        return x * Rsqrt.call(Maximum.call(squares, least))

    @staticmethod
    def value(x: Tensor, dims: Dims, epsilon: float) -> tuple[Tensor, Tensor, Tensor]:
        squares = summed_squares(x, dims, True)
        scale = squares.clamp(min=epsilon).rsqrt_()
        return x * scale, squares, scale

    @staticmethod
    def dx(
        g: Tensor, x: Tensor, squares: Tensor, scale: Tensor, dims: Dims, epsilon: float
    ) -> Tensor:
        d_scale = term("deviation", g, x, torch.zeros_like(scale), True)
        d_squares = term("rsqrt_dx", d_scale, scale, scale, False)
        least = scalar_like(epsilon, x)
        d_squares = Maximum.fused_backward(d_squares, squares, least, True, False)[0]
        return (g * scale).addcmul_(x, d_squares, value=2)


@op(
    "math.l2_normalize",
    "nn.l2_normalize",
    "linalg.l2_normalize",
    "l2_normalize",
    sharding=shards.along("x"),
)
def l2_normalize(
    x: TensorLike,
    axis: AxesLike = None,
    epsilon: TensorLike = 1e-12,
    name: str | None = None,
    dim: AxesLike = None,
) -> Tensor:
    """x·rsqrt(maximum(sum of |x|² over `axis`, epsilon)). `dim` is an old name of `axis`.

    `epsilon` bounds the squared norm, where PyTorch's `normalize` bounds the norm.

    Gradient: that of the formula; g / sqrt(epsilon) where the bound applies.
    """
    op = "l2_normalize"
    if dim is not None and axis is not None:
        raise ValueError(f"{op}: axis is {axis} and dim is {dim}, but only one may be given")
    x = as_tensor(op, "x", x, INEXACT)
    dims = as_dims(op, "axis", axis if dim is None else dim, x.dim())
    if is_quick(x) and type(epsilon) is float and 0 <= epsilon < 1e18:
        return _Normalize.apply(x, dims, epsilon)
    return _Normalize.formula(widened(x), dims, epsilon).to(x.dtype)
