"""Autocast, inference mode, meta tensors, and gradients that only some inputs need."""

import pytest
import torch

from tests.op_table import Maker, each_op, each_op_and_dtype
from tests.running import assert_close, assert_same_bits, gradients_of


@each_op(lambda op: op.autocasts)
def test_products_run_in_autocasts_dtype(op):
    bound, inputs = op.first_sample(torch.float32).bind(op.function)
    inputs = [t.requires_grad_() for t in inputs]
    narrow = bound(*[t.bfloat16() for t in inputs])
    with torch.autocast("cpu", torch.bfloat16):
        cast = bound(*inputs)
    assert_same_bits(cast, narrow)
    assert_same_bits(gradients_of(cast, inputs), gradients_of(narrow, inputs))


@pytest.mark.sampled(300)
@each_op_and_dtype(lambda op, dtype: not op.autocasts and dtype in (torch.float32, torch.bfloat16))
def test_autocast_changes_nothing(op, dtype, backend):
    sample = op.first_sample(dtype).map(lambda t: t.to(backend.device))
    bound, inputs = sample.bind(op.function)
    inputs = [t.requires_grad_() for t in inputs]
    plain = bound(*inputs)
    with torch.autocast(backend.device, torch.bfloat16):
        cast = bound(*inputs)
    assert_same_bits(cast, plain)
    assert_same_bits(gradients_of(cast, inputs), gradients_of(plain, inputs))


@each_op()
def test_inference_mode(op):
    bound, inputs = op.first_sample().bind(op.function)
    expected = bound(*inputs)
    with torch.inference_mode():
        outputs = bound(*[t.clone() for t in inputs])
        assert not any(out.grad_fn for out in bound(*[t.requires_grad_() for t in inputs]))
    assert_same_bits(outputs, expected)


@each_op(lambda op: op.has_static_shape)
def test_meta_tensors(op):
    def shapes(device):
        bound, inputs = op.first_sample().map(lambda t: t.to(device)).bind(op.function)
        with torch.device(device):
            outputs = bound(*[t.requires_grad_() for t in inputs])
        results = [t for t in (*outputs, *gradients_of(outputs, inputs)) if t is not None]
        assert all(t.device.type == device for t in results)
        return [(t.shape, t.dtype) for t in results]

    assert shapes("meta") == shapes("cpu")


@pytest.mark.sampled(150)
@each_op()
def test_one_gradient_alone(op, backend):
    # PyTorch picks the kernel of a product by what needs a gradient.
    compare = assert_close if op.autocasts else assert_same_bits
    for sample in op.samples(Maker(torch.float32)):
        bound, inputs = sample.map(lambda t: t.to(backend.device)).bind(op.function)
        every = [t.detach().requires_grad_() for t in inputs]
        for i, expected in enumerate(gradients_of(bound(*every), every)):
            one = [t.detach().requires_grad_(k == i) for k, t in enumerate(inputs)]
            compare(gradients_of(bound(*one), [one[i]])[0], expected)
