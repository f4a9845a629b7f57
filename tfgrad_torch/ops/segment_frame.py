"""The frame of the segment reductions, and `SegmentGather`, the transpose of their sum."""

from collections.abc import Sequence
from typing import Any, ClassVar

import torch
from torch import Tensor

from .._binding import (
    Kernel,
    Op,
    bind,
    define_backward,
    is_first_order,
    new_dynamic_size,
    without_autograd,
)
from .._checks import check_dtype, check_size, common_device, row_shape
from .._dtypes import ANY, INDICES, NUMBERS, DTypes, widened
from .._portable import segment as portable
from .._portable.rows import gather_rows


class Segment(Op):
    """A reduction of rows by id. A subclass states its gradient rule in two parts.

    `spread` takes the output's gradient to the rows, and `collect` takes the rows' tangents to
    the output. Both get `(ids, size)`, then `(data, out)` if the rule `reads_data`.
    """

    reduction: ClassVar[str]
    is_sorted: ClassVar[bool] = False
    reads_data: ClassVar[bool] = False
    dtypes: ClassVar[DTypes] = NUMBERS
    fused_backward: ClassVar[Kernel]
    signature = "(Tensor data, Tensor segment_ids, SymInt num_segments) -> Tensor"

    @classmethod
    def spread(cls, *args: Any, **kwargs: Any) -> Tensor:
        raise NotImplementedError

    @classmethod
    def collect(cls, *args: Any, **kwargs: Any) -> Tensor:
        raise NotImplementedError

    @classmethod
    def define_helpers(cls) -> None:
        cls.fused_backward = define_backward(
            cls.op_name,
            "(Tensor grad, Tensor segment_ids, Tensor? data=None, Tensor? out=None) -> Tensor",
            lambda *args: cls._gradient(*args).contiguous(),
            lambda grad, ids, *_: SegmentGather.fake(grad, ids),
        )

    @classmethod
    def _check(cls, data: Tensor, ids: Tensor, size: int | None) -> tuple[torch.Size, torch.device]:
        op = cls.op_name
        check_dtype(op, "data", data, cls.dtypes)
        if cls.is_sorted and ids.dim() != 1:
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
        data, ids = data.to(device), ids.to(device)
        size = portable.checked_size(cls.op_name, data, ids, size, is_sorted=cls.is_sorted)
        return portable.reduce(cls.reduction, data, ids, size, is_sorted=cls.is_sorted)

    @classmethod
    def save(cls, ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> Sequence[Tensor]:
        data, ids, _ = inputs
        ctx.size = output.shape[0]
        return (ids, data, output) if cls.reads_data else (ids,)

    @classmethod
    def _gradient(cls, g: Tensor, ids: Tensor, *values: Tensor) -> Tensor:
        # Reverse mode wants the conjugate of the derivative.
        wide = [widened(value).conj_physical() for value in values]
        return cls.spread(widened(g), ids, g.shape[0], *wide).to(g.dtype)

    @classmethod
    def pullback(cls, ctx: Any, saved: Sequence[Tensor], g: Tensor) -> tuple[Tensor, None, None]:
        kernel = cls.fused_backward if is_first_order(g) else cls._gradient
        return kernel(g, *saved), None, None

    @classmethod
    def pushforward(cls, ctx: Any, saved: Sequence[Tensor], tangent: Tensor, *_: None) -> Tensor:
        ids, *values = saved
        return cls.collect(widened(tangent), ids, ctx.size, *map(widened, values)).to(tangent.dtype)

    @classmethod
    def vmap(
        cls, info: Any, in_dims: Any, data: Tensor, ids: Tensor, size: int | None
    ) -> tuple[Tensor, int]:
        data_dim, ids_dim, _ = in_dims
        if ids_dim is None:
            return cls.call(data.movedim(data_dim, ids.dim()), ids, size), 1
        if size is None:
            raise ValueError(f"{cls.op_name}: vmap over segment_ids needs num_segments")
        batch = info.batch_size
        data, ids = _batch_first(data, data_dim, batch), ids.movedim(ids_dim, 0)
        try:
            merged = [data, _side_by_side(ids, size)]
            if cls.is_sorted:
                merged = [tensor.flatten(0, 1) for tensor in merged]
            return cls.call(*merged, batch * size).unflatten(0, (batch, size)), 0
        except (IndexError, ValueError):
            # One sample at a time, so that the message holds the caller's own ids and shapes.
            return torch.stack([cls.call(d, i, size) for d, i in zip(data, ids, strict=True)]), 0


class Sorted(Segment):
    """A reduction over sorted ids, which can tell the number of segments."""

    is_sorted = True
    signature = "(Tensor data, Tensor segment_ids, SymInt? num_segments) -> Tensor"


@bind("segment_gather")
class SegmentGather(Op):
    """table[ids], with a row of zeros for each id outside the table."""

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
    def save(cls, ctx: Any, inputs: tuple[Tensor, Tensor], output: Tensor) -> Sequence[Tensor]:
        ctx.size = inputs[0].shape[0]
        return inputs[1:]

    @classmethod
    def pullback(cls, ctx: Any, saved: Sequence[Tensor], g: Tensor) -> tuple[Tensor, None]:
        ids = saved[0]
        return UnsortedSegmentSum.call(g, torch.where(ids < ctx.size, ids, -1), ctx.size), None

    @classmethod
    def pushforward(cls, ctx: Any, saved: Sequence[Tensor], tangent: Tensor, _: None) -> Tensor:
        return cls.call(tangent, saved[0])

    @classmethod
    def vmap(cls, info: Any, in_dims: Any, table: Tensor, ids: Tensor) -> tuple[Tensor, int]:
        table_dim, ids_dim = in_dims
        if ids_dim is None:
            return cls.call(table.movedim(table_dim, 1), ids), ids.dim()
        if table_dim is None:
            return cls.call(table, ids), ids_dim
        table = table.movedim(table_dim, 0)
        ids = _side_by_side(ids.movedim(ids_dim, 0), table.shape[1])
        return cls.call(table.flatten(0, 1), ids), 0


class _Sum(Segment):
    reduction = "sum"

    @classmethod
    def spread(cls, g: Tensor, ids: Tensor, size: int) -> Tensor:
        return SegmentGather.call(g, ids)

    @classmethod
    def collect(cls, t: Tensor, ids: Tensor, size: int) -> Tensor:
        return cls.call(t, ids, size)

    @classmethod
    def define_helpers(cls) -> None:
        cls.fused_backward = without_autograd(SegmentGather.op)


@bind("segment_sum")
class SegmentSum(_Sum, Sorted):
    """Sums rows by sorted id."""


@bind("unsorted_segment_sum")
class UnsortedSegmentSum(_Sum):
    """Sums rows by id."""


def _batch_first(tensor: Tensor, dim: int | None, batch: int) -> Tensor:
    return tensor.expand(batch, *tensor.shape) if dim is None else tensor.movedim(dim, 0)


def _side_by_side(ids: Tensor, size: int) -> Tensor:
    """Give each sample of a batch its own `size` segments. Ids out of range stay so."""
    batch, ids = ids.shape[0], ids.long()
    starts = torch.arange(batch, device=ids.device).view(-1, *[1] * (ids.dim() - 1)) * size
    return torch.where(ids < 0, ids, torch.where(ids < size, ids + starts, batch * size))
