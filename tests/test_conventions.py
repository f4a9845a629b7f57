"""The calling conventions that every op shares."""

import inspect

import numpy as np
import pytest
import torch

import tfgrad_torch as tg
from tests.op_table import each_op
from tests.op_table.row import COMPLEX, FLOATS
from tests.running import assert_same_bits


@each_op(lambda op: "name" in inspect.signature(op.function).parameters)
def test_name_is_accepted_and_ignored(op):
    sample = op.first_sample()
    named = op.function(*sample.args, **sample.kwargs, name="anything")
    assert_same_bits(named, op.function(*sample.args, **sample.kwargs))


@pytest.mark.parametrize("convert", [torch.Tensor.numpy, torch.Tensor.tolist])
@each_op(lambda op: not op.around)
def test_arrays_and_lists_stand_for_tensors(op, convert):
    sample = op.first_sample(torch.float32)
    plain = sample.map(convert)
    assert_same_bits(
        op.function(*plain.args, **plain.kwargs), op.function(*sample.args, **sample.kwargs)
    )


def test_aliases():
    assert tg.divide_no_nan is tg.div_no_nan
    assert tg.multiply_no_nan is tg.mul_no_nan
    assert tg.parallel_dynamic_stitch is tg.dynamic_stitch


@pytest.mark.parametrize("dtype", FLOATS + COMPLEX, ids=str)
def test_python_values_take_the_other_operands_dtype(dtype):
    tenth, one = torch.tensor([0.1], dtype=dtype), torch.ones(1, dtype=dtype)
    for value in (0.1, [0.1]):
        assert_same_bits(tg.mul_no_nan(one, value), tenth)
        assert_same_bits(tg.mul_no_nan(value, one), tenth)
    assert_same_bits(tg.dynamic_stitch([[0], [1]], [[0.1], one]), torch.cat([tenth, one]))


def test_python_values_alone():
    assert_same_bits(tg.xdivy(1, 2.0), torch.tensor(0.5))
    assert_same_bits(tg.div_no_nan(1, 2), torch.tensor(0.5, dtype=torch.float64))
    assert_same_bits(tg.segment_sum([1, 2], [0, 0]), torch.tensor([3], dtype=torch.int32))
    assert_same_bits(tg.segment_sum([2**40, 2], [0, 0]), torch.tensor([2**40 + 2]))
    assert_same_bits(tg.dynamic_stitch([[], [0], 1], [[], [3], 4]), torch.tensor([3, 4]).int())
    assert tg.segment_sum([], []).shape == (0,)


@pytest.mark.parametrize("y_shape", [(), (2,)])
@pytest.mark.parametrize("y_dtype", FLOATS + COMPLEX, ids=str)
@pytest.mark.parametrize("x_dtype", FLOATS + COMPLEX, ids=str)
def test_mixed_dtypes_promote_as_in_pytorch(x_dtype, y_dtype, y_shape):
    x = torch.ones(2, dtype=x_dtype, requires_grad=True)
    y = torch.ones(y_shape, dtype=y_dtype, requires_grad=True)
    out = tg.mul_no_nan(x, y)
    # PyTorch picks a complex dtype of 16-bit parts here, or not, by release. TensorFlow has none.
    would_be_half_complex = x_dtype.itemsize == 2 and y_dtype.is_complex and y_shape == ()
    assert out.dtype == (torch.complex64 if would_be_half_complex else (x * y).dtype)
    assert [g.dtype for g in torch.autograd.grad(out, (x, y), out)] == [x_dtype, y_dtype]


def test_stitch_promotes_its_parts():
    out = tg.dynamic_stitch(
        [[0], 1], [torch.ones(1).half(), torch.tensor(0.1, dtype=torch.float64)]
    )
    assert_same_bits(out, torch.tensor([1, 0.1], dtype=torch.float64))


def test_stitch_takes_stacked_parts():
    assert tg.dynamic_stitch(
        torch.tensor([[2, 0], [1, 3]]), np.array([[1, 2], [3, 4]])
    ).tolist() == [2, 3, 1, 4]


def test_any_array_is_taken_and_left_alone():
    array = np.arange(4, dtype=">f8")[::-1]
    array.flags.writeable = False
    assert_same_bits(tg.mul_no_nan(array, np.float32(2)), torch.tensor([6.0, 4, 2, 0]).double())
    assert_same_bits(tg.stop_gradient(array), torch.tensor([3.0, 2, 1, 0]).double())


def test_a_list_of_tensors_stays_in_the_graph():
    a = torch.tensor(2.0, requires_grad=True)
    assert torch.autograd.grad(tg.segment_prod([a, 3.0, a], [0, 0, 0]), a) == (12,)


@pytest.mark.parametrize("size", [2, np.int32(2), np.array(2), torch.tensor(2)], ids=repr)
def test_a_size_may_be_any_integer(size):
    assert tg.unsorted_segment_sum([1.0], [1], size).tolist() == [0, 1]


def test_a_0d_cpu_tensor_goes_with_any_device():
    assert tg.xlogy(torch.ones(3, device="meta"), torch.tensor(2.0)).is_meta
    assert tg.xlogy(2.0, torch.ones(3, device="meta")).is_meta
    assert tg.unsorted_segment_sum(torch.ones(3, device="meta"), torch.tensor(1), 2).is_meta


