"""What the launch logic asks of CUDA, and what the order of threads may change."""

import pytest
import torch

import tfgrad_torch as tg
from tests.backends import CPU_ONLY, EMULATED
from tests.op_table import Sample
from tests.running import assert_same_bits
from tfgrad_torch._core.dispatch.binding import PORTABLE_KERNELS, has_native_kernel

from . import emulator
from .helpers import SIZED, SORTED, UNSORTED, deterministic, run, sample_of


def some_call(name, size=9, width=2):
    return sample_of(name, torch.rand(90, width), torch.arange(90) // 10, size)


def test_every_op_with_a_cpu_kernel_has_a_cuda_one():
    native = {name for name in PORTABLE_KERNELS if has_native_kernel(name, "CPU")}
    assert "segment_gather" in native
    assert set(emulator.kernels()) == native - CPU_ONLY


@pytest.mark.parametrize("width", [2, 32])
@pytest.mark.parametrize("name", SIZED)
def test_a_given_size_means_no_wait_in_either_pass(name, width):
    with emulator.controlled(capturing=True) as controls:
        run(name, some_call(name, width=width), EMULATED)
    assert controls.launches > 0
    assert controls.waits == 0


def test_a_cpu_scalar_costs_a_pointwise_op_nothing():
    with emulator.controlled() as controls, EMULATED.context():
        assert tg.div_no_nan(torch.ones(3), 4.0).tolist() == [0.25] * 3
    assert (controls.launches, controls.waits) == (1, 0)


@pytest.mark.parametrize("name", [*SORTED, "dynamic_stitch", "dynamic_partition"])
def test_learning_a_size_takes_one_wait(name):
    sample = some_call(name, 9 if name == "dynamic_partition" else None)
    with emulator.controlled() as controls:
        run(name, sample, EMULATED)
    assert controls.waits == 1
    negative = sample.map(lambda t: t if t.is_floating_point() else t - 1)
    with emulator.controlled() as controls, pytest.raises(IndexError):
        run(name, negative, EMULATED)
    assert controls.waits == 1
    with emulator.controlled(capturing=True), pytest.raises(RuntimeError, match="cannot capture"):
        run(name, sample, EMULATED)


def stitch_of(parts, shape):
    indices = [torch.full(shape, m) for m in range(parts)]
    return Sample(indices, [torch.full(shape, float(m)) for m in range(parts)], size=parts)


@pytest.mark.parametrize(
    ("name", "make"),
    [
        ("dynamic_stitch", lambda parts: stitch_of(parts, (2,))),
        ("dynamic_stitch", lambda parts: stitch_of(parts, ())),
        (
            "dynamic_partition",
            lambda parts: Sample(torch.ones(2000), torch.arange(2000) % parts, parts),
        ),
    ],
    ids=["stitch", "stitch of CPU scalars", "partition"],
)
def test_launches_do_not_grow_with_the_parts(name, make):
    def launches(parts):
        with emulator.controlled() as controls:
            run(name, make(parts), EMULATED)
        return controls.launches

    assert 0 < launches(1000) <= launches(2)


def test_a_captured_table_of_many_parts_travels_in_kernel_arguments():
    with emulator.controlled() as copied:
        run("dynamic_stitch", stitch_of(300, ()), EMULATED)
    launches = copied.launches
    with emulator.controlled(capturing=True) as captured:
        out = run("dynamic_stitch", stitch_of(300, ()), EMULATED)[0]
    assert captured.launches > launches
    assert out.tolist() == list(range(300))


@pytest.mark.parametrize("name", ["segment_sum", "segment_prod", "unsorted_segment_max"])
def test_one_huge_segment_is_shared_among_blocks(name):
    with emulator.controlled() as controls, EMULATED.context():
        getattr(tg, name)(torch.ones(28_000), torch.zeros(28_000).long(), num_segments=1)
    assert controls.largest_grid >= 10


def test_one_long_row_is_shared_among_blocks():
    with emulator.controlled() as controls, EMULATED.context():
        torch.ops.tfgrad.largest(torch.rand(1, 50_000), 2)
    assert controls.largest_grid >= 10


def test_a_long_sum_of_rows_is_taken_in_stretches_in_any_order_of_threads():
    def total(**settings):
        ids = torch.zeros(2**15 + 5, dtype=torch.int64)
        with emulator.controlled(capturing=True, **settings), EMULATED.context():
            return torch.ops.tfgrad.sum_rows(torch.tensor([0.1]), ids, ids, None, 1)

    assert_same_bits(total(), total(backwards=True))
    # One running sum would be out by 3e-4.
    assert total().item() == pytest.approx(0.1 * (2**15 + 5), rel=2e-6)


@pytest.mark.parametrize("name", ["segment_max", "unsorted_segment_prod", "dynamic_stitch"])
def test_every_launch_is_checked(name):
    with emulator.controlled() as controls:
        run(name, some_call(name), EMULATED)
    assert controls.launches > 3
    for failing in range(1, controls.launches + 1):
        message = rf"{name}\w*: kernel failure: CUDA error: no kernel image.*TFGRAD_CUDA=0"
        with (
            emulator.controlled(failing_launch=failing),
            pytest.raises(RuntimeError, match=message),
        ):
            run(name, some_call(name), EMULATED)


def in_both_orders(name, width):
    torch.manual_seed(0)
    ids = torch.randint(5, (4000 // min(width, 8),))
    data = 1 + torch.randn(len(ids), width) / 100
    sample = sample_of(name, data, ids.sort().values if name in SORTED else ids, 5)
    with emulator.controlled(backwards=True):
        backwards = run(name, sample, EMULATED)
    return run(name, sample, EMULATED), backwards


@pytest.mark.parametrize(
    ("name", "width"),
    [
        *[(name, 1) for name in (*SORTED, "dynamic_stitch", "dynamic_partition")],
        ("unsorted_segment_sum", 32),
    ],
)
def test_the_order_of_threads_changes_no_bit(name, width):
    assert_same_bits(*in_both_orders(name, width))


@pytest.mark.parametrize("name", UNSORTED)
def test_nor_of_unsorted_ops_in_deterministic_mode(name):
    with deterministic():
        assert_same_bits(*in_both_orders(name, 1))


def test_otherwise_narrow_sums_use_atomics():
    (one, _), (other, _) = in_both_orders("unsorted_segment_sum", 1)
    assert not torch.equal(one, other)
    torch.testing.assert_close(one, other, rtol=1e-5, atol=0)
