"""Outputs so large that the CPU kernels write them around the cache."""

import pytest
import torch

import tfgrad_torch as tg
from tests.backends import PORTABLE
from tests.op_table import Maker, Sample
from tests.running import assert_same_bits, num_threads, value_and_gradients

ELEMENTS = 3_300_007


def check(function, sample):
    def upstream(_, out):
        return (torch.arange(out.numel()) % 5).view(out.shape).float()

    expected = value_and_gradients(function, sample, upstream, PORTABLE)
    with num_threads(3):
        actual = value_and_gradients(function, sample, upstream)
    if not all(map(torch.equal, actual, expected)):
        assert_same_bits(actual, expected)  # Slower, but it says where.


def small_integers(*shape):
    return Maker(torch.float32).ids(5, *shape).float()


@pytest.mark.parametrize("y_shape", [(3, ELEMENTS // 3), (ELEMENTS // 3,)], ids=str)
def test_pointwise(y_shape):
    check(tg.mul_no_nan, Sample(small_integers(3, ELEMENTS // 3), small_integers(*y_shape)))


@pytest.mark.parametrize("rows_per_segment", [9, 1])
@pytest.mark.parametrize("width", [1, 19, 48])
@pytest.mark.parametrize("name", ["segment_max", "unsorted_segment_max", "unsorted_segment_sum"])
def test_segments(name, width, rows_per_segment):
    rows = ELEMENTS // width
    size = rows // rows_per_segment
    ids = Maker(torch.float32).ids(size, rows, low=-1)
    ids = ids if name.startswith("unsorted") else ids.clamp(min=0).sort().values
    check(getattr(tg, name), Sample(small_integers(rows, width), ids, num_segments=size))


@pytest.mark.parametrize("is_sorted", [True, False])
def test_stitch_with_gaps_and_duplicates(is_sorted):
    rows = ELEMENTS // 48
    indices = Maker(torch.float32).ids(rows, 3, rows // 3)
    indices = indices.sort().values if is_sorted else indices
    check(tg.dynamic_stitch, Sample(list(indices), list(small_integers(3, rows // 3, 48))))


def test_partition():
    rows = ELEMENTS // 48
    check(
        tg.dynamic_partition, Sample(small_integers(rows, 48), Maker(torch.float32).ids(7, rows), 7)
    )


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float64], ids=str)
def test_gathered_elements_fill_lines_of_any_length(dtype):
    table = torch.arange(1, 101).to(dtype)
    ids = Maker(dtype).ids(100, 4 * ELEMENTS // dtype.itemsize + 5, low=-1)
    with num_threads(3):
        gathered = torch.ops.tfgrad.segment_gather(table, ids)
    assert torch.equal(gathered, (ids + 1).to(dtype))
