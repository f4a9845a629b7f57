"""Checks on tensors and sizes, worded as the native kernels word them."""

from collections.abc import Sequence

import torch
from torch import Tensor

from .dtypes import INDICES, DTypes, dtype_name
from .plain import PLAIN_TYPES

Shape = Sequence[int]

_CPU = torch.device("cpu")


def check_dtype(op: str, argument: str, tensor: Tensor, allowed: DTypes) -> None:
    if tensor.dtype not in allowed:
        names = ", ".join([dtype_name(dtype) for dtype in allowed])
        raise TypeError(
            f"{op}: {argument} has dtype {dtype_name(tensor.dtype)}, but must be one of {names}"
        )


def check_same_dtype(op: str, name: str, tensor: Tensor, other_name: str, other: Tensor) -> None:
    if tensor.dtype != other.dtype:
        raise ValueError(
            f"{op}: {name} has dtype {dtype_name(tensor.dtype)}, "
            f"but {other_name} has dtype {dtype_name(other.dtype)}"
        )


def common_device(op: str, tensors: dict[str, Tensor]) -> torch.device:
    """The one device of the named tensors. A 0-d CPU tensor goes with any."""
    for tensor in tensors.values():
        if not tensor.is_cpu:
            return _one_device(op, tensors)
    return _CPU


def _one_device(op: str, tensors: dict[str, Tensor]) -> torch.device:
    first_name, device = "", _CPU
    for name, tensor in tensors.items():
        if tensor.is_cpu and tensor.dim() == 0:
            continue
        if not first_name:
            first_name, device = name, tensor.device
        elif tensor.device != device:
            raise ValueError(f"{op}: {name} is on {tensor.device}, but {first_name} is on {device}")
    return device


def broadcast_shape(op: str, x_name: str, x: Tensor, y_name: str, y: Tensor) -> torch.Size:
    try:
        return torch.broadcast_shapes(x.shape, y.shape)
    except RuntimeError:
        raise ValueError(
            f"{op}: {x_name} of shape {list(x.shape)} and {y_name} of shape {list(y.shape)} "
            "do not broadcast"
        ) from None


def same_shape(a: Shape, b: Shape, *, if_unknown: bool) -> bool:
    """Compare shapes that may hold sizes which are only known at run time."""
    # Imported late: it loads sympy, and eager calls on the native kernels never get here.
    from torch.fx.experimental.symbolic_shapes import guard_or_false, guard_or_true

    decide = guard_or_true if if_unknown else guard_or_false
    return len(a) == len(b) and all(decide(m == n) for m, n in zip(a, b, strict=True))


def row_shape(op: str, data_name: str, data: Tensor, ids_name: str, ids: Tensor) -> torch.Size:
    """What is left of `data`'s shape after that of `ids`, which must be its prefix."""
    check_dtype(op, ids_name, ids, INDICES)
    if not same_shape(data.shape[: ids.dim()], ids.shape, if_unknown=True):
        raise ValueError(
            f"{op}: the shape of {ids_name}, {list(ids.shape)}, "
            f"is not a prefix of the shape of {data_name}, {list(data.shape)}"
        )
    return data.shape[ids.dim() :]


def check_size(op: str, argument: str, size: int | torch.SymInt, minimum: int = 0) -> None:
    # A symbolic size is checked by the kernel, when it has a value.
    if not isinstance(size, torch.SymInt) and size < minimum:
        raise ValueError(f"{op}: {argument} is {size}, but must be at least {minimum}")


def check_rank(op: str, argument: str, tensor: Tensor, rank: int) -> None:
    if tensor.dim() != rank:
        raise ValueError(f"{op}: {argument} must be {rank}-D, but has shape {list(tensor.shape)}")


def check_shape(op: str, argument: str, tensor: Tensor, shape: Shape, whose: str = "") -> None:
    is_compiling = torch.compiler.is_compiling()
    if not (
        same_shape(tensor.shape, shape, if_unknown=True)
        if is_compiling
        else tensor.shape == tuple(shape)
    ):
        raise ValueError(
            f"{op}: {argument} has shape {list(tensor.shape)}, but must have "
            f"{f'that of {whose},' if whose else 'shape'} {list(shape)}"
        )


def check_same_shape(op: str, name: str, tensor: Tensor, other_name: str, other: Tensor) -> None:
    check_shape(op, name, tensor, other.shape, other_name)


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


def is_zero(size: int, *, if_unknown: bool) -> bool:
    """`size == 0`, also for a size that a compiled program only learns as it runs."""
    if torch.compiler.is_compiling():
        return same_shape([size], [0], if_unknown=if_unknown)
    return size == 0


def is_concrete(tensor: Tensor) -> bool:
    """Whether `tensor` has storage, unlike a meta tensor or a tracer's stand-in."""
    return type(tensor) in PLAIN_TYPES and not tensor.is_meta


def is_readable(tensor: Tensor) -> bool:
    """Whether a kernel may branch on `tensor`'s values, without waiting for a device."""
    return tensor.is_cpu and is_concrete(tensor)
