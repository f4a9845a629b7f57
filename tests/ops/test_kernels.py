"""Native against portable kernels, at sizes that cross tiles, warps, blocks and threads."""

import random

import pytest
import torch

from tests.backends import PORTABLE
from tests.op_table import Maker, each_op, each_op_and_dtype
from tests.running import (
    STRIDE_STYLES,
    assert_close,
    assert_same_bits,
    num_threads,
    scrambled,
    value_and_gradients,
    wild_upstream,
)


def draws(op, dtype, scale, count):
    for seed in range(count):
        rng = random.Random(f"{op} {dtype} {scale} {seed}")
        sample = op.draw(Maker(dtype, rng, scale))
        yield sample.map(
            lambda t, rng=rng: scrambled(t, rng.choice(("contiguous", *STRIDE_STYLES)))
        )


def assert_agree(actual, expected):
    """Long sums of logarithms differ with their order, by a few roundings of the largest."""
    for mine, theirs in zip(actual, expected, strict=True):
        if mine.is_floating_point() or mine.is_complex():
            sizes = theirs.abs().double().nan_to_num(0, 0, 0)
            largest = float(sizes.max()) if sizes.numel() else 0
            eps = torch.finfo(mine.dtype).eps
            accumulator_eps = min(eps, torch.finfo(torch.float32).eps)
            assert_close(mine, theirs, rtol=2 * eps, atol=64 * accumulator_eps * max(largest, 1))
        else:
            assert_same_bits(mine, theirs)


@pytest.mark.sampled(120)
@each_op_and_dtype(lambda op, dtype: op.draw)
def test_native_matches_portable(op, dtype, native_backend):
    count = 8 if dtype == torch.float32 else 2
    for scale in (4, 60):
        for sample in draws(op, dtype, scale, count):
            expected = value_and_gradients(op.function, sample, wild_upstream, PORTABLE)
            actual = value_and_gradients(op.function, sample, wild_upstream, native_backend)
            assert_agree(actual, expected)


@each_op(lambda op: op.draw)
def test_an_expanded_gradient_is_read_as_a_dense_one(op, native_backend):
    def expanded(_, out):
        return out.new_full((), 2).expand_as(out)

    for sample in draws(op, torch.float32, 20, 6):
        dense = value_and_gradients(
            op.function, sample, lambda *a: expanded(*a).contiguous(), native_backend
        )
        assert_same_bits(value_and_gradients(op.function, sample, expanded, native_backend), dense)


@pytest.mark.sampled(12)
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
@each_op(lambda op: op.draw)
def test_threads_change_no_bit(op, dtype):
    for sample in draws(op, dtype, 1500, 4):
        with num_threads(1):
            reference = value_and_gradients(op.function, sample, wild_upstream, PORTABLE)
        with num_threads(3):
            assert_agree(value_and_gradients(op.function, sample, wild_upstream), reference)
        # Values whose sums round, so that any change of order shows.
        rough = sample.map(
            lambda t: Maker(dtype)(*t.shape, low=0.99, high=1.01) if t.dtype == dtype else t
        )
        with num_threads(1):
            expected = value_and_gradients(op.function, rough)
        for threads in (2, 7):
            with num_threads(threads):
                assert_same_bits(value_and_gradients(op.function, rough), expected)
