"""`dynamic_stitch`: interleaves rows from several tensors into one."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from .._binding import Kernel, Op, bind, define_backward, is_first_order, new_dynamic_size
from .._checks import (
    check_dtype,
    check_same_dtype,
    check_size,
    common_device,
    row_shape,
    same_shape,
)
from .._convert import SizeLike, TensorLike, as_indices, as_operands, as_size, as_tensor, is_ready
from .._dtypes import ANY, INDICES, INEXACT
from .._portable import stitch as portable
from .._releases import DEFAULT, Rules
from .segment_frame import SegmentGather, UnsortedSegmentSum

_OP = "dynamic_stitch"
Tensors = Sequence[Tensor]
Parts = Sequence[TensorLike] | Tensor | np.ndarray[Any, Any]


def _check_lengths(indices: Sequence[Any], data: Sequence[Any]) -> None:
    if len(indices) != len(data):
        raise ValueError(f"{_OP}: indices has {len(indices)} tensors, but data has {len(data)}")
    if len(data) == 0:
        raise ValueError(f"{_OP}: indices and data are [], but must hold at least one tensor")


def _check(indices: Tensors, data: Tensors, size: int | None) -> tuple[torch.Size, torch.device]:
    _check_lengths(indices, data)
    check_dtype(_OP, "data[0]", data[0], ANY)
    if size is not None:
        check_size(_OP, "size", size)
    first = data[0].shape[indices[0].dim() :]
    named: dict[str, Tensor] = {}
    for m, (index, part) in enumerate(zip(indices, data, strict=True)):
        named |= {f"data[{m}]": part, f"indices[{m}]": index}
        check_same_dtype(_OP, f"data[{m}]", part, "data[0]", data[0])
        shape = row_shape(_OP, f"data[{m}]", part, f"indices[{m}]", index)
        if not same_shape(shape, first, if_unknown=True):
            raise ValueError(
                f"{_OP}: data[{m}] has rows of shape {list(shape)}, "
                f"but data[0] has rows of shape {list(first)}"
            )
    return first, common_device(_OP, named)


def _live_targets(indices: Tensors, like: Tensor, size: int, feed_overwritten: bool) -> Tensor:
    """The output row that each input row is tied to for derivatives, or -1."""
    targets = portable.joined(indices, like.device)
    if not feed_overwritten:
        targets = portable.without_overwritten(targets, size)
    return torch.where(targets < size, targets, -1)


def _gradients(
    g: Tensor, indices: Tensors, wanted: Sequence[int], feed_overwritten: bool
) -> list[Tensor]:
    targets = _live_targets(indices, g, g.shape[0], feed_overwritten)
    parts = targets.split([index.numel() for index in indices])
    return [SegmentGather.call(g, parts[m].reshape(indices[m].shape)) for m in wanted]


@bind(_OP)
class DynamicStitch(Op):
    """out[indices[m][i]] = data[m][i]. Inputs: size, feed_overwritten, *indices, *data."""

    signature = "(Tensor[] indices, Tensor[] data, SymInt? size, bool feed_overwritten) -> Tensor"
    fused_backward: ClassVar[Kernel]

    @classmethod
    def define_helpers(cls) -> None:
        cls.fused_backward = define_backward(
            _OP,
            "(Tensor grad, Tensor[] indices, int[] wanted, bool feed_overwritten) -> Tensor[]",
            _gradients,
            lambda g, indices, wanted, _: [SegmentGather.fake(g, indices[m]) for m in wanted],
        )

    @staticmethod
    def flatten(indices: Tensors, data: Tensors, size: int | None, feed: bool) -> tuple[Any, ...]:
        _check_lengths(indices, data)
        return size, feed, *indices, *data

    @classmethod
    def run(cls, size: int | None, feed: bool, *tensors: Tensor) -> Tensor:
        count = len(tensors) // 2
        return cls.op(tensors[:count], tensors[count:], size, feed)

    @classmethod
    def fake(cls, indices: Tensors, data: Tensors, size: int | None, feed: bool) -> Tensor:
        shape, device = _check(indices, data, size)
        rows = new_dynamic_size(_OP, "pass size") if size is None else size
        return data[0].new_empty((rows, *shape), device=device)

    @classmethod
    def portable(cls, indices: Tensors, data: Tensors, size: int | None, feed: bool) -> Tensor:
        return portable.dynamic_stitch(indices, data, size, _check(indices, data, size)[1])

    @classmethod
    def save(cls, ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> Tensors:
        ctx.shape, ctx.device, ctx.feed_overwritten = output.shape, output.device, inputs[1]
        return inputs[2 : 1 + len(inputs) // 2]

    @classmethod
    def pullback(cls, ctx: Any, indices: Tensors, g: Tensor) -> tuple[Tensor | None, ...]:
        first = 2 + len(indices)
        wanted = [m for m, needed in enumerate(ctx.needs_input_grad[first:]) if needed]
        kernel = cls.fused_backward if is_first_order(g) else _gradients
        grads: list[Tensor | None] = [None] * (first + len(indices))
        for m, grad in zip(wanted, kernel(g, indices, wanted, ctx.feed_overwritten), strict=True):
            grads[first + m] = grad
        return tuple(grads)

    @classmethod
    def pushforward(cls, ctx: Any, indices: Tensors, *tangents: Tensor | None) -> Tensor:
        tangents = tangents[2 + len(indices) :]
        like = next(t for t in tangents if t is not None).to(ctx.device)
        size, *shape = ctx.shape
        parts = [
            like.new_zeros((*index.shape, *shape)) if t is None else t
            for index, t in zip(indices, tangents, strict=True)
        ]
        targets = _live_targets(indices, like, size, ctx.feed_overwritten)
        rows = portable.joined_rows(parts, indices, ctx.device)
        return UnsortedSegmentSum.call(rows, targets, size)

    @classmethod
    def vmap(
        cls, info: Any, in_dims: Any, size: int | None, feed: bool, *tensors: Tensor
    ) -> tuple[Tensor, int]:
        count, dims = len(tensors) // 2, in_dims[2:]
        if any(dim is not None for dim in dims[:count]):
            if size is None:
                raise ValueError(f"{_OP}: vmap over indices needs size")
            samples = [
                [
                    t if dim is None else t.select(dim, i)
                    for t, dim in zip(tensors, dims, strict=True)
                ]
                for i in range(info.batch_size)
            ]
            return torch.stack([cls.run(size, feed, *sample) for sample in samples]), 0
        # The batch becomes the first dimension of each row.
        indices = tensors[:count]
        data = [
            (part.expand(info.batch_size, *part.shape) if dim is None else part).movedim(
                dim or 0, index.dim()
            )
            for index, part, dim in zip(indices, tensors[count:], dims[count:], strict=True)
        ]
        return cls.call(indices, data, size, feed), 1


def dynamic_stitch(
    indices: Parts, data: Parts, name: str | None = None, *, size: SizeLike | None = None
) -> Tensor:
    """Interleave rows: `out[indices[m][i, ...]] = data[m][i, ...]`.

    The result has `max index + 1` rows, or `size`. Rows that nobody writes are zero, and the
    last write to a row wins.

    Gradient: the winning row gets g, and an overwritten row exactly 0. Under `compat("2.21")`
    an overwritten row gets g too.
    """
    return dynamic_stitch_under(DEFAULT, indices, data, size)


def dynamic_stitch_under(
    rules: Rules, indices: Parts, data: Parts, size: SizeLike | None
) -> Tensor:
    indices, data = _as_list("indices", indices), _as_list("data", data)
    _check_lengths(indices, data)
    if not _are_ready(indices, data):
        data = _as_one_dtype(data, indices)
        beside = next((tensor for tensor in data if tensor.dim() > 0), None)
        indices = [as_indices(_OP, f"indices[{m}]", i, beside) for m, i in enumerate(indices)]
    size = None if size is None else as_size(_OP, "size", size)
    return DynamicStitch.call(indices, data, size, rules.stitch_feeds_overwritten)


def _are_ready(indices: Sequence[Any], data: Sequence[Any]) -> bool:
    allowed = ANY
    for index, part in zip(indices, data, strict=True):
        if not (is_ready(index, INDICES) and is_ready(part, allowed)):
            return False
        allowed = (part.dtype,)
    return True


def _as_list(argument: str, parts: Parts) -> Sequence[Any]:
    if isinstance(parts, (list, tuple)):
        return parts
    if isinstance(parts, (Tensor, np.ndarray)) and parts.ndim > 0:
        return list(parts)
    raise TypeError(f"{_OP}: {argument} must be a list of tensors, but is {parts!r}")


def _as_one_dtype(parts: Sequence[Any], indices: Sequence[Any]) -> list[Tensor]:
    """The parts as tensors of their promoted dtype. Python values take that of the others."""
    beside = next((t for t in (*parts, *indices) if isinstance(t, Tensor) and t.dim() > 0), None)
    tensors = [as_tensor(_OP, f"data[{m}]", part, ANY, beside) for m, part in enumerate(parts)]
    is_typed = [isinstance(part, (Tensor, np.ndarray, np.generic)) for part in parts]
    voters = [t for t, typed in zip(tensors, is_typed, strict=True) if typed]
    voters = voters or [t for t in tensors if t.numel()] or tensors
    # Empty stand-ins, so that promotion copies nothing and 0-d parts count in full.
    like = voters[0].new_empty(0)
    for voter in voters:
        if (
            voter.dtype != like.dtype
            and any(is_typed)
            and not {voter.dtype, like.dtype} <= {*INEXACT}
        ):
            m = next(m for m, tensor in enumerate(tensors) if tensor is voter)
            check_dtype(_OP, f"data[{m}]", voter, (like.dtype,))
        like = like.to(torch.promote_types(like.dtype, voter.dtype))
    return [
        tensor.to(like.dtype) if typed else as_operands(_OP, like, part, ANY, ("", f"data[{m}]"))[1]
        for m, (part, tensor, typed) in enumerate(zip(parts, tensors, is_typed, strict=True))
    ]
