"""Order statistics along the last axis. NaN counts as the largest value."""

from typing import Any

import torch
from torch import Tensor

from ..._core.arguments.checks import check_has_axes, check_size, is_readable
from ..._core.arguments.convert import (
    DTypeLike,
    SizeLike,
    TensorLike,
    as_dtype,
    as_integer,
    as_size,
    as_tensor,
    check_not_traced,
)
from ..._core.arguments.dtypes import REAL, as_signed_bits, dtype_name, widened
from ..._core.arguments.unsigned import (
    as_sort_keys,
    from_sort_keys,
    with_dtype_of,
    with_one_nan_and_one_zero,
)
from ..._core.dispatch.binding import Context, Derivatives, Saved, bind, define_helper, only_tangent
from ..._core.dispatch.onnx import is_exporting_to_onnx
from ..._core.dispatch.shortcuts import is_quick
from ..._core.distributed import shards
from ..._core.surface.registry import op
from ..._kernels.batching import IndexOp, LeadingBatch
from ..._kernels.picks import Pick, suits_pick

_INDEX_TYPES = (torch.int16, torch.int32, torch.int64)
# The largest k that the native kernel takes.
_FEW = 128


def _is_known(*sizes: Any) -> bool:
    # A symbolic size is checked by the kernel, when it has a value.
    return not any(isinstance(size, torch.SymInt) for size in sizes)


def _suits_kernel(x: Tensor, k: int) -> bool:
    return is_quick(x) and x.dim() > 0 and 0 < k <= min(_FEW, x.shape[-1])


def _ranks_equal(a: Tensor, b: Tensor) -> Tensor:
    return (a == b) | (a.isnan() & b.isnan()) if a.is_floating_point() else a == b


def _descending_order(x: Tensor) -> Tensor:
    return x.argsort(dim=-1, descending=True, stable=True)


def _with_ties_broken(rows: Tensor, values: Tensor, indices: Tensor) -> Tensor:
    """The `indices` of `torch.topk`, which breaks ties anyhow, with the lowest index first."""
    length, k = rows.shape[-1], indices.shape[-1]
    # The slots that hold the last value go to its first occurrences in the row.
    last = values[:, -1:]
    positions = torch.arange(length, device=rows.device)
    occurrences = torch.where(_ranks_equal(rows, last), positions, length)
    firsts = occurrences.topk(k, largest=False).values
    is_last = _ranks_equal(values, last)
    nth = (is_last.cumsum(-1) - 1).clamp(min=0)
    chosen = torch.where(is_last, firsts.gather(-1, nth), indices).sort().values
    return chosen.gather(-1, _descending_order(rows.gather(-1, chosen)))


@bind("top_k_indices")
class TopKIndices(IndexOp[[Tensor, int]]):
    """The int64 positions of the k largest along the last axis, largest first, then lowest."""

    signature = "(Tensor input, SymInt k) -> Tensor"

    @classmethod
    def fake(cls, x: Tensor, k: int) -> Tensor:
        check_has_axes("top_k", "input", x)
        check_size("top_k", "k", k)
        if _is_known(k, x.shape[-1]) and k > x.shape[-1]:
            raise ValueError(
                f"top_k: k is {k}, but the last axis of input has {x.shape[-1]} elements"
            )
        return x.new_empty((*x.shape[:-1], k), dtype=torch.int64)

    @classmethod
    def portable(cls, x: Tensor, k: int) -> Tensor:
        return _largest(x, k) if _suits_kernel(x, k) else cls.by_sorting(x, k)

    @classmethod
    def by_sorting(cls, x: Tensor, k: int) -> Tensor:
        out = cls.fake(x, k)
        if out.numel() == 0:
            return out
        rows = as_sort_keys(x).reshape(-1, x.shape[-1])
        return cls._of_rows(rows, k).contiguous().view(out.shape)

    @staticmethod
    def _of_rows(rows: Tensor, k: int) -> Tensor:
        if is_exporting_to_onnx():
            return _descending_order(rows).narrow(-1, 0, k)
        if k == 1:
            return rows.max(-1, keepdim=True).indices
        rows = with_one_nan_and_one_zero(rows)
        if 2 * k > rows.shape[-1]:
            return _descending_order(rows)[:, :k]
        if not is_readable(rows):
            return _with_ties_broken(rows, *rows.topk(k))
        # One more than asked for shows a tie at the cut. Only the rows with ties need mending.
        values, indices = rows.topk(k + 1)
        tied = _ranks_equal(values[:, 1:], values[:, :-1]).any(-1).nonzero()[:, 0]
        values, indices = values[:, :k], indices[:, :k]
        if tied.numel():
            indices[tied] = _with_ties_broken(rows[tied], values[tied], indices[tied])
        return indices


