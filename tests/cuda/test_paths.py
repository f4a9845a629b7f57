"""Sizes and layouts that reach each path of the kernels: levels, passes, walks and word widths."""

import mmap

import pytest
import torch

import tfgrad_torch as tg
from tests.backends import PORTABLE
from tests.op_table import Sample
from tests.running import assert_same_bits, scrambled
from tfgrad_torch._kernels.row_sums import SumRows
from tfgrad_torch._kernels.segment_values import scanned_product

from .helpers import (
    SORTED,
    UNSORTED,
    assert_matches_portable,
    deterministic,
    exact_data,
    run,
    sample_of,
    small_integers,
)


def skewed_ids(name, count, size):
    """One huge segment among tiny and empty ones."""
    ids = torch.where(torch.rand(count) < 0.5, size // 3, torch.randint(size, (count,)))
    return ids.sort().values if name in SORTED else ids


@pytest.mark.parametrize(("count", "width"), [(6000, 1), (2500, 3), (700, 68), (300, 130)])
@pytest.mark.parametrize("name", SORTED + UNSORTED)
def test_one_huge_segment_among_tiny_ones(name, count, width, gpu):
    ids = skewed_ids(name, count, count // 4)
    sample = sample_of(name, exact_data(name, count, width), ids, count // 4)
    assert_matches_portable(name, sample, gpu)


@pytest.mark.parametrize("name", UNSORTED)
def test_narrow_rows_in_deterministic_mode(name, gpu):
    sample = sample_of(name, exact_data(name, 3000, 2), skewed_ids(name, 3000, 100) - 5, 100)
    with deterministic():
        assert_matches_portable(name, sample, gpu)


@pytest.mark.parametrize("name", ["segment_mean", "segment_prod"])
def test_runs_are_carried_through_three_levels(name, gpu):
    data = exact_data(name, 9500, 31, dtype=torch.float64)
    assert_matches_portable(name, sample_of(name, data, skewed_ids(name, 9500, 40), 40), gpu)


@pytest.mark.parametrize("length", [1, 11, 2815, 2816, 2817])
def test_runs_that_end_at_the_edges_of_threads_and_tiles(length, gpu):
    ids = torch.arange(2 * 2816 + 1) // length
    assert_matches_portable("segment_mean", Sample(small_integers(len(ids)), ids), gpu)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32, torch.float64], ids=str)
@pytest.mark.parametrize("name", ["segment_mean", "segment_prod", "segment_max"])
def test_a_walk_takes_segments_that_end_at_the_edges_of_chunks(name, dtype, gpu):
    lengths = torch.tensor([128, 129, 127, 0, 1, 255, 256, 0, 5, 300, 128, 1])
    ids = torch.arange(len(lengths)).repeat_interleave(lengths)
    data = exact_data(name, len(ids), 16, dtype=dtype)
    assert_matches_portable(name, sample_of(name, data, ids, 14), gpu)


@pytest.mark.parametrize("name", ["segment_sum", "segment_prod", "unsorted_segment_min"])
def test_a_walk_tallies_the_tallies_of_a_huge_segment(name, gpu):
    ids = torch.arange(3).repeat_interleave(torch.tensor([200, 128 * 130, 300]))
    data = exact_data(name, len(ids), 8)
    if name.endswith("prod"):
        data[data == 0] = 1
        data[9000, :2] = data[16_500, 1:3] = 0
    assert_matches_portable(name, sample_of(name, data, ids, 3), gpu)


@pytest.mark.parametrize("width", [1, 8])
def test_a_product_is_regrouped_but_never_reordered(width, gpu):
    # Any neighbours multiply safely, but every other element would overflow.
    data = torch.tensor([[2.0**100], [2.0**-100]]).repeat(3000, width)
    for name in ("segment_prod", "unsorted_segment_prod"):
        out, _ = run(name, sample_of(name, data, torch.zeros(6000).long(), 1), gpu)
        assert out.tolist() == [[1] * width]


@pytest.mark.parametrize(("dtype", "width"), [(torch.int32, 1), (torch.float16, 2)], ids=str)
@pytest.mark.parametrize("offset", [0, 1])
def test_rows_of_32_bits_travel_with_their_ids(dtype, width, offset, gpu):
    name, ids = "unsorted_segment_prod", torch.randint(-1, 1500, (5000,))
    data = exact_data(name, 5000, 4, dtype=dtype)
    expected = run(name, Sample(data[:, offset : offset + width], ids, 1500), PORTABLE)
    rows = data.to(gpu.device)[:, offset : offset + width]
    assert_same_bits(run(name, Sample(rows, ids, 1500), gpu), expected)


@pytest.mark.parametrize("repeats", [0, 3, 2000])
@pytest.mark.parametrize(("count", "width"), [(70_000, 1), (2500, 100), (50, 256)])
def test_a_stitch_of_interleaved_parts_mends_repeats_and_gaps(count, width, repeats, gpu):
    ids = torch.arange(count)
    ids[torch.randint(count, (repeats,))] = torch.randint(count, (repeats,))
    indices = [ids[::3], ids[:0], ids[1::3].int(), ids[2::3]]
    sample = Sample(indices, [small_integers(len(i), width) for i in indices], size=count + 2)
    assert_matches_portable("dynamic_stitch", sample, gpu)


def test_many_ties_in_more_segments_than_the_cache_holds(gpu):
    name = "unsorted_segment_max"
    sample = sample_of(name, small_integers(4000, 33), torch.randint(-1, 1600, (4000,)), 1600)
    assert_matches_portable(name, sample, gpu)


def test_atomic_sums_keep_subnormals(gpu):
    least = 2.0**-149
    data = torch.tensor([least, 2 * least, 0, 2.0**-126, -(2.0**-127), 0]).repeat_interleave(3000)
    out, _ = run("unsorted_segment_sum", Sample(data, torch.arange(3000).repeat(6), 3000), gpu)
    assert_same_bits(out, torch.full((3000,), 2.0**-127 + 3 * least))


@pytest.mark.parametrize(
    ("count", "size"), [(2049, 1), (60_000, 1023), (5000, 1024), (3000, 2**20 + 1)]
)
def test_the_sort_is_stable_for_ids_of_any_width(count, size, gpu):
    ids = torch.randint(size, (count,))
    if size < 2**20:
        assert_matches_portable("dynamic_partition", Sample(torch.arange(count), ids, size), gpu)
    sample = Sample(small_integers(count, dtype=torch.int8), ids, size)
    assert_matches_portable("unsorted_segment_sum", sample, gpu)


@pytest.mark.parametrize("style", ["contiguous", "element gaps", "permuted"])
def test_a_thousand_parts(style, gpu):
    indices = [torch.randint(1500, (m % 4,)) for m in range(1000)]
    data = [scrambled(small_integers(len(i), 4).to(gpu.device), style) for i in indices]
    sample = Sample(indices, data)
    expected = run("dynamic_stitch", sample.map(torch.Tensor.cpu), PORTABLE)
    assert_same_bits(run("dynamic_stitch", sample, gpu), expected)


def test_unused_outputs_of_many_partitions(gpu):
    ids, data = torch.arange(120, device=gpu.device) % 40, torch.ones(120, 8, device=gpu.device)
    with gpu.context():
        parts = tg.dynamic_partition(data.requires_grad_(), ids, 40)
        (3 * parts[7].sum() + parts[9].square().sum()).backward()
    assert_same_bits(data.grad, (3.0 * (ids == 7) + 2.0 * (ids == 9))[:, None].expand(120, 8))


@pytest.mark.parametrize("dtype", [torch.int8, torch.bfloat16, torch.float32], ids=str)
@pytest.mark.parametrize("name", ["dynamic_stitch", "dynamic_partition", "segment_max"])
def test_every_alignment(name, dtype, gpu):
    ids = torch.arange(40) // 3
    for offset in (0, 1, 2, 4, 8):
        storage = exact_data(name, 40 * 32 + offset, dtype=dtype)
        expected = run(name, sample_of(name, storage[offset:].view(40, 32), ids, 14), PORTABLE)
        data = storage.to(gpu.device)[offset:].view(40, 32)
        assert_same_bits(run(name, sample_of(name, data, ids, 14), gpu), expected)


@pytest.mark.parametrize("name", ["dynamic_stitch", "segment_min", "unsorted_segment_mean"])
def test_rows_wider_than_a_tile(name, gpu):
    sample = sample_of(name, exact_data(name, 3, 4501), torch.tensor([0, 2, 2]), 4)
    assert_matches_portable(name, sample, gpu)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
@pytest.mark.parametrize(
    ("x_shape", "y_shape"),
    [
        ((150_001,), ()),
        ((2301, 64), (64,)),
        ((501, 300), (501, 1)),
        ((13_001, 3), (3,)),
        ((401, 1), (1, 300)),
        ((5, 3, 90, 101), (3, 1, 1)),
        ((3, 4, 5, 6, 17), (3, 1, 5, 1, 17)),
    ],
    ids=str,
)
def test_summed_gradients_walk(x_shape, y_shape, dtype, gpu):
    sample = Sample(*[small_integers(*shape, dtype=dtype) for shape in (x_shape, y_shape)])
    assert_matches_portable("mul_no_nan", sample, gpu)


@pytest.mark.parametrize("name", [*UNSORTED, "dynamic_stitch", "dynamic_partition"])
def test_a_0d_cpu_tensor_goes_with_any_device(name, gpu):
    value, index = torch.tensor(3.0), torch.tensor(1)
    expected = run(name, sample_of(name, value, index, 2), PORTABLE)[:-1]
    for data, ids in [(value.to(gpu.device), index), (value, index.to(gpu.device))]:
        bound, inputs = sample_of(name, data, ids, 2).bind(getattr(tg, name))
        with gpu.context():
            assert_same_bits([out.cpu() for out in bound(*inputs)], expected)


def test_offsets_beyond_32_bits(gpu):
    far = 2**32 + 8
    if gpu.device == "cpu":
        # Only two pages of these 8 GiB are ever touched, whereas malloc may be told to fill them.
        storage = torch.frombuffer(mmap.mmap(-1, 2 * far + 4), dtype=torch.float16)
    else:
        storage = torch.empty(far + 2, dtype=torch.float16, device=gpu.device)
    rows = storage.as_strided((2, 2), (far, 1)).copy_(torch.tensor([[1, 2], [4, 8]]))
    swap = torch.tensor([1, 0], device=gpu.device)
    for name, sample, expected in [
        ("div_no_nan", Sample(8, rows), [[8, 4], [2, 1]]),
        ("segment_prod", Sample(rows, swap * 0), [[4, 16]]),
        ("unsorted_segment_max", Sample(rows, swap, 2), [[4, 8], [1, 2]]),
        ("dynamic_stitch", Sample([swap], [rows]), [[4, 8], [1, 2]]),
        ("dynamic_partition", Sample(rows, swap, 2), [[4, 8]]),
    ]:
        assert run(name, sample, gpu)[0].tolist() == expected


@pytest.mark.parametrize("count", [0, 1, 2, 64, 65, 300])
def test_the_portable_product_that_a_gpu_falls_back_on(count):
    rows, slots = exact_data("prod", count, 2) * 1j, torch.randint(3, (count,)) * 2
    expected = torch.stack([rows[slots == slot].prod(0) for slot in range(6)])
    assert_same_bits(scanned_product(rows, slots, 6), expected)


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize(
    ("count", "width", "dtype"),
    [
        (31, 2, torch.float64),
        (1024, 1, torch.float16),
        (3000, 5, torch.float32),
        (80_000, 1, torch.float32),
    ],
)
def test_long_sums_of_rows_take_stretches_of_every_level(count, width, dtype, is_weighted, gpu):
    table, sources = small_integers(50, width, dtype=dtype), torch.randint(-1, 51, (count,))
    weights = small_integers(count).to(torch.promote_types(dtype, torch.float32))
    # Of the skewed targets, some are out of range, and some of the 300 have no entry.
    skewed = (torch.rand(count) ** 40 * 310).long().where(torch.rand(count) < 0.99, -1)
    for targets in (skewed, 299 - skewed, torch.full([count], 7)):
        inputs = table, sources, targets, weights if is_weighted else None
        with gpu.context():
            found = SumRows.call(*[x if x is None else x.to(gpu.device) for x in inputs], 300)
        assert_same_bits(found.cpu() + 0, SumRows.portable(*inputs, 300) + 0)


@pytest.mark.parametrize(
    ("rows", "length", "k"), [(3, 8191, 5), (2, 8192, 1), (3, 13_000, 40), (1, 2**18 + 9, 128)]
)
def test_long_rows_are_searched_in_pieces(rows, length, k, gpu):
    x = torch.randn(rows, length).round(decimals=1)
    x[0, -2:], x[0, 4095:4097], x[1:2, 3:] = torch.nan, torch.inf, -torch.inf
    with gpu.context():
        found = torch.ops.tfgrad.largest(x.to(gpu.device), k)
    assert torch.equal(found.cpu(), x.argsort(descending=True, stable=True, dim=-1)[:, :k])
