"""A copy of a table with rows added to or overwritten, on any device and under any transform.

The first `depth` axes of a table count its rows, and an id out of range is passed over.
"""

import math

import torch
from torch import Tensor

from .._core.arguments.checks import check_has_axes
from .._core.arguments.devices import on_device
from .._core.arguments.dtypes import as_signed_bits, widened
from .._core.arguments.unsigned import with_dtype_of
from .._core.dispatch.binding import Context, Derivatives, Op, Saved, bind, only_tangent
from .batching import Batch, InDims, batch_first
from .row_ids import block_starts
from .rows import parked
from .segment import SegmentGather, UnsortedSegmentSum


def as_table(tensor: Tensor, depth: int) -> Tensor:
    """With one axis for the rows."""
    shape = tensor.shape
    return tensor if depth == 1 else tensor.reshape(math.prod(shape[:depth]), *shape[depth:])


def summed_into(tensor: Tensor, ids: Tensor, updates: Tensor, depth: int, sign: int) -> Tensor:
    rows = math.prod(tensor.shape[:depth])
    sums = UnsortedSegmentSum.call(widened(as_signed_bits(updates)), ids, rows)
    combine = torch.add if sign > 0 else torch.sub
    return with_dtype_of(combine(as_signed_bits(tensor), sums.reshape(tensor.shape)), tensor.dtype)


@bind("overwrite_rows")
class OverwriteRows(Op[[Tensor, Tensor, Tensor, Tensor], Tensor]):
    """A copy of `table` with `table[ids] = updates`. The 1-D ids are distinct or out of range.

    Each update gets the gradient of its row in `fed_ids`, which has the ids and perhaps repeats.
    """

    signature = "(Tensor table, Tensor ids, Tensor updates, Tensor fed_ids) -> Tensor"

    @classmethod
    def fake(cls, table: Tensor, ids: Tensor, updates: Tensor, fed_ids: Tensor) -> Tensor:
        check_has_axes(cls.op_name, "table", table)
        return table.new_empty(table.shape)

    @classmethod
    def portable(cls, table: Tensor, ids: Tensor, updates: Tensor, fed_ids: Tensor) -> Tensor:
        check_has_axes(cls.op_name, "table", table)
        rows = table.shape[0]
        # The dropped updates go to a spare row, since to filter them would wait for the device.
        out = table.new_empty((rows + 1, *table.shape[1:]))
        out[:rows] = table
        as_signed_bits(out).index_put_((parked(ids, rows),), as_signed_bits(updates))
        return out.resize_(table.shape)

    @classmethod
    def save(
        cls, ctx: Context, out: Tensor, table: Tensor, ids: Tensor, updates: Tensor, fed_ids: Tensor
    ) -> Saved:
        ctx.rows = out.shape[0]
        return ids, fed_ids

    @classmethod
    def cleared(cls, table: Tensor, ids: Tensor) -> Tensor:
        return cls.call(table, ids, table.new_zeros(()).expand(*ids.shape, *table.shape[1:]), ids)

    @classmethod
    def pullback(cls, ctx: Context, saved: Saved, g: Tensor) -> Derivatives:
        (ids, fed_ids), (need_table, _, need_updates, _) = saved, ctx.needs_input_grad
        return (
            cls.cleared(g, ids) if need_table else None,
            None,
            SegmentGather.call(g, fed_ids) if need_updates else None,
            None,
        )

    @classmethod
    def pushforward(cls, ctx: Context, saved: Saved, tangents: Derivatives) -> Tensor:
        (ids, fed_ids), (table, _, updates, _) = saved, tangents
        if updates is None:
            return cls.cleared(only_tangent(tangents), ids)
        written = UnsortedSegmentSum.call(updates, fed_ids, ctx.rows)
        return written if table is None else written + cls.cleared(table, ids)

    @classmethod
    def vmap(cls, info: Batch, in_dims: InDims, *inputs: Tensor) -> tuple[Tensor, int]:
        table, ids, updates, fed_ids = batch_first(info, in_dims, inputs)
        starts = block_starts([info.batch_size, 1], table.shape[1], ids.device)
        ids, fed_ids = (
            torch.where((each >= 0) & (each < table.shape[1]), each + starts, -1).flatten()
            for each in (ids, fed_ids)
        )
        out = cls.call(table.flatten(0, 1), ids, updates.flatten(0, 1), fed_ids)
        return out.reshape(table.shape), 0


def last_writes(ids: Tensor, rows: int) -> Tensor:
    """The 1-D `ids`, with -1 for each that a later one repeats."""
    places, turns = parked(ids, rows), torch.arange(ids.shape[0], device=ids.device)
    last = turns.new_zeros(()).expand(rows + 1).scatter_reduce(0, places, turns, "amax")
    return torch.where(last.gather(0, places) == turns, ids, -1)


def overwritten(
    tensor: Tensor, ids: Tensor, updates: Tensor, depth: int, feeds_overwritten: bool
) -> Tensor:
    table = as_table(tensor, depth)
    ids = on_device(ids, tensor.device).reshape(-1)
    last_ids = last_writes(ids, table.shape[0])
    out = OverwriteRows.call(
        table,
        last_ids,
        on_device(updates, tensor.device).reshape(ids.shape[0], *table.shape[1:]),
        ids if feeds_overwritten else last_ids,
    )
    return out.reshape(tensor.shape)
