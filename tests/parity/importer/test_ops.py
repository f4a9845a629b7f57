"""Whatever TensorFlow traces for one of our names can be ported, and so can its gradient."""

import pytest
import tensorflow as tf
import torch

from tests.op_table import OPS

from ..harness import Op
from ..test_table import arguments
from .twins import assert_ports

ROWS = [row for row in OPS if row.release is None]


def traced_call(row, sample):
    """TensorFlow's function of the sample's float tensors, and those."""
    op = Op(row)
    args, kwargs = arguments(op, sample)
    is_float = lambda x: getattr(getattr(x, "dtype", None), "kind", "") == "f"  # noqa: E731
    leaves = tf.nest.flatten((args, kwargs))
    places = [i for i, leaf in enumerate(leaves) if is_float(leaf)]

    def function(*inputs):
        filled = [dict(zip(places, inputs, strict=True)).get(i, x) for i, x in enumerate(leaves)]
        given = tf.nest.pack_sequence_as((args, kwargs), filled)
        return [
            tf.convert_to_tensor(y)
            for y in tf.nest.flatten(op.theirs(*given[0], **given[1]))
            if y is not None
        ]

    return function, [leaves[i] for i in places]


def with_its_gradient(function):
    def both(*inputs):
        with tf.GradientTape() as tape:
            tape.watch(inputs)
            ys = [tf.sin(y) for y in function(*inputs) if y.dtype.is_floating]
        grads = tape.gradient(ys, inputs) if ys else []
        return [tf.convert_to_tensor(g) for g in grads if g is not None] + function(*inputs)

    return both


@pytest.mark.sampled(60)
@pytest.mark.parametrize("kind", ["static", "dynamic", "taped"])
@pytest.mark.parametrize("op", ROWS, ids=str)
def test_op(op, kind):
    function, arrays = traced_call(op, op.first_sample(op.reference_dtype))
    specs = [
        tf.TensorSpec([None] * x.ndim if kind != "static" else x.shape, x.dtype) for x in arrays
    ]
    function = with_its_gradient(function) if kind == "taped" else function
    is_single = op.is_single or op.reference_dtype == torch.float32
    assert_ports(function, *arrays, specs=specs, tolerance=1e-4 if is_single else 1e-9)
