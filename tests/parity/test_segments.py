"""The sorted and the unsorted segment reductions."""

import numpy as np
import pytest

from .arrays import EVERY_DTYPE, FLOATS, INDICES, INTEGERS, grid
from .harness import each_dtype, each_op

SORTED = [f"segment_{name}" for name in ("sum", "mean", "prod", "min", "max")]
UNSORTED = [f"unsorted_{name}" for name in (*SORTED, "segment_sqrt_n")]
TAKE_COMPLEX = [name for name in SORTED + UNSORTED if name.endswith(("sum", "prod"))]


def size_for(op, count):
    return {"num_segments": count} if op.name in UNSORTED else {}


def ids_for(op, draw, rows, count, dtype="int32"):
    """With gaps and repeats, and with negative ids where the op takes them."""
    if op.name in UNSORTED:
        return draw.ids(count, rows, low=-2, dtype=dtype)
    return np.sort(draw.ids(count, rows, dtype=dtype))


def check_grid(op, dtype, rows):
    values = grid(dtype, rows + 1)
    ids = np.zeros(rows, "int32")
    op.check_columns(values[:-1], ids, **size_for(op, 1), upstream=values[-1:])


@each_op(*SORTED, *UNSORTED)
@each_dtype(FLOATS)
def test_special_values(op, dtype):
    check_grid(op, dtype, rows=1)
    check_grid(op, dtype, rows=3)


@each_op(*TAKE_COMPLEX, "segment_mean")
@each_dtype(("complex64", "complex128"))
def test_special_complex_values(op, dtype):
    check_grid(op, dtype, rows=2)


@each_op(*UNSORTED)
@each_dtype(("float16", "float64"))
def test_special_values_in_a_dropped_row_and_an_empty_segment(op, dtype):
    values = grid(dtype, 4)
    op.check_columns(values[:2], np.array([1, -1]), 2, upstream=values[2:])


@each_op(*SORTED, *UNSORTED)
def test_special_values_in_a_vector(op):
    """Rows of one element take other loops than wide ones, here and in TensorFlow."""
    values = grid("float32", 3)
    count = values.shape[1]
    ids = np.arange(count).repeat(2)
    op.check(values[:2].T.ravel(), ids, **size_for(op, count), upstream=values[2])


@each_op(*SORTED, *UNSORTED)
@each_dtype(EVERY_DTYPE)
def test_every_dtype_with_ties_zeros_and_gaps(op, dtype, draw):
    ids = ids_for(op, draw, 14, 4) * 2
    op.check_if_taken(draw.tied(dtype, 14, 5), ids, **size_for(op, 9))


@each_op(*SORTED, *UNSORTED)
@each_dtype(INTEGERS)
def test_integer_extremes(op, dtype):
    limits = np.iinfo(dtype)
    values = np.array([limits.min, 0, 1, 7, limits.max], dtype)
    data = np.stack(np.meshgrid(values, values)).reshape(2, -1)
    op.check_if_taken(data, np.array([1, 1]), **size_for(op, 3))


@each_op(*SORTED, *UNSORTED)
@each_dtype(INDICES)
def test_row_shapes(op, dtype, draw):
    for rows, *shape in [(1,), (40,), (40, 1), (9, 3), (9, 2, 3), (6, 67), (0,), (0, 3), (4, 0)]:
        data, ids = draw.smooth("float32", rows, *shape), ids_for(op, draw, rows, 6, dtype)
        op.check(data, ids, **size_for(op, 7))


@each_op(*UNSORTED)
@pytest.mark.parametrize("ids_shape", [(), (3, 4), (3, 4, 2), (3, 0)])
def test_ids_of_any_rank(op, ids_shape, draw):
    for row_shape in [(), (2,)]:
        data = draw.tied("float64", *ids_shape, *row_shape)
        op.check(data, draw.ids(4, *ids_shape, low=-1), 5)


@each_op(*UNSORTED)
def test_no_rows_kept_and_no_segments(op, draw):
    op.check(draw.tied("float64", 3, 2), np.array([-1, -5, -1]), 2)
    op.check(draw.tied("float64", 0, 2), np.zeros(0, "int32"), 0)


@each_op(*SORTED, *UNSORTED)
@each_dtype(("float16", "float32"))
def test_many_rows(op, dtype, draw):
    """Enough to be split among threads."""
    data, ids = draw.tied(dtype, 6000, 24), ids_for(op, draw, 6000, 1500)
    op.check(data, ids, **size_for(op, 1500))


@each_op(*SORTED, *UNSORTED)
def test_planted_zeros_and_ties(op, draw):
    data, ids = draw.smooth("float64", 10, 3), ids_for(op, draw, 10, 3)
    op.check(data, ids, **size_for(op, 4), trials=16)


@each_op(*SORTED, *UNSORTED)
def test_second_order(op, draw):
    data, ids = draw.smooth("float64", 10, 3), ids_for(op, draw, 10, 3)
    op.check(data, ids, **size_for(op, 4), order=2, atol=256)
    data[5, 1] = 0
    op.check(data, ids, **size_for(op, 4), order=2, atol=256)
