"""Turns what callers pass (tensors, arrays, lists, numbers) into checked tensors and sizes."""

import operator
from collections.abc import Sequence
from typing import Any, TypeAlias, TypeGuard

import numpy as np
import torch
from torch import Tensor

from ._checks import check_dtype, check_size
from ._dtypes import INDICES, INTEGERS, DTypes, dtype_name

TensorLike: TypeAlias = Tensor | np.ndarray[Any, Any] | np.generic | Sequence[Any] | complex
SizeLike: TypeAlias = int | Tensor | np.integer[Any]

_NUMBERS = (int, float, complex, torch.SymInt, torch.SymFloat)
_TYPED = (Tensor, np.ndarray, np.generic)


def is_ready(value: Any, allowed: DTypes) -> TypeGuard[Tensor]:
    return isinstance(value, Tensor) and value.dtype in allowed and value.layout is torch.strided


def as_tensor(
    op: str, argument: str, value: TensorLike, allowed: DTypes, beside: Any = None
) -> Tensor:
    """`value` as a tensor of an allowed dtype. What has no device takes that of `beside`."""
    if is_ready(value, allowed):
        return value
    if not isinstance(value, Tensor):
        value = _beside(_from_host(op, argument, value), beside)
    elif value.layout is not torch.strided:
        raise TypeError(f"{op}: {argument} has layout {value.layout}, but must be dense")
    check_dtype(op, argument, value, allowed)
    return value


def as_indices(op: str, argument: str, value: TensorLike, beside: Any = None) -> Tensor:
    """`value` as int32 or int64 indices."""
    if is_ready(value, INDICES):
        return value
    if isinstance(value, (list, tuple, range)) and not _leaves(value):
        value = _beside(_from_host(op, argument, value).to(torch.int32), beside)
    return as_tensor(op, argument, value, INDICES, beside)


def as_size(op: str, argument: str, value: SizeLike, minimum: int = 0) -> int:
    """`value` as a count, which may be symbolic while compiling."""
    if type(value) is int and not torch.compiler.is_compiling() and minimum <= value < 2**63:
        return value
    size: Any = value
    if isinstance(size, Tensor) and size.dim() == 0 and size.dtype in INTEGERS:
        size = size.item()
        if torch.compiler.is_compiling():
            torch._check(size >= minimum)
    elif isinstance(size, (np.integer, np.ndarray)) and size.ndim == 0 and size.dtype.kind in "iu":
        size = operator.index(size)
    if isinstance(size, bool) or not isinstance(size, (int, torch.SymInt)):
        raise TypeError(f"{op}: {argument} must be an integer, but is {value!r}")
    if not torch.compiler.is_compiling():
        check_size(op, argument, size, minimum)
        if isinstance(size, int) and size >= 2**63:
            raise RuntimeError(f"{op}: {argument} is {size}, which is too large to allocate")
    return size  # type: ignore[return-value]


def as_operands(
    op: str, x: TensorLike, y: TensorLike, allowed: DTypes, names: tuple[str, str] = ("x", "y")
) -> tuple[Tensor, Tensor]:
    """Two operands as tensors of one allowed dtype. Python values take the other's dtype."""
    if is_ready(x, allowed) and is_ready(y, (x.dtype,)):
        return x, y
    if _kind_of_operand(x) >= _kind_of_operand(y):
        first = as_tensor(op, names[0], x, allowed, beside=y)
        second = _as_second_operand(op, names[1], y, allowed, first)
    else:
        second = as_tensor(op, names[1], y, allowed, beside=x)
        first = _as_second_operand(op, names[0], x, allowed, second)
    if first.dtype == second.dtype:
        return first, second
    dtype = _promote(op, names, first, second)
    return first.to(dtype), second.to(dtype)


def _as_second_operand(
    op: str, argument: str, value: Any, allowed: DTypes, other: Tensor
) -> Tensor:
    if isinstance(value, _TYPED):
        return as_tensor(op, argument, value, allowed, beside=other)
    if _kind_of_operand(value) > _kind(other.dtype):
        raise TypeError(
            f"{op}: {argument} is {_brief(value)}, which does not fit the other operand's dtype, "
            f"{dtype_name(other.dtype)}"
        )
    return _beside(_from_host(op, argument, value, other.dtype), other)


def _kind(dtype: torch.dtype) -> int:
    return 2 if dtype.is_complex else 1 if dtype.is_floating_point else 0


def _kind_of_operand(value: Any) -> int:
    """Orders operands by their say in the dtype: integer, float, complex, then typed ones."""
    if isinstance(value, _TYPED):
        return 3
    kind = 0
    for leaf in _leaves(value):
        if isinstance(leaf, Tensor):
            kind = max(kind, _kind(leaf.dtype))
        elif isinstance(leaf, (complex, np.complexfloating)):
            kind = 2
        elif isinstance(leaf, (float, np.floating, torch.SymFloat)):
            kind = max(kind, 1)
    return kind


