"""Turns the indices of a gather or a scatter into checked ids of rows."""

import math
from collections.abc import Sequence
from typing import NoReturn

import torch
from torch import Tensor

from .._core.arguments.checks import check_dtype
from .._core.arguments.dtypes import INDICES
from .._core.dispatch.binding import bind
from .._core.dispatch.onnx import is_exporting_to_onnx
from .._core.dispatch.shortcuts import is_eager
from .._core.torch_internals import is_jit_tracing
from .batching import IndexOp
from .rows import position_name

# The id of a dropped index. It stays negative when a block's first row is added to it.
DROPPED = -(2**62)

_POLICIES = ("", "DEFAULT", "ERROR", "IGNORE")


@bind("row_ids")
class RowIds(IndexOp[[Tensor, Sequence[int], bool, str, str]]):
    """The int64 row-major position of each index in a grid of `sizes`.

    With `is_nd` the last axis of `indices` holds coordinates; without, there is one size. What
    an index outside the grid does is up to `policy`: "ERROR" raises, "IGNORE" gives a negative
    id, and "DEFAULT" is the first on the CPU and the second elsewhere, so as not to wait.
    `caller` is the op that an error names, and after a colon its name for the indices.
    """

    signature = "(Tensor indices, SymInt[] sizes, bool is_nd, str policy, str caller) -> Tensor"

    @classmethod
    def fake(
        cls, indices: Tensor, sizes: Sequence[int], is_nd: bool, policy: str, op: str
    ) -> Tensor:
        check_dtype(op, "indices", indices, INDICES)
        if len(sizes) != (indices.shape[-1] if is_nd else 1):
            raise ValueError(f"{op}: indices of shape {list(indices.shape)} do not fit {sizes}")
        return indices.new_empty(indices.shape[:-1] if is_nd else indices.shape, dtype=torch.int64)

    @classmethod
    def portable(
        cls, indices: Tensor, sizes: Sequence[int], is_nd: bool, policy: str, op: str
    ) -> Tensor:
        ids = cls.fake(indices, sizes, is_nd, policy, op)
        if not sizes or ids.numel() == 0:
            return ids.zero_()
        columns = indices.unbind(-1) if is_nd else (indices,)
        ids.copy_(columns[0])
        for column, size in zip(columns[1:], sizes[1:], strict=True):
            torch.add(column, ids, alpha=size, out=ids)
        raises = policy == "ERROR" or (policy != "IGNORE" and indices.is_cpu)
        raises = raises and not is_exporting_to_onnx()
        if raises and all(map(_is_within, columns, sizes)):
            return ids
        # No tensor of the sizes, since a CUDA graph could not capture its copy to the device.
        faults = [(c < 0) | (c.long() >= size) for c, size in zip(columns, sizes, strict=True)]
        is_bad = torch.stack(faults, -1) if is_nd else faults[0]
        if raises:
            _refuse(op, indices, is_bad, sizes)
        return ids.masked_fill_(is_bad.any(-1) if is_nd else is_bad, DROPPED)


def row_ids(op: str, indices: Tensor, sizes: Sequence[int], is_nd: bool, policy: str) -> Tensor:
    policy = as_policy(op, policy)
    if is_eager(indices):
        return RowIds.run(indices, sizes, is_nd, policy, op)
    if is_jit_tracing():
        return _traced_ids(op, indices, sizes, is_nd, policy)
    return RowIds.call(indices, sizes, is_nd, policy, op)


def _traced_ids(op: str, indices: Tensor, sizes: Sequence[int], is_nd: bool, policy: str) -> Tensor:
    """`RowIds` for `torch.jit.trace`. Its sizes are tensors, which no op of ours takes."""
    ids = RowIds.fake(indices, sizes, is_nd, policy, op).zero_()
    is_bad = ids != 0
    for column, size in zip(indices.unbind(-1) if is_nd else (indices,), sizes, strict=True):
        ids = ids * size + column
        is_bad = is_bad | (column < 0) | (column.long() >= size)
    if policy == "ERROR" or (policy == "DEFAULT" and indices.is_cpu):
        # A check in Python would not be traced. The op raises for a 1 in a grid of one place.
        caller = f"{op.partition(':')[0]}:is_out_of_range"
        return ids + RowIds.call(is_bad.long(), [1], False, "ERROR", caller)
    return ids.masked_fill(is_bad, DROPPED)


def _is_within(column: Tensor, size: int) -> bool:
    low, high = torch.aminmax(column)
    return int(low) >= 0 and int(high) < size


def _refuse(op: str, indices: Tensor, is_bad: Tensor, sizes: Sequence[int]) -> NoReturn:
    position = int(is_bad.reshape(-1).nonzero()[0])
    value, size = int(indices.reshape(-1)[position]), sizes[position % len(sizes)]
    rule = "must not be negative" if value < 0 else f"must be less than {size}"
    op, _, argument = op.partition(":")
    raise IndexError(
        f"{op}: {position_name(argument or 'indices', indices, position)} is {value}, but {rule}"
    )


def as_policy(op: str, policy: str) -> str:
    if policy not in _POLICIES:
        raise ValueError(f"{op}: bad_indices_policy is {policy!r}, but must be one of {_POLICIES}")
    return policy or "DEFAULT"


def indexed_sizes(
    op: str, indices: Tensor, name: str, shape: Sequence[int], first: int
) -> list[int]:
    """The sizes of the axes of `shape`, from `first` on, that the coordinates cover."""
    if indices.dim() <= first:
        raise ValueError(
            f"{op}: indices has shape {list(indices.shape)}, "
            f"but needs at least {first + 1} {'axes' if first else 'axis'}"
        )
    depth = indices.shape[-1]
    if first + depth > len(shape):
        raise ValueError(
            f"{op}: indices of shape {list(indices.shape)} holds {depth} coordinates for each "
            f"element, but {name} {list(shape)} takes at most {len(shape) - first}"
        )
    return [shape[first + axis] for axis in range(depth)]


def block_starts(outer: Sequence[int], rows: int, device: torch.device) -> Tensor:
    """The first row of each block, for blocks of `rows` rows in a grid of shape `outer`."""
    return (torch.arange(math.prod(outer), device=device) * rows).reshape(outer)
