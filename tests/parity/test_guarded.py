"""The guarded pointwise ops and `nextafter`."""

import numpy as np
import pytest

from .arrays import BROADCASTS, EVERY_DTYPE, FLOATS, INEXACT, INTEGERS, grid
from .harness import each_dtype, each_op

GUARDED = ("divide_no_nan", "multiply_no_nan", "xlogy", "xlog1py", "xdivy")
ALIASES = ("div_no_nan", "mul_no_nan")


@each_op(*GUARDED)
@each_dtype(INEXACT)
def test_special_values(op, dtype):
    x, y, g = grid(dtype, 3)
    op.check_columns(x, y, upstream=g)


@each_op("xlog1py")
@each_dtype(FLOATS)
def test_special_values_around_the_pole_of_log1p(op, dtype):
    x, y, g = grid(dtype, 3)
    op.check_columns(x, (y - 1).astype(dtype), upstream=g)


@each_op("reciprocal_no_nan")
@each_dtype(INEXACT)
def test_special_values_of_one_operand(op, dtype):
    x, g = grid(dtype, 2)
    op.check_columns(x, upstream=g)


@each_op("nextafter")
@each_dtype(("float32", "float64"))
def test_nextafter_to_the_bit(op, dtype, draw):
    x, y, g = grid(dtype, 3)
    op.check_columns(x, y, upstream=g, ulps=0)
    op.check(*draw.smooth(dtype, 2, 500, signed=True), ulps=0, trials=8)


@each_op(*GUARDED)
@each_dtype(("float32", "float64"))
def test_every_magnitude(op, dtype, draw):
    # Within a quarter of the exponents, so that no step reaches the subnormals.
    limit = np.finfo(dtype).maxexp // 4 - 2
    scales = 2.0 ** draw.ids(limit, 2, 2000, low=-limit)
    op.check(*(draw.smooth(dtype, 2, 2000, signed=True) * scales).astype(dtype))


@each_op(*GUARDED, *ALIASES, "nextafter")
@each_dtype(EVERY_DTYPE)
def test_every_dtype(op, dtype, draw):
    op.check_if_taken(draw.smooth(dtype, 37, signed=True), draw.smooth(dtype, 37), atol=4)


@each_op("reciprocal_no_nan")
@each_dtype(EVERY_DTYPE)
def test_every_dtype_of_one_operand(op, dtype, draw):
    op.check_if_taken(draw.tied(dtype, 37))


@each_op("divide_no_nan")
@each_dtype(INTEGERS)
def test_integer_extremes(op, dtype):
    limits = np.iinfo(dtype)
    x, y = np.meshgrid(*[np.array([limits.min, 0, 1, 7, limits.max], dtype)] * 2)
    op.check_if_taken(x, y, ulps=0)


@each_op(*GUARDED, "nextafter")
@each_dtype(("float32", "complex128"))
def test_broadcasting(op, dtype, draw):
    for x_shape, y_shape in BROADCASTS:
        op.check_if_taken(draw.tied(dtype, *x_shape), draw.smooth(dtype, *y_shape), atol=16)
        op.check_if_taken(draw.smooth(dtype, *x_shape), draw.tied(dtype, *y_shape), atol=16)


@each_op("reciprocal_no_nan")
@pytest.mark.parametrize("shape", [(), (0,), (2, 0, 3), (2, 3, 5)])
def test_shapes_of_one_operand(op, shape, draw):
    op.check(draw.tied("float64", *shape), order=2)


@each_op(*GUARDED, "nextafter")
@pytest.mark.parametrize("number", [0.0, 2.0, 0.1])
def test_a_python_number_on_either_side(op, number, draw):
    op.check(draw.tied("float32", 9), number)
    op.check(number, draw.tied("float32", 9))


@each_op(*GUARDED)
@each_dtype(("float64", "complex128"))
def test_second_order(op, dtype, draw):
    op.check(draw.smooth(dtype, 3, 4, signed=True), draw.smooth(dtype, 4), order=2, atol=64)


@each_op(*GUARDED)
def test_second_order_with_zeros_and_ties(op, draw):
    op.check(*draw.smooth("float64", 2, 12), order=2, trials=24, atol=64)
