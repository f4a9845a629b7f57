"""`top_k` and `nth_element`."""

import numpy as np
import pytest

from .arrays import EVERY_DTYPE, FLOATS, INTEGERS, grid
from .harness import each_dtype, each_op

SELECTIONS = ("top_k", "nth_element")


@each_op(*SELECTIONS)
@each_dtype(FLOATS)
def test_special_values(op, dtype):
    *x, g = grid(dtype, 3)
    rows = np.stack([*x, np.ones_like(g), -np.ones_like(g)], -1)
    has_nan = np.isnan(rows).any(-1)
    for chosen in (has_nan, ~has_nan):
        for k in (1, 2, 3):
            upstream = [np.stack([g[chosen]] * k, -1), None] if op.name == "top_k" else g[chosen]
            op.check(rows[chosen], k, upstream=upstream)


@each_op(*SELECTIONS)
@each_dtype(EVERY_DTYPE)
def test_every_dtype(op, dtype, draw):
    op.check_if_taken(draw.tied(dtype, 6, 9), 3)


@each_op(*SELECTIONS)
@each_dtype(INTEGERS)
def test_integer_extremes(op, dtype, draw):
    limits = np.iinfo(dtype)
    values = np.array([limits.min, 0, 1, limits.max // 2, limits.max // 2 + 1, limits.max], dtype)
    for k in (1, 3, 7):
        op.check(draw.rng.choice(values, (9, 8)), k)


@each_op("top_k")
@pytest.mark.parametrize("length", [1, 5, 64, 700])
def test_ties_at_every_k(op, length, draw):
    for k in sorted({0, 1, min(2, length), length // 2, length // 2 + 1, length}):
        # Rows with many ties, with a few, and with none.
        rows = [draw.ids(limit, 2, length) for limit in (1, 3, length, 2**20)]
        op.check(np.stack(rows).astype("float32"), k)


@each_op("nth_element")
def test_ties_at_every_n(op, draw):
    for n in range(7):
        for reverse in (False, True):
            op.check(draw.tied("float64", 2, 3, 7), n, reverse, order=2)


@each_op(*SELECTIONS)
def test_one_row_and_no_row(op, draw):
    for shape in [(5,), (0, 5), (2, 0, 5)]:
        op.check(draw.tied("float32", *shape), 2)
