"""`dynamic_stitch`, its parallel twin and `dynamic_partition`."""

import numpy as np
import pytest

from .arrays import EVERY_DTYPE, INEXACT, grid
from .harness import each_dtype, each_op

STITCHES = ("dynamic_stitch", "parallel_dynamic_stitch")

LAYOUTS = {
    "permutation": [[3, 0], [1, 4, 2]],
    "any rank": [6, [4, 1], [[5, 2], [0, 3]]],
    "gaps": [[7, 2], [4]],
    "repeats across tensors": [[0, 1], [1, 2, 3], [3, 4]],
    "repeats in one tensor": [[[2, 0], [2, 2]], [1]],
    "all overwritten": [[0, 1], [1, 0]],
    "an empty part": [[], [1, 0], []],
    "only empty parts": [[], []],
    "one scalar": [0],
}


def parts(layout, make):
    indices = [np.array(part, "int32") for part in layout]
    return indices, [make(*part.shape) for part in indices]


@each_op(*STITCHES)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_stitch_layouts(op, layout, draw):
    for row in [(), (3,), (2, 5), (0,)]:
        indices, data = parts(LAYOUTS[layout], lambda *n, r=row: draw.smooth("float32", *n, *r))
        op.check(indices, data, order=2, ulps=0)


@each_op(*STITCHES)
@each_dtype(EVERY_DTYPE)
def test_stitch_of_every_dtype(op, dtype, draw):
    for layout in ("any rank", "repeats across tensors"):
        op.check_if_taken(*parts(LAYOUTS[layout], lambda *n: draw.tied(dtype, *n, 2)), ulps=0)


@each_op(*STITCHES)
@each_dtype(INEXACT)
def test_stitch_of_special_values(op, dtype):
    values = grid(dtype, 3)
    first, second, g = values[:1], values[1:2], values[2:]
    op.check_columns([np.int32([0])] * 2, [first, second], upstream=g, ulps=0)
    indices = [np.int32([1]), np.int32([0])]
    op.check_columns(indices, [first, second], upstream=np.concatenate([g, first]), ulps=0)


@each_op(*STITCHES)
@pytest.mark.parametrize("repeats", [False, True])
def test_stitch_of_many_rows(op, repeats, draw):
    order = draw.ids(9000, 20000) if repeats else draw.rng.permutation(20000).astype("int32")
    layout = np.split(order, [11, 7000, 7000])
    op.check(*parts(layout, lambda n: draw.smooth("float32", n, 8)), ulps=0)


@each_op("dynamic_partition")
@pytest.mark.parametrize("shape", [(), (1,), (9,), (3, 4), (0,), (2, 0), (20000,)])
def test_partition_shapes(op, shape, draw):
    for row in [(), (3,), (2, 2), (0,)]:
        # The odd partitions stay empty.
        partitions = np.array(draw.ids(3, *shape) * 2)
        op.check(draw.smooth("float32", *shape, *row), partitions, 6, order=2, ulps=0)


@each_op("dynamic_partition")
@each_dtype(EVERY_DTYPE)
def test_partition_of_every_dtype(op, dtype, draw):
    op.check_if_taken(draw.tied(dtype, 9, 2), draw.ids(3, 9), 3, ulps=0)


@each_op("dynamic_partition")
@each_dtype(INEXACT)
def test_partition_of_special_values(op, dtype):
    values = grid(dtype, 3)
    upstream = [values[2:], values[:1]]
    op.check_columns(values[:2], np.int32([1, 0]), 2, upstream=upstream, ulps=0)
