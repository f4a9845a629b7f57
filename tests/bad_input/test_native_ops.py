"""Bad input to the native ops: the error's type and text, the same from every kind of kernel."""

import numpy as np
import pytest
import torch
from expecttest import assert_expected_inline

import tfgrad_torch as tg
from tests.backends import CPU, PORTABLE
from tests.op_table import each_op

X = torch.ones(3)
META = torch.ones(3, device="meta")


def errors(*calls):
    """What each call raises, a line each."""
    reports = []
    for backend in (CPU, PORTABLE):
        lines = []
        for call in calls:
            with backend.context(), pytest.raises(Exception) as caught:
                call()
            lines.append(f"{caught.type.__name__}: {caught.value}")
        reports.append("\n".join(lines))
    assert reports[0] == reports[1]
    return reports[0]


def test_indices_out_of_range():
    actual = errors(
        lambda: tg.dynamic_stitch([[0], [1, -2]], [[1.0], [2.0, 3.0]]),
        lambda: tg.dynamic_stitch([[-1, 0]], [[1.0, 2.0]]),
        lambda: tg.dynamic_stitch([[[0], [5]]], [[[1.0], [2.0]]], size=5),
        lambda: tg.dynamic_stitch([0], [1.0], size=0),
        lambda: tg.dynamic_partition(X, [0, 2, 1], 2),
        lambda: tg.dynamic_partition(X, [0, 1, -1], 2),
        lambda: tg.segment_prod(X, [-1, 0, 0]),
        lambda: tg.segment_sum(X, [-3, -2, -1]),
        lambda: tg.segment_max(X, [0, 1, 2], num_segments=2),
        lambda: tg.segment_mean(torch.ones(3, 0), [0, 1, 2], num_segments=2),
        lambda: tg.unsorted_segment_sum(X, [0, 3, -1], 3),
        lambda: tg.unsorted_segment_min(X, [-1, 0, -1], 0),
        lambda: torch.vmap(lambda ids: tg.unsorted_segment_sum(X, ids, 2))(
            torch.tensor([[0, 2, 1], [0, 0, 0]])
        ),
    )
    assert_expected_inline(
        actual,
        """\
IndexError: dynamic_stitch: indices[1][1] is -2, but must not be negative
IndexError: dynamic_stitch: indices[0][0] is -1, but must not be negative
IndexError: dynamic_stitch: indices[0][1, 0] is 5, but must be less than 5
IndexError: dynamic_stitch: indices[0] is 0, but must be less than 0
IndexError: dynamic_partition: partitions[1] is 2, but must be less than 2
IndexError: dynamic_partition: partitions[2] is -1, but must not be negative
IndexError: segment_prod: segment_ids[0] is -1, but must not be negative
IndexError: segment_sum: segment_ids[0] is -3, but must not be negative
IndexError: segment_max: segment_ids[2] is 2, but must be less than 2
IndexError: segment_mean: segment_ids[2] is 2, but must be less than 2
IndexError: unsorted_segment_sum: segment_ids[1] is 3, but must be less than 3
IndexError: unsorted_segment_min: segment_ids[1] is 0, but must be less than 0
IndexError: unsorted_segment_sum: segment_ids[1] is 2, but must be less than 2""",
    )


