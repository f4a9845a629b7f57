"""Writing by index. The last axis of `indices` holds coordinates, which must not be negative."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from ..._core.arguments.checks import check_has_axes, common_device
from ..._core.arguments.convert import (
    IntegersLike,
    TensorLike,
    as_indices,
    as_list,
    as_one_dtype,
    as_size,
    as_tensor,
    check_not_traced,
    is_ready,
)
from ..._core.arguments.devices import on_device
from ..._core.arguments.dtypes import (
    ANY,
    COMMON_INTEGERS,
    FLOATS,
    NUMBERS,
    DTypes,
)
from ..._core.arguments.memory import check_fits_memory
from ..._core.dispatch.shortcuts import is_eager
from ..._core.distributed import shards
from ..._core.surface.registry import op
from ..._core.surface.releases import DEFAULT, Rules
from ..._kernels.indexed import AddRows, SetRows, suits_rows
from ..._kernels.row_ids import indexed_sizes, row_ids
from ..._kernels.rows import parked
from ..._kernels.segment import UnsortedSegmentSum
from ..._kernels.writes import overwritten, summed_into


def _indexed_sizes(
    op: str, indices: Tensor, updates: Tensor, name: str, shape: Sequence[int]
) -> list[int]:
    """The sizes of the axes that the coordinates cover, once sure that the updates fit."""
    shape = list(shape)
    sizes = indexed_sizes(op, indices, name, shape, 0)
    wanted = [*indices.shape][:-1] + shape[len(sizes) :]
    if list(updates.shape) != wanted:
        raise ValueError(
            f"{op}: updates has shape {list(updates.shape)}, but indices of shape "
            f"{list(indices.shape)} and {name} {shape} call for {wanted}"
        )
    return sizes


@op("scatter_nd", sharding=shards.indexed("updates"))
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
    covered = _indexed_sizes(op, indices, updates, "shape", sizes)
    ids, rows = row_ids(op, indices, covered, True, bad_indices_policy), math.prod(covered)
    check_not_traced(op, "a size that indices covers", rows)
    if updates.dtype == torch.bool:
        return UnsortedSegmentSum.call(updates.int(), ids, rows).reshape(sizes) != 0
    sums = UnsortedSegmentSum.call(updates, ids, rows)
    return sums if len(covered) == 1 else sums.reshape(sizes)


def _convert(
    op: str, tensor: TensorLike, indices: TensorLike, updates: TensorLike, dtypes: DTypes
) -> tuple[Tensor, Tensor, Tensor, list[int]]:
    """The three as tensors, and the sizes of the indexed axes."""
    if not (is_ready(tensor, dtypes) and is_ready(updates, (tensor.dtype,))):
        names = ("tensor", "updates")
        tensor, updates = as_one_dtype(op, names, (tensor, updates), dtypes, indices)
    indices = as_indices(op, "indices", indices, beside=tensor)
    check_has_axes(op, "tensor", tensor)
    common_device(op, {"tensor": tensor, "indices": indices, "updates": updates})
    sizes = _indexed_sizes(op, indices, updates, "tensor of shape", tensor.shape)
    return tensor, indices, updates, sizes


@op("tensor_scatter_nd_add", sharding=shards.indexed("tensor", "updates"))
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
    return _added("tensor_scatter_nd_add", tensor, indices, updates, bad_indices_policy, 1)


def _added(
    op: str, tensor: TensorLike, indices: TensorLike, updates: TensorLike, policy: str, sign: int
) -> Tensor:
    tensor, indices, updates, sizes = _convert(op, tensor, indices, updates, NUMBERS)
    if suits_rows(op, tensor, indices, policy) and is_eager(updates):
        return AddRows.apply(tensor, updates, indices, sign, op)
    return summed_into(tensor, row_ids(op, indices, sizes, True, policy), updates, len(sizes), sign)


@op("tensor_scatter_nd_sub", sharding=shards.indexed("tensor", "updates"))
def tensor_scatter_nd_sub(
    tensor: TensorLike,
    indices: TensorLike,
    updates: TensorLike,
    bad_indices_policy: str = "",
    name: str | None = None,
) -> Tensor:
    """`tensor_scatter_nd_add`, but subtracting.

    Gradient: `tensor` gets g, and each update gets −g at its coordinates.
    """
    return _added("tensor_scatter_nd_sub", tensor, indices, updates, bad_indices_policy, -1)


def _extreme(
    op: str, tensor: TensorLike, indices: TensorLike, updates: TensorLike, policy: str
) -> Tensor:
    dtypes = FLOATS + COMMON_INTEGERS
    tensor, indices, updates, sizes = _convert(op, tensor, indices, updates, dtypes)
    ids, rows = row_ids(op, indices, sizes, True, policy), math.prod(sizes)
    row_shape = tensor.shape[len(sizes) :]
    table = torch.cat([tensor.reshape(rows, *row_shape), tensor.new_zeros(1, *row_shape)])
    slots = (
        parked(on_device(ids, tensor.device), rows)
        .view(-1, *[1] * len(row_shape))
        .expand(-1, *row_shape)
    )
    updates = on_device(updates, tensor.device).reshape(slots.shape)
    if updates.is_floating_point():
        # A NaN is neither greater nor less, so it goes to the spare row with what is dropped.
        is_nan = updates.isnan()
        slots, updates = slots.masked_fill(is_nan, rows), updates.masked_fill(is_nan, 0)
    reduced = table.scatter_reduce(0, slots, updates, "a" + op[-3:])
    return reduced[:rows].reshape(tensor.shape)


@op("tensor_scatter_nd_min", thin=True, sharding=shards.indexed("tensor", "updates"))
def tensor_scatter_nd_min(
    tensor: TensorLike,
    indices: TensorLike,
    updates: TensorLike,
    bad_indices_policy: str = "",
    name: str | None = None,
) -> Tensor:
    """A copy of `tensor` with the least of each slice and its updates, less those that are NaN.

    Gradient: all that equal the result share g evenly.
    """
    return _extreme("tensor_scatter_nd_min", tensor, indices, updates, bad_indices_policy)


@op("tensor_scatter_nd_max", thin=True, sharding=shards.indexed("tensor", "updates"))
def tensor_scatter_nd_max(
    tensor: TensorLike,
    indices: TensorLike,
    updates: TensorLike,
    bad_indices_policy: str = "",
    name: str | None = None,
) -> Tensor:
    """A copy of `tensor` with the greatest of each slice and its updates, less those that are NaN.

    Gradient: all that equal the result share g evenly.
    """
    return _extreme("tensor_scatter_nd_max", tensor, indices, updates, bad_indices_policy)


@op("tensor_scatter_nd_update", sharding=shards.indexed("tensor", "updates"))
def tensor_scatter_nd_update(
    tensor: TensorLike,
    indices: TensorLike,
    updates: TensorLike,
    name: str | None = None,
    *,
    rules: Rules = DEFAULT,
) -> Tensor:
    """A copy of `tensor` with each slice of `updates` written at its coordinates.

    The last write to a place wins, on every device.

    Gradient: whatever ends up in the result gets its g, and whatever was overwritten exactly 0.
    Under `compat`, as in TensorFlow, an update that a later one overwrites gets g too.
    """
    op = "tensor_scatter_nd_update"
    tensor, indices, updates, sizes = _convert(op, tensor, indices, updates, ANY)
    feeds_overwritten = rules.scatter_feeds_overwritten
    if suits_rows(op, tensor, indices, "DEFAULT") and is_eager(updates):
        return SetRows.apply(tensor, updates, indices, feeds_overwritten, op)
    ids = row_ids(op, indices, sizes, True, "DEFAULT")
    return overwritten(tensor, ids, updates, len(sizes), feeds_overwritten)
