"""The frame of the segment reductions, and the linear pair that their rules are made of."""

from typing import ClassVar

import torch
from torch import Tensor

from .._core.arguments.checks import check_dtype, check_size, common_device, row_shape
from .._core.arguments.devices import on_device
from .._core.arguments.dtypes import ANY, INDICES, NUMBERS, DTypes, widened
from .._core.dispatch.binding import (
    Context,
    Derivatives,
    Kernel,
    Op,
    Saved,
    bind,
    define_backward,
    is_first_order,
    new_dynamic_size,
    only_tangent,
    without_autograd,
)
from .._core.dispatch.shortcuts import is_quick
from . import segment_values
from .batching import Batch, InDims, batch_first
from .rows import gather_rows

SORTED = "(Tensor data, Tensor segment_ids, SymInt? num_segments) -> Tensor"
UNSORTED = "(Tensor data, Tensor segment_ids, SymInt num_segments) -> Tensor"


class Segment(Op[[Tensor, Tensor, int | None], Tensor]):
    """A reduction of rows by id, named by the end of the op's name.

    A subclass states `dx`, which multiplies each row of `g` by that row's partial derivative. It
    serves both modes: reverse mode passes each row its segment's gradient, and forward mode sums
    the result by segment.
    """

    # Whether `dx` gets the data and the result.
    reads_data: ClassVar[bool] = False
    dtypes: ClassVar[DTypes] = NUMBERS
    fused_backward: ClassVar[Kernel]

    @classmethod
    def dx(cls, g: Tensor, ids: Tensor, size: int, data_and_out: Saved) -> Tensor:
        raise NotImplementedError

    @classmethod
    def define_helpers(cls) -> None:
        cls.fused_backward = define_backward(
            cls.op_name,
            "(Tensor grad, Tensor segment_ids, Tensor? data=None, Tensor? out=None) -> Tensor",
            lambda *args: cls.gradient(*args).contiguous(),
            lambda grad, ids, *_: SegmentGather.fake(grad, ids),
        )

    @classmethod
    def _check(cls, data: Tensor, ids: Tensor, size: int | None) -> tuple[torch.Size, torch.device]:
        op = cls.op_name
        check_dtype(op, "data", data, cls.dtypes)
        if cls.signature == SORTED and ids.dim() != 1:
            raise ValueError(f"{op}: segment_ids must be 1-D, but has shape {list(ids.shape)}")
        if size is not None:
            check_size(op, "num_segments", size)
        device = common_device(op, {"data": data, "segment_ids": ids})
        return row_shape(op, "data", data, "segment_ids", ids), device

    @classmethod
    def fake(cls, data: Tensor, ids: Tensor, size: int | None) -> Tensor:
        shape, device = cls._check(data, ids, size)
        rows = new_dynamic_size(cls.op_name, "pass num_segments") if size is None else size
        return data.new_empty((rows, *shape), device=device)

    @classmethod
    def portable(cls, data: Tensor, ids: Tensor, size: int | None) -> Tensor:
        _, device = cls._check(data, ids, size)
        data, ids = on_device(data, device), on_device(ids, device)
        is_sorted = cls.signature == SORTED
        size = segment_values.checked_size(cls.op_name, data, ids, size, is_sorted=is_sorted)
        reduction = cls.op_name.partition("segment_")[2]
        return segment_values.reduce(reduction, data, ids, size, is_sorted=is_sorted)

    @classmethod
    def save(cls, ctx: Context, out: Tensor, data: Tensor, ids: Tensor, size: int | None) -> Saved:
        ctx.size = out.shape[0]
        return (ids, data, out) if cls.reads_data else (ids,)

    @classmethod
    def gradient(cls, g: Tensor, ids: Tensor, *data_and_out: Tensor) -> Tensor:
        # Reverse mode wants the conjugate of the derivative.
        wide = [widened(value).conj_physical() for value in data_and_out]
        return cls.dx(SegmentGather.call(widened(g), ids), ids, g.shape[0], wide).to(g.dtype)

    @classmethod
    def pullback(cls, ctx: Context, saved: Saved, g: Tensor) -> Derivatives:
        kernel = cls.fused_backward if is_first_order(g) else cls.gradient
        return kernel(g, *saved), None, None

    @classmethod
    def pushforward(cls, ctx: Context, saved: Saved, tangents: Derivatives) -> Tensor:
        (ids, *data_and_out), t = saved, only_tangent(tangents)
        rows = cls.dx(widened(t), ids, ctx.size, list(map(widened, data_and_out)))
        return sum_by_id(rows, ids, ctx.size).to(t.dtype)

    @classmethod
    def vmap(
        cls, info: Batch, in_dims: InDims, data: Tensor, ids: Tensor, size: int | None
    ) -> tuple[Tensor, int]:
        if in_dims[1] is None:
            return cls.call(data.movedim(in_dims[0] or 0, ids.dim()), ids, size), 1
        if size is None:
            raise ValueError(f"{cls.op_name}: vmap over segment_ids needs num_segments")
        data, ids = batch_first(info, in_dims[:2], (data, ids))
        try:
            rows, slots = data, _side_by_side(ids, size)
            if cls.signature == SORTED:
                rows, slots = rows.flatten(0, 1), slots.flatten(0, 1)
            merged = cls.call(rows, slots, info.batch_size * size)
            return merged.unflatten(0, (info.batch_size, size)), 0
        except (IndexError, ValueError):
            # One sample at a time, so that the message holds the caller's own ids and shapes.
            return torch.stack([cls.call(d, i, size) for d, i in zip(data, ids, strict=True)]), 0