_largest = define_helper(
    "largest", "(Tensor x, int k) -> Tensor", TopKIndices.by_sorting, TopKIndices.fake
)


@op("math.top_k", "nn.top_k", "top_k", sharding=shards.along("input", axis=None, default=-1))
def top_k(
    input: TensorLike,
    k: SizeLike = 1,
    sorted: bool = True,
    index_type: DTypeLike = torch.int32,
    name: str | None = None,
) -> torch.return_types.topk:
    """The k largest along the last axis, as a named pair `(values, indices)`.

    The lowest index wins a tie, and NaN counts as largest. The result is in descending order
    even without `sorted`, which allows any. A row is sorted in full only if `k` is over half its
    length.

    Gradient: each chosen element gets its g, and the others exactly 0.
    """
    x = as_tensor("top_k", "input", input, REAL)
    check_has_axes("top_k", "input", x)
    index_type = as_dtype("top_k", "index_type", index_type, _INDEX_TYPES)
    _check_index_type(index_type, x)
    check_not_traced("top_k", "k", k)
    k = as_size("top_k", "k", k)
    indices = _largest(x, k) if _suits_kernel(x, k) else TopKIndices.call(x.detach(), k)
    if suits_pick(x, indices):
        values = Pick.apply(x, indices)
    else:
        values = with_dtype_of(as_signed_bits(x).gather(-1, indices), x.dtype)
    return torch.return_types.topk((values, indices.to(dtype=index_type)))


def _check_index_type(index_type: torch.dtype, x: Tensor) -> None:
    # Not while compiling, where the comparison would put a bound on a dynamic size.
    if not torch.compiler.is_compiling() and x.shape[-1] > 2 ** (8 * index_type.itemsize - 1):
        raise ValueError(
            f"top_k: index_type is {dtype_name(index_type)}, "
            f"but the last axis of input has {x.shape[-1]} elements"
        )


@bind("nth_element")
class NthElement(LeadingBatch[[Tensor, int, bool]]):
    """The element of rank n along the last axis. All that equal it share its gradient."""

    signature = "(Tensor input, SymInt n, bool reverse) -> Tensor"

    @classmethod
    def fake(cls, x: Tensor, n: int, reverse: bool) -> Tensor:
        check_has_axes("nth_element", "input", x)
        if _is_known(n, x.shape[-1]) and not 0 <= n < x.shape[-1]:
            raise IndexError(
                f"nth_element: n is {n}, but the last axis of input has {x.shape[-1]} elements"
            )
        return x.new_empty(x.shape[:-1])

    @classmethod
    def portable(cls, x: Tensor, n: int, reverse: bool) -> Tensor:
        cls.fake(x, n, reverse)
        keys = as_sort_keys(x).kthvalue(x.shape[-1] - n if reverse else n + 1).values
        return from_sort_keys(keys, x.dtype).contiguous()

    @classmethod
    def save(cls, ctx: Context, out: Tensor, x: Tensor, n: int, reverse: bool) -> Saved:
        return x, out

    @staticmethod
    def _shares(x: Tensor, out: Tensor) -> Tensor:
        ties = widened((x == out.unsqueeze(-1)).to(x.dtype))
        return ties / ties.sum(-1, keepdim=True)

    @classmethod
    def pullback(cls, ctx: Context, saved: Saved, g: Tensor) -> Derivatives:
        return (cls._shares(*saved) * g.unsqueeze(-1)).to(g.dtype), None, None

    @classmethod
    def pushforward(cls, ctx: Context, saved: Saved, tangents: Derivatives) -> Tensor:
        tangent = only_tangent(tangents)
        return (cls._shares(*saved) * tangent).sum(-1).to(tangent.dtype)


@op("nth_element", sharding=shards.reducing("input", axis=None, default=-1))
def nth_element(
    input: TensorLike, n: SizeLike, reverse: bool = False, name: str | None = None
) -> Tensor:
    """The n-th smallest along the last axis, from 0; with `reverse`, the n-th largest.

    NaN counts as largest.

    Gradient: (x == out) / count·g, so ties share g evenly and a NaN result gives NaN.
    """
    x = as_tensor("nth_element", "input", input, REAL)
    check_has_axes("nth_element", "input", x)
    check_not_traced("nth_element", "n", n)
    return NthElement.call(x, as_integer("nth_element", "n", n), bool(reverse))
