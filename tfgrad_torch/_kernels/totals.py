"""Sums over axes, for the shortcuts. They take float32 or float64, and have no derivative."""

import torch
from torch import Tensor

from .._core.arguments.convert import Dims
from .._core.dispatch.binding import define_helper
from .terms import term


def _portable(x: Tensor, dim: int, keepdims: bool, squares: bool) -> Tensor:
    return (x * x if squares else x).sum(tuple(range(dim, 0)), keepdims).contiguous()


# Over the axes from `dim`, which is negative, to the last.
_totals = define_helper(
    "totals", "(Tensor x, int dim, bool keepdims, bool squares) -> Tensor", _portable, _portable
)


def _suits_kernel(x: Tensor, dims: Dims) -> bool:
    """Whether each sum is of one stretch of the CPU's memory."""
    return bool(dims) and min(dims) == -len(dims) and x.is_cpu and x.is_contiguous()


def summed(x: Tensor, dims: Dims, keepdims: bool) -> Tensor:
    """For one axis or more."""
    if _suits_kernel(x, dims):
        return _totals(x, -len(dims), keepdims, False)
    return torch.sum(x, dims, keepdims)


def summed_squares(x: Tensor, dims: Dims, keepdims: bool) -> Tensor:
    if _suits_kernel(x, dims):
        return _totals(x, -len(dims), keepdims, True)
    shape = [1 if dim in dims else x.shape[dim] for dim in range(-x.dim(), 0)]
    sums = term("square", x, x, x.new_zeros(shape), True)
    return sums if keepdims else sums.squeeze_(dims)
