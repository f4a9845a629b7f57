"""Reading by index. A negative index is an error, not a count from the end."""

import math
import operator

from torch import Tensor

from ..._core.arguments.checks import check_has_axes, common_device
from ..._core.arguments.convert import (
    SizeLike,
    TensorLike,
    as_dim,
    as_indices,
    as_integer,
    as_tensor,
)
from ..._core.arguments.devices import on_device
from ..._core.arguments.dtypes import ANY, NARROW_FLOATS, as_signed_bits
from ..._core.arguments.unsigned import with_dtype_of
from ..._core.distributed import shards
from ..._core.surface.registry import op
from ..._core.surface.releases import DEFAULT, Rules
from ..._kernels.indexed import GetRows, suits_rows
from ..._kernels.lookup import look_up
from ..._kernels.picks import Pick, suits_pick
from ..._kernels.row_ids import as_policy, block_starts, indexed_sizes, row_ids
from ..._kernels.segment import SegmentGather


def _convert(op: str, params: TensorLike, indices: TensorLike) -> tuple[Tensor, Tensor]:
    params = as_tensor(op, "params", params, ANY, beside=indices)
    indices = as_indices(op, "indices", indices, beside=params)
    check_has_axes(op, "params", params)
    common_device(op, {"params": params, "indices": indices})
    return params, indices


def _check_batch(op: str, params: Tensor, indices: Tensor, batch: int) -> None:
    if batch and params.shape[:batch] != indices.shape[:batch]:
        raise ValueError(
            f"{op}: batch_dims is {batch}, but params of shape {list(params.shape)} and "
            f"indices of shape {list(indices.shape)} differ in those axes"
        )


def _rows(params: Tensor, ids: Tensor, batch: int, first: int, stop: int) -> Tensor:
    """Index the axes `first` to `stop` of params as one. `ids` shares its `batch` leading axes."""
    if stop == 1 and first == 0:
        return SegmentGather.call(params, ids)
    outer, rows = params.shape[:first], math.prod(params.shape[first:stop])
    if first > 0:
        own = ids.shape[batch:]
        starts = block_starts([*outer, *[1] * len(own)], rows, params.device)
        spread = on_device(ids, params.device).reshape(
            (*outer[:batch], *[1] * (first - batch), *own)
        )
        ids = starts + spread
    return SegmentGather.call(params.reshape(math.prod(outer) * rows, *params.shape[stop:]), ids)


def _elements(params: Tensor, ids: Tensor, batch: int) -> Tensor:
    """`_rows` along the last axis, without an id for each element of the result.

    Only for the CPU, where no id is dropped and PyTorch sums the gradient in a fixed order. It
    would sum 16-bit floats in 16 bits.
    """
    outer, own = params.shape[:-1], ids.shape[batch:]
    spread = ids.reshape(*outer[:batch], *[1] * (len(outer) - batch), math.prod(own))
    picked = as_signed_bits(params).gather(-1, spread.expand(*outer, -1))
    return with_dtype_of(picked.reshape((*outer, *own)), params.dtype)


def _batch_and_dim(
    op: str, params: Tensor, indices: Tensor, batch_dims: SizeLike | None, axis: SizeLike | None
) -> tuple[int, int]:
    """The number of batch axes and the indexed axis, counted from the start."""
    rank = params.dim()
    if batch_dims is None or (type(batch_dims) is int and batch_dims == 0):
        return 0, 0 if axis is None else rank + as_dim(op, "axis", axis, rank)
    given, most = operator.index(as_integer(op, "batch_dims", batch_dims)), indices.dim()
    if not -most <= given <= most:
        raise IndexError(
            f"{op}: batch_dims is {given}, but indices has shape {list(indices.shape)}"
        )
    batch = given + most if given < 0 else given
    dim = rank + as_dim(op, "axis", given if axis is None else axis, rank)
    if dim < batch:
        raise ValueError(f"{op}: axis is {axis}, which is one of the {batch} batch_dims")
    _check_batch(op, params, indices, batch)
    return batch, dim


@op("gather", sharding=shards.gathering("indices"))
def gather(
    params: TensorLike,
    indices: TensorLike,
    validate_indices: bool | None = None,
    axis: SizeLike | None = None,
    batch_dims: SizeLike | None = 0,
    name: str | None = None,
    *,
    bad_indices_policy: str = "",
    rules: Rules = DEFAULT,
) -> Tensor:
    """The slices of `params` at `indices` along `axis`, which defaults to `batch_dims`.

    The shape is `params.shape[:axis] + indices.shape[batch_dims:] + params.shape[axis + 1:]`,
    and the first `batch_dims` axes of the two go in step. `validate_indices` is ignored. With
    `bad_indices_policy="IGNORE"`, an index out of range reads zeros, as it does in TensorFlow on a
    GPU, where models may pad with −1.

    Gradient: each slice gets the sum of g over its copies. Under
    `compat(release, sparse_gradients=True)` it is sparse if `axis` is 0.
    """
    op = "gather"
    params, indices = _convert(op, params, indices)
    batch, dim = _batch_and_dim(op, params, indices, batch_dims, axis)
    policy, is_last = as_policy(op, bad_indices_policy), 0 < dim == params.dim() - 1
    raises = policy == "ERROR" or (policy == "DEFAULT" and params.is_cpu)
    is_picked = is_last and batch in (0, dim) and indices.dim() == batch + 1
    if is_picked and (params.is_cpu or not raises) and suits_pick(params, indices):
        return Pick.apply(params, indices, op if raises else "")
    ids = row_ids(op, indices, [params.shape[dim]], False, policy)
    if rules.sparse_gradients and dim == 0 and (axis is None or as_integer(op, "axis", axis) == 0):
        return look_up(params, ids)
    if is_last and raises and params.is_cpu and params.dtype not in NARROW_FLOATS:
        return _elements(params, ids, batch)
    return _rows(params, ids, batch, dim, dim + 1)


@op("gather_nd", sharding=shards.indexed("params"))
def gather_nd(
    params: TensorLike,
    indices: TensorLike,
    batch_dims: SizeLike = 0,
    name: str | None = None,
    bad_indices_policy: str = "",
    *,
    rules: Rules = DEFAULT,
) -> Tensor:
    """The slices of `params` at the coordinates that the last axis of `indices` holds.

    The first `batch_dims` axes of the two go in step. With `bad_indices_policy="IGNORE"`, an
    index out of range gives zeros instead of an error.

    Gradient: each slice gets the sum of g over its copies. Under
    `compat(release, sparse_gradients=True)` it is sparse if `indices` has shape [n, 1].
    """
    op = "gather_nd"
    params, indices = _convert(op, params, indices)
    batch = operator.index(as_integer(op, "batch_dims", batch_dims))
    if not 0 <= batch < params.dim():
        raise IndexError(f"{op}: batch_dims is {batch}, but params has shape {list(params.shape)}")
    sizes = indexed_sizes(op, indices, "params of shape", params.shape, batch)
    _check_batch(op, params, indices, batch)
    is_sparse = rules.sparse_gradients and indices.dim() == 2 and (batch, len(sizes)) == (0, 1)
    if batch == 0 and not is_sparse and suits_rows(op, params, indices, bad_indices_policy):
        return GetRows.apply(params, indices, op)
    ids = row_ids(op, indices, sizes, True, bad_indices_policy)
    if is_sparse:
        return look_up(params, ids)
    return _rows(params, ids, batch, batch, batch + len(sizes))
