"""Writing by index. The last axis of `indices` holds coordinates, which must not be negative."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from .._checks import common_device
from .._convert import SizeLike, TensorLike, as_indices, as_operands, as_size, as_tensor
from .._dtypes import ANY, INDICES, NUMBERS, DTypes, as_signed_bits, dtype_name, widened
from .arguments import IntegersLike, as_dim, as_list, check_fits_memory, check_has_axes
from .row_ids import RowIds, as_policy, indexed_sizes
from .segment_frame import UnsortedSegmentSum
from .stitch import DynamicStitch
from .unsigned import with_dtype_of


def _targets(
    op: str, indices: Tensor, updates: Tensor, name: str, shape: Sequence[int], policy: str
) -> tuple[Tensor, int]:
    """The row of each update, and the number of rows, once the indexed axes are merged."""
    sizes = indexed_sizes(op, indices, name, shape, 0)
    wanted = [*indices.shape[:-1], *shape[len(sizes) :]]
    if list(updates.shape) != wanted:
        raise ValueError(
            f"{op}: updates has shape {list(updates.shape)}, but indices of shape "
            f"{list(indices.shape)} and {name} {list(shape)} call for {wanted}"
        )
    return RowIds.call(indices, sizes, True, as_policy(op, policy), op), math.prod(sizes)


def scatter_nd(
    indices: TensorLike,
    updates: TensorLike,
    shape: IntegersLike,
    bad_indices_policy: str = "",
    name: str | None = None,
) -> Tensor:
    """Zeros of `shape`, with each slice of `updates` added at its coordinates. Repeats add up.

    With `bad_indices_policy="IGNORE"`, an index out of range is dropped instead of an error.

    Gradient: each update gets g at its coordinates.
    """
    op = "scatter_nd"
    updates = as_tensor(op, "updates", updates, ANY, beside=indices)
    indices = as_indices(op, "indices", indices, beside=updates)
    common_device(op, {"indices": indices, "updates": updates})
    sizes = [as_size(op, f"shape[{axis}]", size) for axis, size in enumerate(as_list(shape))]
    check_fits_memory(op, "shape", sizes, sizes, updates)
    ids, rows = _targets(op, indices, updates, "shape", sizes, bad_indices_policy)
    if updates.dtype == torch.bool:
        return UnsortedSegmentSum.call(updates.int(), ids, rows).reshape(sizes) != 0
    return UnsortedSegmentSum.call(updates, ids, rows).reshape(sizes)


def _convert(
    op: str, tensor: TensorLike, indices: TensorLike, updates: TensorLike, dtypes: DTypes
) -> tuple[Tensor, Tensor, Tensor]:
    was_tensor = isinstance(tensor, Tensor) or isinstance(updates, Tensor)
    tensor, updates = as_operands(op, tensor, updates, dtypes, ("tensor", "updates"))
    if not was_tensor and isinstance(indices, Tensor):
        tensor, updates = tensor.to(indices.device), updates.to(indices.device)
    indices = as_indices(op, "indices", indices, beside=tensor)
    check_has_axes(op, "tensor", tensor)
    common_device(op, {"tensor": tensor, "indices": indices, "updates": updates})
    return tensor, indices, updates


def tensor_scatter_nd_add(
    tensor: TensorLike,
    indices: TensorLike,
    updates: TensorLike,
    bad_indices_policy: str = "",
    name: str | None = None,
) -> Tensor:
    """A copy of `tensor` with each slice of `updates` added at its coordinates. Repeats add up.

    With `bad_indices_policy="IGNORE"`, an index out of range is dropped instead of an error.

    Gradient: `tensor` gets g, and each update gets g at its coordinates.
    """
    op = "tensor_scatter_nd_add"
    tensor, indices, updates = _convert(op, tensor, indices, updates, NUMBERS)
    ids, rows = _targets(op, indices, updates, "tensor of shape", tensor.shape, bad_indices_policy)
    sums = UnsortedSegmentSum.call(widened(as_signed_bits(updates)), ids, rows)
    return with_dtype_of(as_signed_bits(tensor) + sums.reshape(tensor.shape), tensor.dtype)


def tensor_scatter_nd_update(
    tensor: TensorLike, indices: TensorLike, updates: TensorLike, name: str | None = None
) -> Tensor:
    """A copy of `tensor` with each slice of `updates` written at its coordinates.

    The last write to a place wins, on every device.

    Gradient: whatever ends up in the result gets its g, and whatever was overwritten exactly 0.
    """
    op = "tensor_scatter_nd_update"
    tensor, indices, updates = _convert(op, tensor, indices, updates, ANY)
    ids, rows = _targets(op, indices, updates, "tensor of shape", tensor.shape, "DEFAULT")
    table = tensor.reshape(rows, *tensor.shape[indices.shape[-1] :])
    every_row = torch.arange(rows, device=tensor.device)
    return DynamicStitch.call([every_row, ids], [table, updates], rows, False).reshape(tensor.shape)


def one_hot(
    indices: TensorLike,
    depth: SizeLike,
    on_value: TensorLike | None = None,
    off_value: TensorLike | None = None,
    axis: SizeLike | None = None,
    dtype: torch.dtype | None = None,
    name: str | None = None,
) -> Tensor:
    """A new axis of length `depth` with `on_value` (1) at each index and `off_value` (0) elsewhere.

    An index outside [0, depth), such as −1, gives a row of `off_value`. The new axis is the last
    by default. The dtype is `dtype`, or else that of the two values, or else float32.

    Gradient: none, not even for the two values.
    """
    op = "one_hot"
    if not isinstance(indices, (list, tuple, range)):
        indices = as_tensor(op, "indices", indices, (torch.uint8, torch.int8, *INDICES)).long()
    indices = as_indices(op, "indices", indices, beside=on_value)
    depth = as_size(op, "depth", depth)
    dim = as_dim(op, "axis", -1 if axis is None else axis, indices.dim() + 1)
    on, off = _on_and_off(on_value, off_value, dtype)
    device = common_device(op, {"indices": indices, "on_value": on, "off_value": off})
    places = indices.to(device, torch.int64).unsqueeze(dim)
    shape = list(places.shape)
    shape[dim] = depth
    dtype, on, off = on.dtype, as_signed_bits(on.to(device)), as_signed_bits(off.to(device))
    check_fits_memory(op, "depth", depth, shape, off)
    if not torch.compiler.is_compiling() and depth == 0:
        return with_dtype_of(off.new_empty(shape), dtype)
    inside = places.clamp(0, depth - 1)
    rows = off.expand(shape).scatter(dim, inside, torch.where(inside == places, on, off))
    return with_dtype_of(rows, dtype)


def _on_and_off(
    on: TensorLike | None, off: TensorLike | None, dtype: torch.dtype | None
) -> tuple[Tensor, Tensor]:
    """The two values as constant 0-d tensors of the result's dtype."""
    op = "one_hot"
    if dtype is None:
        if on is not None and off is not None:
            dtype = as_operands(op, on, off, ANY, ("on_value", "off_value"))[0].dtype
        elif on is not None:
            dtype = as_tensor(op, "on_value", on, ANY).dtype
        else:
            dtype = torch.float32 if off is None else as_tensor(op, "off_value", off, ANY).dtype
    elif dtype not in ANY:
        raise TypeError(f"{op}: dtype is {dtype!r}, but must be a number or bool dtype of PyTorch")
    return _as_value("on_value", on, 1, dtype), _as_value("off_value", off, 0, dtype)


def _as_value(argument: str, value: TensorLike | None, default: int, dtype: torch.dtype) -> Tensor:
    like = torch.scalar_tensor(default, dtype=dtype, device="cpu")
    if value is None:
        return like
    value = as_operands("one_hot", like, value, ANY, ("dtype", argument))[1]
    if value.dim() != 0:
        raise ValueError(f"one_hot: {argument} must be 0-d, but has shape {list(value.shape)}")
    if value.dtype != dtype:
        raise TypeError(
            f"one_hot: {argument} has dtype {dtype_name(value.dtype)}, "
            f"but dtype is {dtype_name(dtype)}"
        )
    return value.detach()
