"""Reductions, norms, scans and the cross-entropy."""

import itertools

import numpy as np
import pytest

from .arrays import EVERY_DTYPE, FLOATS, INEXACT, INTEGERS, grid
from .harness import each_dtype, each_op

EXTREMES = ("reduce_min", "reduce_max")
PLAIN = ("reduce_sum", "reduce_mean", "reduce_prod", "reduce_euclidean_norm")
SPREADS = ("reduce_variance", "reduce_std")
REDUCTIONS = (*EXTREMES, *PLAIN, *SPREADS)
SCANS = ("cumsum", "cumprod")
LOSS = "softmax_cross_entropy_with_logits"
AXES = (None, 0, -1, [], [1], [2, 0], (0, -1, 1))
DIRECTIONS = list(itertools.product((False, True), repeat=2))


def pairs(dtype):
    """Each pair of special values as a column, and a gradient for it.

    With two elements, no order of summing or multiplying can change a result.
    """
    *x, g = grid(dtype, 3)
    return np.stack(x), g


@each_op(*EXTREMES)
@each_dtype(FLOATS)
def test_special_values_of_extremes(op, dtype):
    x, g = pairs(dtype)
    op.check_columns(x, 0, upstream=g)
    op.check_columns(x[0], [], upstream=g)


@each_op(*PLAIN, *SPREADS)
@each_dtype(INEXACT)
def test_special_values(op, dtype):
    x, g = pairs(dtype)
    if op.name in SPREADS:
        g = g.real.astype(np.abs(x).dtype)
    op.check_columns(x, 0, upstream=g)


@each_op(*REDUCTIONS, "l2_normalize", "norm", *SCANS)
@each_dtype(EVERY_DTYPE)
def test_every_dtype(op, dtype, draw):
    op.check_if_taken(draw.smooth(dtype, 5, 3, signed=True), axis=1, ulps=8, atol=8)