@bind("segment_gather")
class SegmentGather(Op[[Tensor, Tensor], Tensor]):
    """table[ids], with a row of zeros for each id outside the table. A sum's transpose."""

    signature = "(Tensor table, Tensor ids) -> Tensor"

    @classmethod
    def fake(cls, table: Tensor, ids: Tensor) -> Tensor:
        check_dtype(cls.op_name, "table", table, ANY)
        check_dtype(cls.op_name, "ids", ids, INDICES)
        if table.dim() == 0:
            raise ValueError(f"{cls.op_name}: table must have rows, but has shape []")
        common_device(cls.op_name, {"table": table, "ids": ids})
        return table.new_empty((*ids.shape, *table.shape[1:]))

    @classmethod
    def portable(cls, table: Tensor, ids: Tensor) -> Tensor:
        cls.fake(table, ids)
        return gather_rows(table, ids)

    @classmethod
    def save(cls, ctx: Context, out: Tensor, table: Tensor, ids: Tensor) -> Saved:
        ctx.size = table.shape[0]
        return (ids,)

    @classmethod
    def pullback(cls, ctx: Context, saved: Saved, g: Tensor) -> Derivatives:
        return sum_by_id(g, saved[0], ctx.size), None

    @classmethod
    def pushforward(cls, ctx: Context, saved: Saved, tangents: Derivatives) -> Tensor:
        return cls.call(only_tangent(tangents), saved[0])

    @classmethod
    def vmap(cls, info: Batch, in_dims: InDims, table: Tensor, ids: Tensor) -> tuple[Tensor, int]:
        table_dim, ids_dim = in_dims
        if ids_dim is None:
            return cls.call(table.movedim(table_dim or 0, 1), ids), ids.dim()
        if table_dim is None:
            return cls.call(table, ids), ids_dim
        table, ids = batch_first(info, in_dims, (table, ids))
        return cls.call(table.flatten(0, 1), _side_by_side(ids, table.shape[1])), 0


@bind("unsorted_segment_sum")
class UnsortedSegmentSum(Segment):
    """Sums rows by id."""

    signature = UNSORTED

    @classmethod
    def dx(cls, g: Tensor, ids: Tensor, size: int, data_and_out: Saved) -> Tensor:
        return g

    @classmethod
    def define_helpers(cls) -> None:
        cls.fused_backward = without_autograd(SegmentGather.op)


def kept_ids(ids: Tensor, size: int) -> Tensor:
    """The ids with -1 for any that a call on a GPU dropped as too large."""
    return torch.where(ids < size, ids, -1)


def sum_by_id(rows: Tensor, ids: Tensor, size: int) -> Tensor:
    if is_quick(rows) and rows.is_cpu:
        call = UnsortedSegmentSum.call if torch.is_grad_enabled() else UnsortedSegmentSum.run
        try:
            return call(rows, ids, size)
        except IndexError:
            pass  # On the CPU only a direct call leaves an id that is too large.
    return UnsortedSegmentSum.call(rows, kept_ids(ids, size), size)


def _side_by_side(ids: Tensor, size: int) -> Tensor:
    """Give each sample of a batch its own `size` segments. Ids out of range stay so."""
    batch, ids = ids.shape[0], ids.long()
    starts = torch.arange(batch, device=ids.device).view(-1, *[1] * (ids.dim() - 1)) * size
    return torch.where(ids < 0, ids, torch.where(ids < size, ids + starts, batch * size))
