"""The gathers, the scatters and `one_hot`."""

import itertools

import numpy as np

from .arrays import EVERY_DTYPE, INDICES, INEXACT, grid
from .harness import each_dtype, each_op

SCATTERS = ("scatter_nd", "tensor_scatter_nd_add", "tensor_scatter_nd_update")


def coordinates(draw, sizes, *shape, dtype="int32"):
    return np.stack([draw.ids(size, *shape, dtype=dtype) for size in sizes], -1)


def scatter_arguments(op, tensor, indices, updates):
    if op.name == "scatter_nd":
        return indices, updates, list(tensor.shape)
    return tensor, indices, updates


@each_op("gather", "gather_nd")
@each_dtype(INEXACT)
def test_special_values_of_gathers(op, dtype):
    x, g, h = grid(dtype, 3)
    indices = np.array([1, 1] if op.name == "gather" else [[1], [1]])
    op.check_columns(np.stack([x, x]), indices, upstream=np.stack([g, h]))


@each_op(*SCATTERS)
@each_dtype(INEXACT)
def test_special_values_of_scatters(op, dtype):
    x, y, g = grid(dtype, 3)
    upstream = np.stack([g, g])
    tensor, updates, indices = np.stack([x, x]), y[None], np.array([[1]])
    op.check(*scatter_arguments(op, tensor, indices, updates), upstream=upstream)
    tensor, updates, indices = np.zeros_like(tensor), np.stack([x, y]), np.array([[1], [1]])
    op.check(*scatter_arguments(op, tensor, indices, updates), upstream=upstream)


@each_op("gather", "gather_nd")
@each_dtype(EVERY_DTYPE)
def test_every_dtype_of_gathers(op, dtype, draw):
    op.check_if_taken(draw.tied(dtype, 4, 3), draw.ids(3, 5, 1), atol=8)
    op.check_if_taken(draw.tied(dtype, 4, 3), draw.ids(3, 4, 2, 1), batch_dims=1, atol=8)


@each_op(*SCATTERS)
@each_dtype(EVERY_DTYPE)
def test_every_dtype_of_scatters(op, dtype, draw):
    tensor, updates = draw.tied(dtype, 4, 3), draw.tied(dtype, 6, 3)
    op.check_if_taken(*scatter_arguments(op, tensor, draw.ids(3, 6, 1), updates))


@each_op("gather")
@each_dtype(INDICES)
def test_axes_and_batches_of_gather(op, dtype, draw):
    shape = (2, 3, 4)
    for axis, own in itertools.product(range(3), [(), (5,), (2, 3), (0,)]):
        for batch in range(axis + 1):
            indices = draw.ids(shape[axis], *shape[:batch], *own, dtype=dtype)
            op.check(draw.smooth("float64", *shape), indices, None, axis, batch, atol=16)
    params = draw.smooth("float32", *shape)
    op.check(params, draw.ids(3, 2, 5, dtype=dtype), batch_dims=1, order=2, atol=16)
    op.check(params, draw.ids(4, 2, 3, 5, dtype=dtype), batch_dims=-1, atol=16)
    op.check(params, draw.ids(3, 5, dtype=dtype), axis=-2, atol=16)
    op.check(draw.smooth("float32", 3, 0), draw.ids(3, 2, dtype=dtype))
    op.check(draw.smooth("float32", 0, 3), draw.ids(3, 0, dtype=dtype))


@each_op("gather_nd")
@each_dtype(INDICES)
def test_depths_and_batches_of_gather_nd(op, dtype, draw):
    shape = (2, 3, 4)
    for batch, own in itertools.product(range(3), [(), (5,), (2, 3), (0,)]):
        for stop in range(batch + 1, 4):
            indices = coordinates(draw, shape[batch:stop], *shape[:batch], *own, dtype=dtype)
            op.check(draw.smooth("float64", *shape), indices, batch, atol=16)


@each_op(*SCATTERS)
@each_dtype(INDICES)
def test_depths_gaps_and_repeats_of_scatters(op, dtype, draw):
    shape = (2, 3, 4)
    for depth, own in itertools.product((1, 2, 3), [(1,), (9,), (2, 3), (0,)]):
        indices = coordinates(draw, shape[:depth], *own, dtype=dtype)
        tensor, updates = draw.tied("float64", *shape), draw.tied("float64", *own, *shape[depth:])
        op.check(*scatter_arguments(op, tensor, indices, updates), order=2)


@each_op("gather_nd")
def test_ignored_indices_of_gather_nd(op, draw):
    params = draw.tied("float32", 3, 3, 2)
    op.check(params, draw.ids(5, 20, 2, low=-1), bad_indices_policy="IGNORE")


@each_op("scatter_nd", "tensor_scatter_nd_add")
def test_ignored_indices_of_scatters(op, draw):
    tensor, updates = draw.tied("float32", 3, 3, 2), draw.tied("float32", 20, 2)
    arguments = scatter_arguments(op, tensor, draw.ids(5, 20, 2, low=-1), updates)
    op.check(*arguments, bad_indices_policy="IGNORE")


@each_op("one_hot")
@each_dtype(EVERY_DTYPE)
def test_every_dtype_of_one_hot(op, dtype, draw):
    on, off = np.array(-1).astype(dtype), np.array(0).astype(dtype)
    op.check(draw.ids(6, 4, 3, low=-2), 4, on, off)


@each_op("one_hot")
def test_axes_and_defaults_of_one_hot(op, draw):
    for shape, depth in itertools.product([(), (0,), (4, 3)], (0, 1, 4)):
        for axis in (None, -1, *range(len(shape) + 1)):
            op.check(draw.ids(6, *shape, low=-2), depth, axis=axis)
    for dtype in ("uint8", "int8", "int64"):
        op.check(draw.ids(6, 9, low=-2).astype(dtype), 300)
    for values in ({"on_value": 5}, {"off_value": -np.inf}, {"on_value": np.nan, "off_value": 0.5}):
        op.check(draw.ids(4, 9, low=-1), 3, **values)
    op.check(draw.ids(4, 9, low=-1), 3, True, False)
