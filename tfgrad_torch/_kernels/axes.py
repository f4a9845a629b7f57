"""Reducing over a set of axes, which are kept until `without_dims`.

PyTorch reads an empty `dims` as all axes, so these do not pass it on.
"""

import math

import numpy as np
import torch
from torch import Tensor

from .._core.arguments.checks import check_broadcasts_to, is_zero
from .._core.arguments.convert import (
    AxesLike,
    Dims,
    TensorLike,
    as_dims,
    as_operands,
    as_tensor,
    scalar_like,
)
from .._core.arguments.dtypes import FLOATS, INTEGERS, REAL
from .._core.dispatch.shortcuts import Nonlinear, shortcut
from .._core.torch_internals import assume
from .totals import summed_squares


def reduction_arguments(
    op: str, x: TensorLike, axis: AxesLike, dtypes: tuple[torch.dtype, ...]
) -> tuple[Tensor, Dims]:
    x = as_tensor(op, "input_tensor", x, dtypes)
    return x, as_dims(op, "axis", axis, x.dim())


def total(x: Tensor, dims: Dims) -> Tensor:
    return x.sum(dims, keepdim=True, dtype=x.dtype) if dims else x.clone()


def mean(x: Tensor, dims: Dims) -> Tensor:
    return x.mean(dims, keepdim=True) if dims else x.clone()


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
    assume(padded.shape[dim] != 0)
    return padded


def without_dims(kept: Tensor, dims: Dims, keepdims: bool | None) -> Tensor:
    return kept if keepdims or not dims else kept.squeeze(dims)


def squared_magnitude(x: Tensor) -> Tensor:
    """|x|², which is real, with no root on the way."""
    if x.is_complex():
        return squared_magnitude(x.real) + squared_magnitude(x.imag)
    return x * x


def narrowed_like(result: Tensor, x: Tensor) -> Tensor:
    """Undoes `widened`. The real result of a complex `x` stays real."""
    return result if x.is_complex() or result.dtype == x.dtype else result.to(x.dtype)


def with_dims(reduced: Tensor, dims: Dims, keepdims: bool | None) -> Tensor:
    """Undoes `without_dims`."""
    if not keepdims:
        for dim in dims if len(dims) == 1 else sorted(dims, reverse=True):
            reduced = reduced.unsqueeze(dim)
    return reduced


@shortcut
class _SumOfSquares(Nonlinear):
    @staticmethod
    def formula(x: Tensor, dims: Dims) -> Tensor:
        return total(squared_magnitude(x), dims)

    @staticmethod
    def value(x: Tensor, dims: Dims) -> tuple[Tensor]:
        return (summed_squares(x, dims, True),)

    @staticmethod
    def dx(g: Tensor, x: Tensor, dims: Dims) -> Tensor:
        return x * (g + g)


def sum_of_squares(x: Tensor, dims: Dims) -> Tensor:
    return _SumOfSquares.call(x, dims)


def as_bound(
    op: str, argument: str, value: TensorLike, x_name: str, x: Tensor, norms: Tensor
) -> Tensor:
    """`value` in the dtype of the `norms` that it bounds. It must broadcast to x's shape."""
    if isinstance(value, (int, float)):
        # A product, so that torch.compile keeps the number an input instead of a constant.
        return scalar_like(1, norms) * float(value)
    if isinstance(value, (Tensor, np.ndarray, np.generic)):
        bound = as_tensor(op, argument, value, REAL, beside=x).to(norms.dtype)
    else:
        bound = as_operands(op, norms, value, FLOATS, (x_name, argument))[1]
    check_broadcasts_to(op, argument, bound, x_name, x)
    return bound
