"""The pointwise ops that run on PyTorch's kernels."""

import numpy as np
import pytest

from .arrays import BROADCASTS, EVERY_DTYPE, FLOATS, INEXACT, INTEGERS, SIGNED, grid
from .departures import subnormals_flushed
from .harness import each_dtype, each_op

REAL_BINARY = ("maximum", "minimum", "floormod")
BINARY = (*REAL_BINARY, "pow", "squared_difference")
SMOOTH_UNARY = ("abs", "sqrt", "rsqrt", "reciprocal")
ROUNDING = ("floor", "ceil", "round")


@each_op(*REAL_BINARY)
@each_dtype(FLOATS)
def test_special_values_of_real_operands(op, dtype):
    x, y, g = grid(dtype, 3)
    op.check_columns(x, y, upstream=g)


@each_op("pow", "squared_difference")
@each_dtype(INEXACT)
def test_special_values(op, dtype):
    x, y, g = grid(dtype, 3)
    op.check_columns(x, y, upstream=g)


@each_op("pow")
@each_dtype(FLOATS)
@pytest.mark.parametrize("exponent", [-2, -1, -0.5, 0, 0.5, 1, 1.5, 2, 3])
def test_special_values_under_a_constant_exponent(op, dtype, exponent):
    x, g = grid(dtype, 2)
    with subnormals_flushed():
        op.check_columns(x, exponent, upstream=g)


@each_op(*SMOOTH_UNARY)
@each_dtype(INEXACT)
def test_special_values_of_one_operand(op, dtype):
    x, g = grid(dtype, 2)
    if op.name == "abs":
        g = g.real.astype(np.abs(x).dtype)
    with subnormals_flushed():
        op.check_columns(x, upstream=g)


@each_op(*ROUNDING)
@each_dtype(FLOATS)
def test_rounding(op, dtype):
    op.check(np.concatenate([grid(dtype, 1)[0], (np.arange(-20, 21) / 4).astype(dtype)]), ulps=0)


@each_op("floormod")
@each_dtype(("bfloat16", "float32", "float64"))
def test_remainders_of_every_magnitude(op, dtype, draw):
    # Far enough from the subnormals that no remainder is one.
    low, high = (-960, 1023) if dtype == "float64" else (-100, 127)
    scales = 2.0 ** draw.ids(high, 2, 3000, low=low)
    op.check(*(draw.smooth(dtype, 2, 3000, signed=True) * scales).astype(dtype), ulps=0, order=0)


@each_op(*BINARY, "mod")
@each_dtype(EVERY_DTYPE)
def test_every_dtype(op, dtype, draw):
    op.check_if_taken(draw.tied(dtype, 37), draw.smooth(dtype, 37), ulps=8, atol=8)


@each_op(*SMOOTH_UNARY, *ROUNDING)
@each_dtype(EVERY_DTYPE)
def test_every_dtype_of_one_operand(op, dtype, draw):
    op.check_if_taken(draw.smooth(dtype, 37, signed=True), ulps=8)


def extremes(dtype):
    limits = np.iinfo(dtype)
    values = [limits.min, 0, 1, 7, limits.max // 2, limits.max // 2 + 2, limits.max - 1, limits.max]
    return np.array(values + [-1, -7] * (dtype in SIGNED), dtype)


@each_op(*BINARY)
@each_dtype(INTEGERS)
def test_integer_extremes(op, dtype):
    x = y = extremes(dtype)
    y = {"floormod": y[y != 0], "pow": y[y >= 0]}.get(op.name, y)
    op.check_if_taken(x[:, None], y)


@each_op("abs", "round")
@each_dtype(INTEGERS)
def test_integer_extremes_of_one_operand(op, dtype):
    op.check_if_taken(extremes(dtype))


@each_op(*BINARY)
def test_broadcasting(op, draw):
    for x_shape, y_shape in BROADCASTS:
        op.check(draw.tied("float32", *x_shape), draw.tied("float32", *y_shape), atol=16)


@each_op(*SMOOTH_UNARY, *ROUNDING)
def test_shapes_of_one_operand(op, draw):
    for shape in [(), (0,), (2, 0, 3), (2, 3, 5)]:
        op.check(draw.tied("float64", *shape))


@each_op(*BINARY)
@pytest.mark.parametrize("number", [0.0, 2.0, 0.1])
def test_a_python_number_on_either_side(op, number, draw):
    op.check(draw.tied("float32", 9), number)
    op.check(number, draw.tied("float32", 9))


@each_op(*BINARY)
def test_second_order_with_zeros_and_ties(op, draw):
    x, y = draw.smooth("float64", 2, 12, signed=True)
    op.check(x, y, order=2, trials=12, ulps=16, atol=64)


@each_op(*SMOOTH_UNARY)
@each_dtype(("float64", "complex128"))
def test_second_order_of_one_operand(op, dtype, draw):
    op.check(draw.smooth(dtype, 12, signed=True), order=2, ulps=16, atol=16)
    op.check(draw.tied("float64", 12), order=2, ulps=16, atol=16)
