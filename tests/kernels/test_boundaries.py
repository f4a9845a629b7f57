"""Sizes on either side of those at which the CPU loops change their ways."""

import random

import pytest
import torch

import tfgrad_torch as tg
from tests.backends import PORTABLE
from tests.op_table import Maker, Sample
from tests.running import assert_same_bits, num_threads, value_and_gradients

LENGTHS = [1, 4, 5, 16, 17, 31, 32, 33, 63, 64, 65, 511, 513, 1023, 1024, 1025, 2049]


def check(function, sample):
    def upstream(_, out):
        return (2 ** (torch.arange(out.numel()) % 5)).view(out.shape).to(out.dtype)

    expected = value_and_gradients(function, sample, upstream, PORTABLE)
    for threads in (1, 3):
        with num_threads(threads):
            assert_same_bits(value_and_gradients(function, sample, upstream), expected)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
@pytest.mark.parametrize("longest", [1, 33, 2049])
@pytest.mark.parametrize("reduction", ["sum", "mean", "prod", "min", "max"])
def test_segments_of_mixed_lengths_with_gaps(reduction, longest, dtype):
    rng = random.Random(0)
    lengths = torch.tensor(rng.choices([n for n in LENGTHS if n <= longest], k=400))
    steps = torch.tensor(rng.choices([1, 2, 1023, 1024], [60, 10, 1, 1], k=400))
    ids = steps.cumsum(0).repeat_interleave(lengths)
    # Sums and products of these are exact in any order.
    choices = torch.tensor([1, -1] * 30 + [2, 0.5] * 4 + [0], dtype=dtype)
    data = choices[Maker(dtype).ids(len(choices), len(ids))]
    check(getattr(tg, f"segment_{reduction}"), Sample(data, ids))


def test_short_products_side_by_side_keep_their_order():
    lengths = torch.tensor(random.Random(0).choices([2, 6, 32, 34, 70], k=50))
    data = torch.tensor([2.0**100, 2.0**-100]).repeat(int(lengths.sum()) // 2)
    assert tg.segment_prod(data, torch.arange(50).repeat_interleave(lengths)).tolist() == [1] * 50


@pytest.mark.parametrize("parts", [1, 2, 8, 9])
@pytest.mark.parametrize("is_skewed", [False, True])
def test_partitions_into_few_parts(parts, is_skewed):
    ids = Maker(torch.float32).ids(parts, 100_003)
    if is_skewed:
        ids[500:70_000] = parts - 1  # Far more in a row than a byte can count.
    check(tg.dynamic_partition, Sample(torch.arange(100_003.0), ids, parts))


@pytest.mark.parametrize("bad", [-1, 3, 7, 8, 11, 2**32, -(2**63)])
def test_no_bad_partition_passes_for_one_of_few(bad):
    ids = torch.zeros(1000, dtype=torch.int64)
    ids[777] = bad
    with pytest.raises(IndexError, match=rf"partitions\[777\] is {bad},"):
        tg.dynamic_partition(torch.ones(1000), ids, 3)


@pytest.mark.parametrize("rows", [63, 1024, 1025, 100_003])
def test_an_unsorted_maximum_where_every_row_ties(rows):
    ids = Maker(torch.float32).ids(50, rows, low=-1)
    check(tg.unsorted_segment_max, Sample(torch.zeros(rows), ids, 50))
