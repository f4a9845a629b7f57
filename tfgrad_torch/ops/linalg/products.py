"""Products of matrices and tensors. Under autocast they run in its dtype, as PyTorch's do."""

import operator

import torch
from torch import Tensor

from ..._core.arguments.checks import check_has_axes
from ..._core.arguments.convert import (
    DTypeLike,
    IntegersLike,
    TensorLike,
    as_dims,
    as_dtype,
    as_list,
    as_operands,
    as_size,
    as_tensor,
    brief,
    is_scalar,
)
from ..._core.arguments.dtypes import ANY, INDICES, INEXACT, DTypes
from ..._core.distributed import shards
from ..._core.surface.registry import op
from ..._kernels.integer_products import multiplied
from ..._kernels.products import product, suits_product

_DTYPES = INEXACT + INDICES
_QUANTIZED = (torch.int8, torch.uint8)


def as_matrices(op: str, argument: str, value: TensorLike, dtypes: DTypes = ANY) -> Tensor:
    x = as_tensor(op, argument, value, dtypes)
    if x.dim() < 2:
        raise ValueError(
            f"{op}: {argument} must have at least two axes, but has shape {list(x.shape)}"
        )
    return x


def _turned(op: str, argument: str, x: Tensor, transposes: bool, is_adjoint: bool) -> Tensor:
    if transposes and is_adjoint:
        raise ValueError(f"{op}: transpose_{argument} and adjoint_{argument} are both True")
    x = as_matrices(op, argument, x)
    return x.conj_physical().mT if is_adjoint else x.mT if transposes else x


def _dequantized(argument: str, value: TensorLike, other: TensorLike, dtype: torch.dtype) -> Tensor:
    x = as_tensor("matmul", argument, value, beside=other)
    return x.to(dtype) if x.dtype in _QUANTIZED or not isinstance(value, Tensor) else x


@op("linalg.matmul", "matmul", thin=True, sharding=shards.multiplying, autocasts=True)
def matmul(
    a: TensorLike,
    b: TensorLike,
    transpose_a: bool = False,
    transpose_b: bool = False,
    adjoint_a: bool = False,
    adjoint_b: bool = False,
    a_is_sparse: bool = False,
    b_is_sparse: bool = False,
    output_type: DTypeLike | None = None,
    grad_a: bool = False,
    grad_b: bool = False,
    name: str | None = None,
) -> Tensor:
    """The product of the matrices in the last two axes. The other axes broadcast.

    Integers wrap. With `output_type`, either operand may have 8-bit integers, which are cast to it.
    The hints `a_is_sparse`, `b_is_sparse`, `grad_a` and `grad_b` change no value.

    Gradient: g·bᴴ and aᴴ·g.
    """
    if output_type is not None:
        wanted = as_dtype("matmul", "output_type", output_type, _DTYPES)
        a, b = _dequantized("a", a, b, wanted), _dequantized("b", b, a, wanted)
    a, b = as_operands("matmul", a, b, _DTYPES, ("a", "b"))
    if output_type is not None:
        as_dtype("matmul", "output_type", output_type, (a.dtype,))
    a = _turned("matmul", "a", a, transpose_a, adjoint_a)
    b = _turned("matmul", "b", b, transpose_b, adjoint_b)
    return product(a, b) if suits_product(a, b) else multiplied(torch.matmul, a, b)


@op("linalg.matvec", thin=True, autocasts=True)
def matvec(
    a: TensorLike,
    b: TensorLike,
    transpose_a: bool = False,
    adjoint_a: bool = False,
    a_is_sparse: bool = False,
    b_is_sparse: bool = False,
    name: str | None = None,
) -> Tensor:
    """The matrices of a times the vectors in the last axis of b.

    Gradient: as for `matmul`.
    """
    a, b = as_operands("matvec", a, b, _DTYPES, ("a", "b"))
    check_has_axes("matvec", "b", b)
    a = _turned("matvec", "a", a, transpose_a, adjoint_a)
    return multiplied(torch.matmul, a, b[..., None])[..., 0]


@op("linalg.tensordot", "tensordot", thin=True, autocasts=True)
def tensordot(a: TensorLike, b: TensorLike, axes: IntegersLike, name: str | None = None) -> Tensor:
    """The sum of products over the last `axes` axes of a and the first of b, or over two lists.

    Gradient: that of the sum.
    """
    op = "tensordot"
    a, b = as_operands(op, a, b, _DTYPES, ("a", "b"))
    if is_scalar(axes):
        count = operator.index(as_size(op, "axes", axes))  # type: ignore[arg-type]
        axes = [list(range(-count, 0)), list(range(count))]
    if len(as_list(axes)) != 2:
        raise ValueError(f"{op}: axes is {brief(axes)}, but must be an integer or a pair")
    a_dims, b_dims = (
        as_dims(op, "axes", each, x.dim()) for each, x in zip(as_list(axes), (a, b), strict=True)
    )
    # PyTorch would broadcast a size of 1.
    if [a.shape[dim] for dim in a_dims] != [b.shape[dim] for dim in b_dims]:
        raise ValueError(
            f"{op}: axes is {brief(axes)}, but a of shape {list(a.shape)} and b of shape "
            f"{list(b.shape)} differ there"
        )
    return multiplied(lambda x, y: torch.tensordot(x, y, [list(a_dims), list(b_dims)]), a, b)


@op("linalg.matrix_transpose", thin=True)
def matrix_transpose(a: TensorLike, name: str | None = None, conjugate: bool = False) -> Tensor:
    """The last two axes swapped.

    Gradient: g, transposed.
    """
    return _turned(
        "matrix_transpose", "a", as_tensor("matrix_transpose", "a", a), not conjugate, conjugate
    )