def test_shapes_and_lists_that_do_not_fit():
    actual = errors(
        lambda: tg.segment_prod(X, [0, 2, 1]),
        lambda: tg.segment_sum(X, [0, 1]),
        lambda: tg.segment_sum(X[None], [[0, 0, 1]]),
        lambda: tg.segment_sum(1.0, [0]),
        lambda: tg.segment_sum(X, [0, 0, 1], num_segments=-1),
        lambda: tg.unsorted_segment_max(X, [[0, 0, 1]], 2),
        lambda: tg.div_no_nan(X, torch.ones(2)),
        lambda: tg.nextafter(X, torch.ones(2)),
        lambda: tg.dynamic_stitch([], []),
        lambda: tg.dynamic_stitch([[0], [1]], [[1.0]]),
        lambda: tg.dynamic_stitch([[0, 1]], [X]),
        lambda: tg.dynamic_stitch([[0], [1]], [torch.ones(1, 2), torch.ones(1, 3)]),
        lambda: tg.dynamic_stitch([[0]], [[1.0]], size=-1),
        lambda: tg.dynamic_partition(X, [0, 1], 2),
        lambda: tg.dynamic_partition(X, [0, 0, 0], 0),
        lambda: tg.xlogy([[1.0], [1.0, 2.0]], 1.0),
    )
    assert_expected_inline(
        actual,
        """\
ValueError: segment_prod: segment_ids must be sorted, but segment_ids[2] is 1 after 2
ValueError: segment_sum: the shape of segment_ids, [2], is not a prefix of the shape of data, [3]
ValueError: segment_sum: segment_ids must be 1-D, but has shape [1, 3]
ValueError: segment_sum: the shape of segment_ids, [1], is not a prefix of the shape of data, []
ValueError: segment_sum: num_segments is -1, but must be at least 0
ValueError: unsorted_segment_max: the shape of segment_ids, [1, 3], is not a prefix of the shape of data, [3]
ValueError: div_no_nan: x of shape [3] and y of shape [2] do not broadcast
ValueError: nextafter: x1 of shape [3] and x2 of shape [2] do not broadcast
ValueError: dynamic_stitch: indices and data are [], but must hold at least one tensor
ValueError: dynamic_stitch: indices has 2 tensors, but data has 1
ValueError: dynamic_stitch: the shape of indices[0], [2], is not a prefix of the shape of data[0], [3]
ValueError: dynamic_stitch: data[1] has rows of shape [3], but data[0] has rows of shape [2]
ValueError: dynamic_stitch: size is -1, but must be at least 0
ValueError: dynamic_partition: the shape of partitions, [2], is not a prefix of the shape of data, [3]
ValueError: dynamic_partition: num_partitions is 0, but must be at least 1
ValueError: xlogy: x is [[1.0], [1.0, 2.0]], which cannot be made a tensor: expected sequence of length 1 at dim 1 (got 2)""",
    )


def test_mixed_devices():
    actual = errors(
        lambda: tg.mul_no_nan(X, META),
        lambda: tg.segment_sum(META, torch.tensor([0, 0, 1]), num_segments=2),
        lambda: tg.dynamic_stitch([torch.arange(3)], [META], size=3),
        lambda: tg.dynamic_partition(META, torch.arange(3), 3),
    )
    assert_expected_inline(
        actual,
        """\
ValueError: mul_no_nan: y is on meta, but x is on cpu
ValueError: segment_sum: segment_ids is on cpu, but data is on meta
ValueError: dynamic_stitch: indices[0] is on cpu, but data[0] is on meta
ValueError: dynamic_partition: partitions is on cpu, but data is on meta""",
    )


def test_meta_tensors_need_a_size():
    with pytest.raises(ValueError, match=r"^segment_sum: meta tensors .* pass num_segments$"):
        tg.segment_sum(META, [0, 0, 1])


def test_wrong_types():
    actual = errors(
        lambda: tg.segment_prod(X, X),
        lambda: tg.dynamic_stitch([[0.0]], [[1.0]]),
        lambda: tg.dynamic_stitch(None, [[1.0]]),
        lambda: tg.dynamic_stitch([[0], [1]], [X[:1], X[:1].long()]),
        lambda: tg.dynamic_partition(X, X.bool(), 2),
        lambda: tg.unsorted_segment_sum(X, [0, 0, 0], 2.0),
        lambda: tg.unsorted_segment_sum(X, [0, 0, 0], None),
        lambda: tg.unsorted_segment_sqrt_n(X.int(), [0, 0, 0], 1),
        lambda: tg.xlogy(X, X.long()),
        lambda: tg.nextafter(X.cfloat(), 1.0),
        lambda: tg.xdivy(X, 1j),
        lambda: tg.div_no_nan(X.int(), 0.5),
        lambda: tg.mul_no_nan(X.to_sparse(), X),
    )
    assert_expected_inline(
        actual,
        """\
TypeError: segment_prod: segment_ids has dtype float32, but must be one of int16, int32, int64
TypeError: dynamic_stitch: indices[0] has dtype float32, but must be one of int16, int32, int64
TypeError: dynamic_stitch: indices must be a list of tensors, but is None
TypeError: dynamic_stitch: data[1] has dtype int64, but must be one of float32
TypeError: dynamic_partition: partitions has dtype bool, but must be one of int16, int32, int64
TypeError: unsorted_segment_sum: num_segments must be an integer, but is 2.0
TypeError: unsorted_segment_sum: num_segments must be an integer, but is None
TypeError: unsorted_segment_sqrt_n: data has dtype int32, but must be one of float16, bfloat16, float32, float64
TypeError: xlogy: y has dtype int64, but must be one of float16, bfloat16, float32, float64, complex64, complex128
TypeError: nextafter: x1 has dtype complex64, but must be one of float16, bfloat16, float32, float64
TypeError: xdivy: y is 1j, which does not fit the dtype float32
TypeError: div_no_nan: y is 0.5, which does not fit the dtype int32
TypeError: mul_no_nan: x has layout torch.sparse_coo, but must be dense""",
    )


