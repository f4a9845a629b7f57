"""Checks and conversions for the arguments that are not data: axes, counts and shapes."""

import operator
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
import torch
from torch import Tensor

from .._checks import common_device, same_shape
from .._convert import SizeLike, as_size
from .._portable.rows import check_allocation

IntegersLike: TypeAlias = SizeLike | Sequence[SizeLike] | np.ndarray[Any, Any]
AxesLike: TypeAlias = IntegersLike | None
Dims = tuple[int, ...]


def as_integer(op: str, argument: str, value: Any) -> int:
    """`value` as an integer of either sign, which may be symbolic while compiling."""
    return as_size(op, argument, value, minimum=-(2**63))


def as_dim(op: str, argument: str, value: Any, rank: int) -> int:
    """An axis counted from the end, so that it survives a batch dimension put in front."""
    axis = operator.index(as_integer(op, argument, value))
    if not -rank <= axis < rank:
        raise IndexError(f"{op}: {argument} is {axis}, which is out of range for rank {rank}")
    return axis - rank if axis >= 0 else axis


def as_list(value: Any) -> list[Any]:
    """One integer or several, as a list."""
    if isinstance(value, (Tensor, np.ndarray)) and value.ndim > 0:
        return value.tolist()
    return list(value) if isinstance(value, (list, tuple, range)) else [value]


def as_dims(op: str, argument: str, value: AxesLike, rank: int) -> Dims:
    """Distinct axes in the caller's order, counted from the end. None stands for all."""
    if value is None:
        return tuple(range(-rank, 0))
    axes = as_list(value)
    dims = tuple(as_dim(op, argument, axis, rank) for axis in axes)
    if len(set(dims)) < len(dims):
        raise ValueError(f"{op}: {argument} is {axes}, which repeats an axis")
    return dims


def check_has_axes(op: str, argument: str, tensor: Tensor) -> None:
    if tensor.dim() == 0:
        raise ValueError(f"{op}: {argument} must have at least one axis, but has shape []")


def check_broadcasts_to(op: str, argument: str, tensor: Tensor, name: str, full: Tensor) -> None:
    common_device(op, {name: full, argument: tensor})
    sizes = zip(tensor.shape[::-1], full.shape[::-1], strict=False)
    if tensor.dim() > full.dim() or any(size != whole and size != 1 for size, whole in sizes):
        raise ValueError(
            f"{op}: {argument} of shape {list(tensor.shape)} does not broadcast to "
            f"the shape of {name}, {list(full.shape)}"
        )


def check_fits_memory(
    op: str, argument: str, value: Any, shape: Sequence[int], like: Tensor
) -> None:
    """Refuse an output of `shape`, which `argument` asked for, if no allocation could hold it."""
    if not torch.compiler.is_compiling() and is_concrete(like):
        check_allocation(op, f"{argument} is {value}", 1, [max(size, 1) for size in shape], like)


def is_zero(size: int, *, if_unknown: bool) -> bool:
    """`size == 0`, also for a size that a compiled program only learns as it runs."""
    if torch.compiler.is_compiling():
        return same_shape([size], [0], if_unknown=if_unknown)
    return size == 0


def is_concrete(tensor: Tensor) -> bool:
    """Whether `tensor` has storage, unlike a meta tensor or a tracer's stand-in."""
    return type(tensor) in (Tensor, torch.nn.Parameter) and not tensor.is_meta


def is_readable(tensor: Tensor) -> bool:
    """Whether a kernel may branch on `tensor`'s values, without waiting for a device."""
    return tensor.is_cpu and is_concrete(tensor)