def _promote(op: str, names: tuple[str, str], x: Tensor, y: Tensor) -> torch.dtype:
    """`torch.result_type`, in a form that Dynamo traces."""
    if (x.dim() == 0) != (y.dim() == 0):
        scalar, full = (x.dtype, y.dtype) if x.dim() == 0 else (y.dtype, x.dtype)
        if _kind(scalar) <= _kind(full):
            return full
        if full.is_floating_point:
            return torch.promote_types(full, torch.complex64)
    try:
        return torch.promote_types(x.dtype, y.dtype)
    except RuntimeError:
        raise TypeError(
            f"{op}: {names[0]} of dtype {dtype_name(x.dtype)} and {names[1]} of dtype "
            f"{dtype_name(y.dtype)} have no common dtype"
        ) from None


def _leaves(value: Any) -> list[Any]:
    if isinstance(value, (list, tuple, range)):
        return [leaf for item in value for leaf in _leaves(item)]
    return [value]


def _brief(value: Any) -> str:
    text = repr(value)
    return text if len(text) <= 60 else text[:57] + "..."


def _beside(tensor: Tensor, other: Any) -> Tensor:
    # A 0-d CPU tensor goes with any device, and moving it would cost a transfer.
    return tensor.to(other.device) if isinstance(other, Tensor) and tensor.dim() > 0 else tensor


def _from_host(op: str, argument: str, value: Any, dtype: torch.dtype | None = None) -> Tensor:
    try:
        if isinstance(value, (np.ndarray, np.generic)):
            return _from_numpy(value)
        if isinstance(value, _NUMBERS):
            return _from_number(value, dtype)
        return _from_sequence(value, dtype)
    except (TypeError, ValueError, RuntimeError, OverflowError) as error:
        kind = ValueError if isinstance(value, (list, tuple, *_NUMBERS)) else TypeError
        raise kind(
            f"{op}: {argument} is {_brief(value)}, which cannot be made a tensor: {error}"
        ) from None


def _from_numpy(value: Any) -> Tensor:
    if torch.compiler.is_dynamo_compiling():
        return torch.as_tensor(value)
    # A copy, since PyTorch takes no negative strides, foreign byte order or read-only memory,
    # and could not tell if the caller changed the array before the backward pass.
    array = np.array(value, dtype=value.dtype.newbyteorder("="), order="C")
    if array.dtype.name == "bfloat16":
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)


def _from_number(value: Any, dtype: torch.dtype | None) -> Tensor:
    if dtype is None and isinstance(value, bool):
        dtype = torch.bool
    elif dtype is None and isinstance(value, (int, torch.SymInt)):
        dtype = torch.int32 if -(2**31) <= value < 2**31 else torch.int64
    if dtype in INTEGERS and isinstance(value, int):
        limits = torch.iinfo(dtype)
        if not limits.min <= value <= limits.max:
            raise ValueError(f"it is out of range for {dtype_name(dtype)}")
    if isinstance(value, (torch.SymInt, torch.SymFloat)):
        return torch.scalar_tensor(value, dtype=dtype, device="cpu")  # type: ignore[arg-type]
    return torch.tensor(value, dtype=dtype, device="cpu")


def _from_sequence(value: Any, dtype: torch.dtype | None) -> Tensor:
    leaves = _leaves(value)
    typed = [leaf for leaf in leaves if isinstance(leaf, _TYPED)]
    if typed:
        # Stacked, as TensorFlow does, since torch.tensor would cut tensors from their graph.
        tensors = [leaf for leaf in typed if isinstance(leaf, Tensor)]
        like = tensors[0] if tensors else _from_numpy(typed[0])
        stacked = _stack(value, like)
        return stacked if dtype is None else stacked.to(dtype)
    if dtype is None and leaves and all(type(leaf) is int for leaf in leaves):
        dtype = torch.int32 if min(leaves) >= -(2**31) and max(leaves) < 2**31 else torch.int64
    return torch.tensor(value, dtype=dtype)


def _stack(value: Any, like: Tensor) -> Tensor:
    if isinstance(value, Tensor):
        return value
    if isinstance(value, (list, tuple)):
        return torch.stack([_stack(item, like) for item in value])
    if isinstance(value, _TYPED):
        return _from_numpy(value).to(like.device)
    fits = _kind_of_operand(value) <= _kind(like.dtype)
    return torch.tensor(value, dtype=like.dtype if fits else None, device=like.device)
