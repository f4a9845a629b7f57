"""The specified values and gradients, in every dtype and on every kind of kernel."""

import math

import pytest
import torch
from torch.utils._pytree import tree_leaves

from tests.backends import BACKENDS
from tests.op_table import Maker, each_op, each_op_and_dtype
from tests.op_table.row import COMPLEX, EVERY_DTYPE, FLOATS, is_differentiable
from tests.running import (
    STRIDE_STYLES,
    assert_close,
    assert_same_bits,
    scrambled,
    value_and_gradients,
)

each_backend = pytest.mark.parametrize("backend", BACKENDS, ids=lambda backend: backend.name)


def numbers_in(*trees):
    for leaf in tree_leaves(trees):
        if is_differentiable(leaf):
            yield from leaf.flatten().tolist()
        elif isinstance(leaf, (int, float)):
            yield leaf


def holds(value, dtype):
    if value.dtypes is not None:
        return dtype in value.dtypes
    if dtype in FLOATS:
        return True
    tensors = [leaf for leaf in tree_leaves(value.sample.args) if is_differentiable(leaf)]
    if dtype in COMPLEX:
        return all(map(math.isfinite, numbers_in(tensors, value.out, value.grads, value.upstream)))
    low, high = (0, 1) if dtype == torch.bool else (torch.iinfo(dtype).min, torch.iinfo(dtype).max)
    return all(low <= n <= high and n == int(n) for n in numbers_in(tensors, value.out))


def as_tuple(value):
    return value if isinstance(value, tuple) else (value,)


def check(op, value, dtype, backend, create_graph):
    function = op.under(value.release or op.release)
    sample = value.sample.map(lambda t: t.to(dtype) if t.dtype == torch.float64 else t)

    def upstream(i, out):
        given = 1 if value.upstream is None else as_tuple(value.upstream)[i]
        return torch.as_tensor(given, dtype=out.dtype).expand_as(out).contiguous()

    results = value_and_gradients(function, sample, upstream, backend, create_graph)
    assert results[0].dtype == op.result_dtype(dtype)
    expected = [*as_tuple(value.out), *(value.grads or [] if dtype in FLOATS + COMPLEX else [])]
    assert len(results) == len(expected) or value.grads is None
    for actual, wanted in zip(results, expected, strict=False):
        if wanted is None:
            assert actual is None
            continue
        wanted = torch.as_tensor(wanted, dtype=actual.dtype)
        # No absolute tolerance: a zero has to be exact. A case for one dtype is exact throughout.
        is_exact = not is_differentiable(actual) or len(value.dtypes or ()) == 1
        assert_close(
            actual,
            wanted,
            atol=0,
            rtol=0 if is_exact else value.ulps * torch.finfo(actual.dtype).eps,
        )


@pytest.mark.sampled(600)
@each_backend
@each_op_and_dtype(
    lambda op, dtype: not op.declaration.is_thin or any(holds(value, dtype) for value in op.values)
)
def test_specified_values(op, dtype, backend):
    values = [value for value in op.values if holds(value, dtype)]
    assert values, "the row has no case for this dtype"
    for value in values:
        for create_graph in (False, True) if dtype in FLOATS + COMPLEX else (False,):
            check(op, value, dtype, backend, create_graph)
        for lengthen in op.lengthen if value.lengthens else ():
            check(op, lengthen(value), dtype, backend, create_graph=False)


@pytest.mark.sampled(100)
@each_backend
@each_op()
def test_any_strides_give_the_same_result_and_stay_unchanged(op, backend):
    for sample in op.samples(Maker(torch.float32)):
        expected = value_and_gradients(op.function, sample, backend=backend)
        for style in STRIDE_STYLES[1:]:
            strided = sample.map(lambda t, style=style: scrambled(t.to(backend.device), style))
            assert_close(value_and_gradients(op.function, strided, backend=backend), expected)
            after = strided.map(torch.Tensor.cpu).bind(op.function, torch.is_tensor)[1]
            assert_same_bits(after, sample.bind(op.function, torch.is_tensor)[1])


@each_op(lambda op: set(op.dtypes) != set(EVERY_DTYPE) and not op.own_dtypes)
def test_other_dtypes_are_refused(op):
    for dtype in set(EVERY_DTYPE) - set(op.dtypes):
        sample = op.first_sample().map(lambda t, d=dtype: t.to(d) if is_differentiable(t) else t)
        name = str(dtype).removeprefix("torch.")
        with pytest.raises(TypeError, match=rf"^{op.name}: \S+ (has dtype |is torch.){name}"):
            op.function(*sample.args, **sample.kwargs)