@each_op(*EXTREMES, "reduce_sum", "reduce_mean", "reduce_prod", *SCANS)
@each_dtype(INTEGERS)
def test_integer_extremes(op, dtype):
    limits = np.iinfo(dtype)
    values = np.array([limits.min, limits.min + 3, 0, 2, limits.max // 2 + 2, limits.max], dtype)
    op.check(np.array(list(itertools.product(values, repeat=2))), 1)
    op.check(np.zeros((2, 0), dtype), 1)


@each_op("reduce_euclidean_norm")
@each_dtype(INTEGERS)
def test_integer_norms_round_down(op, dtype, draw):
    op.check(draw.ids(8, 40, 2, low=-7).astype(dtype), 1)


@each_op(*REDUCTIONS)
def test_axes_with_ties_and_zeros(op, draw):
    for axis, keepdims in itertools.product(AXES, (False, True)):
        op.check(draw.tied("float64", 2, 4, 2), axis, keepdims, atol=16)


@each_op(*REDUCTIONS, "l2_normalize")
def test_empty_and_scalar_inputs(op, draw):
    for shape, axis in [((), None), ((), []), ((0,), None), ((0, 3), 0), ((0, 3), 1), ((0, 3), [])]:
        op.check(draw.smooth("float32", *shape), axis, atol=4)


@each_op(*REDUCTIONS, "l2_normalize", "norm", *SCANS)
def test_second_order_with_zeros_and_ties(op, draw):
    x = draw.smooth("float64", 3, 4, signed=True)
    for zeros in range(5):
        x[1, :zeros] = 0
        op.check(x, axis=1, order=2, ulps=64, atol=256)
    op.check(draw.tied("float64", 6, 4), axis=1, order=2, ulps=64, atol=256)


@each_op("reduce_prod")
def test_a_product_that_underflows(op):
    op.check(np.float32([[1e-30, 1e-30, 3], [1e-30, 2, 1e-30]]), 1)


@each_op("norm")
@each_dtype(INEXACT)
@pytest.mark.parametrize("order", ["euclidean", 1, 3, np.inf])
def test_special_values_of_norms(op, dtype, order):
    x, g = pairs(dtype)
    if order != "euclidean":
        g = g.real.astype(np.abs(x).dtype)
    op.check_columns(x, order, 0, upstream=g, ulps=64 if order == 3 else 4)


@each_op("norm")
@each_dtype(("float64", "complex128"))
def test_orders_and_axes_of_norms(op, dtype, draw):
    for order, axis in itertools.product(("euclidean", 0.5, 1, 2, np.inf), (None, -2)):
        op.check(draw.tied(dtype, 2, 3, 2), order, axis, axis is None, ulps=16, atol=16)
    for order, axis in itertools.product(("fro", "euclidean", 1, 2, np.inf), ((0, 2), [-1, 1])):
        # Equal singular values have no one pair of vectors, so that norm gets no ties.
        x = (draw.smooth if order == 2 else draw.tied)(dtype, 2, 3, 4)
        op.check(x, order, axis, axis == (0, 2), ulps=64, atol=64)
    for order in ("euclidean", 1, 2.5, np.inf):
        op.check(draw.smooth(dtype, 0, 2), order, 0)
        op.check(draw.smooth(dtype), order, ulps=16)


@each_op("l2_normalize")
@each_dtype(INEXACT)
def test_special_values_of_l2_normalize(op, dtype):
    x, g = pairs(dtype)
    # On the smaller element. The larger one's gradient is what rounding leaves of g - g.
    is_smaller = np.arange(2)[:, None] == np.abs(x.astype("complex128")).argmin(0)
    # The rule cubes a rounded rsqrt, which alone is three roundings on each side.
    op.check_columns(x, 0, upstream=np.where(is_smaller, g, np.zeros_like(g)), ulps=8)


@each_op("l2_normalize")
def test_epsilon_bounds_the_squared_norm(op, draw):
    op.check(np.array([3e-8, 4e-8]))
    for axis, epsilon in itertools.product(AXES, (1.0, 4.0)):
        op.check(draw.tied("float64", 2, 3, 2), axis, epsilon, atol=16)
    op.check(draw.tied("float64", 2, 3), dim=1, atol=16)


@each_op("clip_by_norm")
@each_dtype(FLOATS)
def test_special_values_of_clip_by_norm(op, dtype):
    x, bound, g = grid(dtype, 3)
    rows, g = np.stack([x, np.zeros_like(x)]), np.stack([np.zeros_like(g), g])
    op.check_columns(rows, bound[None], 0, upstream=g)
    op.check_columns(rows, np.inf, 0, upstream=g)


@each_op("clip_by_norm")
@each_dtype(EVERY_DTYPE)
def test_every_dtype_of_clip_by_norm(op, dtype, draw):
    op.check_if_taken(draw.smooth(dtype, 5, 3), draw.smooth(dtype, 5, 1), 1, ulps=8, atol=8)


@each_op("clip_by_norm")
def test_bounds_and_axes_of_clip_by_norm(op, draw):
    for axes, bound in itertools.product(AXES, (-1.0, 2, np.array(2.0))):
        op.check(draw.tied("float64", 2, 3, 2), bound, axes, atol=16)
    op.check(draw.smooth("float64", 0, 3), 1.0, 0)
    op.check(draw.smooth("float64", 3, 4), np.array(2.5), 1, order=2, trials=8, ulps=64, atol=256)


@each_op(*SCANS)
@each_dtype(INEXACT)
def test_special_values_of_scans(op, dtype):
    x, g = pairs(dtype)
    for exclusive, reverse in DIRECTIONS:
        op.check_columns(x, 0, exclusive, reverse, upstream=np.stack([g, g]))


@each_op(*SCANS)
def test_directions_with_zeros(op, draw):
    for (exclusive, reverse), axis in itertools.product(DIRECTIONS, (0, -1)):
        op.check(draw.tied("float64", 6, 2, 7), axis, exclusive, reverse, atol=64)
        op.check(draw.tied("float64", 0, 2), axis, exclusive, reverse)


@each_op(LOSS)
@each_dtype(FLOATS)
def test_special_values_of_the_cross_entropy(op, dtype):
    label, logit, g = grid(dtype, 3)
    ones = np.ones_like(g)
    op.check_columns(np.stack([label, ones]), np.stack([logit, ones]), 0, upstream=g)


@each_op(LOSS)
@each_dtype(EVERY_DTYPE)
def test_every_dtype_of_the_cross_entropy(op, dtype, draw):
    op.check_if_taken(draw.tied(dtype, 4, 5), draw.smooth(dtype, 4, 5), atol=16)
    if "complex" not in dtype:
        op.check(draw.smooth(dtype, 4, 5), draw.smooth("float32", 4, 5), atol=16)


@each_op(LOSS)
def test_labels_that_do_not_sum_to_one(op, draw):
    for shape, axis in [((5,), -1), ((2, 3, 4), -1), ((2, 3, 4), 1), ((0, 3), -1), ((2, 0), -1)]:
        labels, logits = draw.smooth("float64", 2, *shape, signed=True)
        op.check(labels, logits, axis, trials=6, atol=64)
        op.check(0 * labels, logits, axis, atol=64)
    op.check([[0.0, 1.0, 0.0], [0.5, 0.0, 2.0]], draw.smooth("float32", 2, 3), order=2, atol=16)