def test_lazily_conjugated_and_negated_views():
    z = torch.tensor([1 + 2j])
    assert tg.mul_no_nan(z.conj(), 1).tolist() == [1 - 2j]
    assert tg.segment_sum(z.conj().imag, [0]).tolist() == [-2]


def test_an_unused_partition_contributes_zero_gradient():
    x = torch.ones(3, requires_grad=True)
    for create_graph in (False, True):
        part = tg.dynamic_partition(x, [1, 0, 1], 3)[1]
        assert torch.autograd.grad(part.sum(), x, create_graph=create_graph)[0].tolist() == [
            1,
            0,
            1,
        ]


def test_outputs_that_no_rule_reads_may_be_changed_in_place():
    x = torch.ones(2, requires_grad=True)
    outputs = [tg.xdivy(x, 1), tg.segment_mean(x, [0, 1]), tg.dynamic_stitch([[1, 0]], [x])]
    total = sum(out.mul_(2).sum() for out in (*outputs, *tg.dynamic_partition(x, [0, 1], 2)))
    assert torch.autograd.grad(total, x)[0].tolist() == [8, 8]


def test_the_functions_are_named_and_can_be_applied():
    x = torch.tensor([2.0, 0.0], requires_grad=True)
    ids = torch.tensor([0, 0])
    assert tg.div_no_nan(x, x).grad_fn.name() == "DivNoNanBackward"
    applied = [
        (tg.functions.DivNoNan.apply(torch.ones(2), x), [-0.25, 0]),
        (tg.functions.SegmentProd.apply(x, ids, None), [0, 2]),
        (tg.functions.DynamicPartition.apply(x, torch.tensor([1, 0]), 2)[0], [0, 1]),
        (tg.functions.DynamicStitch.apply(None, False, ids, x), [0, 1]),
    ]
    for out, expected in applied:
        assert torch.autograd.grad(out.sum(), x)[0].tolist() == expected


def test_div_no_nan_has_a_zero_hessian_at_the_guard():
    point = torch.tensor([3.0, 0.0])
    assert not torch.func.hessian(lambda p: tg.div_no_nan(p[0], p[1]))(point).any()


@each_op(lambda op: ("segment_" in op.name and op.draw) or op.name == "dynamic_stitch")
def test_vmap_over_indices(op):
    ids = torch.tensor([[0, 0, 2, 2], [1, 1, 1, 2], [0, 1, 2, 2]])
    ids[2, 0] = -1 if op.name.startswith("unsorted") else 0
    data = torch.rand(3, 4, 2, dtype=torch.float64, generator=torch.Generator().manual_seed(0))

    def call(rows, index):
        if op.name == "dynamic_stitch":
            return op.function([index], [rows], size=3)
        return op.function(rows, index, num_segments=3)

    gradient = torch.func.grad(lambda rows, index: call(rows, index).clamp(-9, 9).square().sum())
    for function in (call, gradient):
        expected = torch.stack(
            [function(rows, index) for rows, index in zip(data, ids, strict=True)]
        )
        torch.testing.assert_close(torch.vmap(function)(data, ids), expected)
        expected = torch.stack([function(data[0], index) for index in ids])
        torch.testing.assert_close(torch.vmap(function, (None, 1))(data[0], ids.t()), expected)


@pytest.mark.parametrize("array", [np.array([1.0]), np.array([1]), np.float64(1), [np.float64(1)]])
def test_an_array_takes_the_dtype_of_a_tensor(array):
    one, row = torch.ones(1), np.reshape(array, 1)
    results = [
        *(f(one, array) for f in (tg.maximum, tg.div_no_nan, tg.pow, tg.squared_difference)),
        *(f(array, one) for f in (tg.maximum, tg.xlogy, tg.floormod, tg.nextafter)),
        tg.tensor_scatter_nd_add(one, [[0]], row),
        tg.tensor_scatter_nd_update(row, [[0]], one),
        tg.dynamic_stitch([[0], [1]], [row, one]),
    ]
    assert {result.dtype for result in results} == {torch.float32}


def test_python_complex_numbers_are_complex128():
    assert tg.sqrt(1j).dtype == tg.sqrt([1, 1j]).dtype == tg.xdivy(1, 1j).dtype == torch.complex128


@pytest.mark.parametrize("ragged", [[[], [2.0, 3.0]], [[], 1.0], [[[], []], [[]]], [[1.0], []]])
def test_ragged_lists_are_refused(ragged):
    with pytest.raises(
        ValueError, match=r"^reduce_sum: input_tensor is .* cannot be made a tensor"
    ):
        tg.reduce_sum(ragged)


@pytest.mark.parametrize("dtype", [np.float64, np.dtype(">f8"), "float64", "double"], ids=repr)
def test_a_dtype_may_be_numpys_or_a_name(dtype):
    assert tg.one_hot([0], 2, dtype=dtype).dtype == torch.float64
    assert tg.top_k([1.0], index_type=np.int64).indices.dtype == torch.int64


def test_other_spellings_that_tensorflow_takes():
    x = torch.arange(6.0).view(2, 3)
    assert tg.gather(x, np.int16([1])).tolist() == [[3, 4, 5]]
    assert tg.unsorted_segment_sum(x, torch.tensor([0, 0]).short(), 1).tolist() == [[3, 5, 7]]
    assert tg.gather(x, [1], axis=1, batch_dims=None).tolist() == [[1], [4]]
    assert tg.reduce_sum(x, np.array([[0], [1]])) == tg.reduce_sum(x, [[0, 1]]) == 15
