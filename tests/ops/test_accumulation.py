"""Integers at the ends of their range, and 16-bit floats in long sums. Python is the reference."""

import itertools
import math

import pytest
import torch

import tfgrad_torch as tg
from tests.op_table.row import INTEGERS
from tests.running import assert_close, assert_same_bits

each_integer = pytest.mark.parametrize("dtype", INTEGERS, ids=str)
each_narrow_float = pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)


def extreme_pairs(dtype):
    low, high = torch.iinfo(dtype).min, torch.iinfo(dtype).max
    values = {low, max(low, -1), 0, 1, 7, high // 2, high // 2 + 1, high - 1, high}
    return list(itertools.product(sorted(values), repeat=2))


@each_integer
def test_pointwise_ops_cover_the_whole_range(dtype, backend):
    pairs = [(a, b) for a, b in extreme_pairs(dtype) if b != 0]
    x, y = torch.tensor(pairs, dtype=dtype, device=backend.device).T
    assert tg.maximum(x, y).tolist() == [max(pair) for pair in pairs]
    assert tg.minimum(x, y).tolist() == [min(pair) for pair in pairs]
    assert tg.floormod(x, y).tolist() == [a % b for a, b in pairs]


@each_integer
def test_reductions_cover_the_whole_range(dtype, backend):
    pairs, limits = extreme_pairs(dtype), torch.iinfo(dtype)
    x = torch.tensor(pairs, dtype=dtype, device=backend.device)

    def wrapped(n):
        return (n - limits.min) % 2**limits.bits + limits.min

    def half(n):
        return -(-n // 2) if n < 0 else n // 2

    assert tg.reduce_max(x, 1).tolist() == tg.nth_element(x, 1).tolist() == list(map(max, pairs))
    assert tg.reduce_min(x, 1).tolist() == tg.nth_element(x, 0).tolist() == list(map(min, pairs))
    assert tg.reduce_sum(x, 1).tolist() == [wrapped(a + b) for a, b in pairs]
    assert tg.reduce_prod(x, 1).tolist() == [wrapped(a * b) for a, b in pairs]
    # A mean is summed in 64 bits, so only the widest dtypes wrap.
    sums = [wrapped(a + b) if limits.bits == 64 else a + b for a, b in pairs]
    assert tg.reduce_mean(x, 1).tolist() == list(map(half, sums))
    assert tg.reduce_max(x[:0]).item() == limits.min
    assert tg.reduce_min(x[:0]).item() == limits.max


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32, torch.float64], ids=str)
def test_floormod_is_exact_where_the_quotient_overflows(dtype):
    limit = int(math.log2(torch.finfo(dtype).max)) - 30
    sizes = [s * 2.0**e for s in (1.25, -1.75) for e in range(-limit, limit, limit // 9)]
    pairs = list(itertools.product(sizes, repeat=2))
    expected = torch.tensor([a % b for a, b in pairs], dtype=torch.float64).to(dtype)
    x, y = torch.tensor(pairs, dtype=dtype).T.contiguous()
    assert_same_bits(tg.floormod(x, y), expected)


@each_narrow_float
@pytest.mark.parametrize("axis", [0, 1])
def test_narrow_floats_accumulate_in_float32(dtype, axis, backend):
    count = 2**14
    x = torch.tensor([1, 3], dtype=dtype, device=backend.device).repeat(2, count // 2)
    x = x.movedim(1, axis).contiguous()

    def assert_all(actual, expected):
        assert_close(actual, torch.full_like(actual, expected, dtype=dtype))

    assert_all(tg.reduce_sum(x, axis), 2 * count)
    assert_all(tg.cumsum(x, axis).select(axis, -1), 2 * count)
    assert_all(tg.reduce_mean(x, axis), 2)
    assert_all(tg.reduce_variance(x, axis), 1)
    assert_all(tg.reduce_euclidean_norm(x, axis), math.sqrt(5 * count))
    assert_all(tg.norm(x, axis=axis), math.sqrt(5 * count))
    assert_all(tg.l2_normalize(x, axis).select(axis, 0), 1 / math.sqrt(5 * count))
    table = torch.ones(2, 2, dtype=dtype, device=backend.device, requires_grad=True)
    copies = tg.gather(table, torch.arange(count, device=backend.device) % 2, axis=axis)
    assert_all(tg.gradients(copies, table)[0], count / 2)


@each_narrow_float
@pytest.mark.parametrize("op", [tg.reduce_max, lambda x: tg.nth_element(x, 5)])
def test_more_ties_than_a_narrow_float_can_count(op, dtype):
    x = torch.ones(2**17, dtype=dtype, requires_grad=True)
    assert_same_bits(tg.gradients(op(x), x, [torch.tensor(2**10, dtype=dtype)])[0], x / 2**7)