@pytest.mark.parametrize("value", [None, "one", {}, np.array(["one"])], ids=repr)
def test_what_is_no_tensor_at_all(value):
    with pytest.raises(TypeError, match=r"^xlogy: y is .*, which cannot be made a tensor"):
        tg.xlogy(X, value)


def test_outputs_too_large_to_allocate():
    actual = errors(
        lambda: tg.dynamic_stitch([[0, 2**40]], [[1.0, 2.0]]),
        lambda: tg.dynamic_stitch([[2**63 - 1, 0]], [[1.0, 2.0]]),
        lambda: tg.dynamic_stitch([[0]], [[1.0]], size=2**62),
        lambda: tg.segment_prod(X, [0, 0, 2**40]),
        lambda: tg.segment_sum(X, [0, 0, 2**63 - 1]),
        lambda: tg.unsorted_segment_sum(X, [0, 0, 0], 2**40),
        lambda: tg.unsorted_segment_sum(X, [0, 0, 0], 2**70),
        lambda: tg.dynamic_partition(X, [0, 0, 0], 2**40),
    )
    assert_expected_inline(
        actual,
        """\
OutOfMemoryError: dynamic_stitch: indices holds 1099511627776, which makes the output too large to allocate (DefaultCPUAllocator: can't allocate memory)
OutOfMemoryError: dynamic_stitch: indices holds 9223372036854775807, which makes the output too large to allocate (DefaultCPUAllocator: can't allocate memory)
OutOfMemoryError: dynamic_stitch: size is 4611686018427387904, which makes the output too large to allocate (DefaultCPUAllocator: can't allocate memory)
OutOfMemoryError: segment_prod: segment_ids holds 1099511627776, which makes the output too large to allocate (DefaultCPUAllocator: can't allocate memory)
OutOfMemoryError: segment_sum: segment_ids holds 9223372036854775807, which makes the output too large to allocate (DefaultCPUAllocator: can't allocate memory)
OutOfMemoryError: unsorted_segment_sum: num_segments is 1099511627776, which makes the output too large to allocate (DefaultCPUAllocator: can't allocate memory)
RuntimeError: unsorted_segment_sum: num_segments is 1180591620717411303424, which is too large to allocate
OutOfMemoryError: dynamic_partition: num_partitions is 1099511627776, which makes the output too large to allocate (DefaultCPUAllocator: can't allocate memory)""",
    )


@pytest.mark.parametrize("position", [0, 1, 63, 64, 70_000, 150_000, 299_999])
@each_op(lambda op: ("segment_" in op.name and op.draw) or op.name.startswith("dynamic_"))
def test_one_bad_index_is_found_by_any_thread(op, position):
    count = 300_000
    ids = torch.arange(count) // 16
    size = int(ids[-1]) + 1
    data = torch.ones(count)

    def call():
        if op.name == "dynamic_stitch":
            return op.function([ids], [data], size=size)
        if op.name == "dynamic_partition":
            return op.function(data, ids, size)
        return op.function(data, ids, num_segments=size)

    for bad in (size, 2**62, *([] if op.name.startswith("unsorted") else [-1, -(2**63)])):
        ids[position] = bad
        with pytest.raises(IndexError, match=rf"\[{position}\] is {bad},"):
            call()
    if op.name.startswith("segment"):
        ids[position] = size - 1 if position < 16 * (size - 1) else 0
        with pytest.raises(ValueError, match="must be sorted"):
            call()
