"""The kernels that the CPU alone has, at sizes that cross their lanes, blocks and threads."""

import math

import numpy as np
import pytest
import torch

import tfgrad_torch as tg
from tests.backends import PORTABLE, needs_library
from tests.op_table import Maker, Sample
from tests.running import assert_close, assert_same_bits, num_threads, value_and_gradients

pytestmark = needs_library


@pytest.mark.parametrize("length", [1, 15, 16, 63, 64, 95, 1024, 1025, 2**15, 2**15 + 1, 100_003])
def test_a_sum_takes_each_element_once(length):
    x = torch.arange(3 * length).view(3, 1, length) % 11 - 4
    assert_same_bits(tg.reduce_sum(x.float(), [2, 1]), x.sum((1, 2)).float())
    assert_close(tg.norm(x.double(), axis=-1, keepdims=True), x.double().norm(dim=-1, keepdim=True))


def test_a_long_sum_keeps_its_digits():
    x = torch.full((2**22,), 0.1)
    assert tg.reduce_sum(x).item() == pytest.approx(math.fsum(x.tolist()), rel=2**-22)


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("row", [(), (20,)], ids=str)
def test_skewed_updates_apply_in_order(row, threads):
    make, size = Maker(torch.float32), 200_000 // math.prod(row)
    ids = np.random.default_rng(0).zipf(1.2, size) % size
    table, updates, g = make(size, *row), make(size, *row), make(size, *row)
    sums, written, last = table.numpy().copy(), table.numpy().copy(), np.full(size, -1)
    np.add.at(sums, ids, updates.numpy())
    np.maximum.at(last, ids, np.arange(size))
    is_hit = last >= 0
    written[is_hit] = updates.numpy()[last[is_hit]]
    d_table, d_updates = g.clone(), torch.zeros_like(updates)
    d_table[is_hit], d_updates[last[is_hit]] = 0, g[is_hit]

    sample = Sample(table, torch.from_numpy(ids)[:, None], updates)
    with num_threads(threads):
        added = value_and_gradients(tg.tensor_scatter_nd_add, sample, lambda *_: g)
        updated = value_and_gradients(tg.tensor_scatter_nd_update, sample, lambda *_: g)
    assert_same_bits(added, [torch.from_numpy(sums), g, g[ids]])
    assert_same_bits(updated, [torch.from_numpy(written), d_table, d_updates])


@pytest.mark.parametrize("sigma", [0.0, 0.4])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
def test_suppression_chooses_what_the_portable_kernel_does(dtype, sigma):
    make = Maker(dtype)
    boxes = make.pick([*range(9), 2.5, math.nan, math.inf], 40, 150, 4)
    # Soft scores differ by a rounding, so they must not tie.
    scores = make(40, 150, signed=True) if sigma else make.pick([-1, 0, 1, 2, math.nan], 40, 150)
    arguments = (
        boxes.to(dtype),
        scores.to(dtype),
        torch.tensor([0.3, -0.75, sigma], dtype=dtype),
        60,
    )
    with PORTABLE.context():
        indices, kept = torch.ops.tfgrad.suppress(*arguments)
    actual = torch.ops.tfgrad.suppress(*arguments)
    assert_same_bits(actual[0], indices)
    assert_close(actual[1], kept)


@pytest.mark.parametrize("seed", [[0, 0], [-1, 2**31 - 1], [-(2**63), 2**40 + 3]], ids=str)
def test_a_seed_gives_the_portable_kernels_numbers(seed):
    with PORTABLE.context():
        expected = tg.random.stateless_uniform([2, 4], seed)
    assert_same_bits(tg.random.stateless_uniform([2, 4], seed), expected)
