"""Each fusion happens, none of its near misses is fused, and all agree with TensorFlow."""

import functools
import logging

import numpy as np
import pytest
import tensorflow as tf

import tfgrad_torch as tg
from tfgrad_torch.importer.lowerings import REGISTERED

from .spellings import SPELLINGS, Weights, batch_norm, column
from .twins import assert_ports, assert_same, tensors
from .zoo import normal

layers = tf.keras.layers
X = normal(3, 3)


def squeezed(port):
    return "".join(port.source.split())


def ported(name):
    spelling, w = SPELLINGS[name], Weights()
    source = tf.autograph.experimental.do_not_convert(lambda x: spelling.function(x, w))
    spec = tf.TensorSpec([3 if spelling.rows == "three" else None, 3], tf.float64)
    return assert_ports(source, X, specs=[spec])


@pytest.mark.parametrize("name", [name for name in SPELLINGS if SPELLINGS[name].is_fused])
def test_a_spelling_is_fused(name):
    assert SPELLINGS[name].call in squeezed(ported(name))


@pytest.mark.sampled(8)
@pytest.mark.parametrize("name", [name for name in SPELLINGS if not SPELLINGS[name].is_fused])
def test_a_near_miss_is_not(name):
    assert SPELLINGS[name].call not in squeezed(ported(name))


@pytest.mark.sampled(2)
@pytest.mark.parametrize(
    ("name", "op", "template"),
    [
        ("layer_norm", "Rsqrt", "{0} ** -0.5"),
        ("batch_norm", "Square", "{0} ** 2"),
        ("dense", "MatMul", "torch.mm({0}, {1})"),
        ("hard_swish", "Relu6", "F.relu6({0})"),
        ("recurrence", "MatMul", "torch.mm({0}, {1})"),
    ],
)
def test_an_op_with_a_registered_lowering_is_not_fused(name, op, template, monkeypatch):
    monkeypatch.setitem(REGISTERED, op, template)
    assert SPELLINGS[name].call not in squeezed(ported(name))


def test_a_miss_says_why(caplog):
    w = Weights()
    with caplog.at_level(logging.DEBUG, "tfgrad_torch.importer"):
        tg.from_tensorflow(lambda x: batch_norm(x, w, place=column), X)
    assert "is no normalization: the moments are reshaped onto another axis" in caplog.text


@pytest.mark.parametrize("order", [[0, 2, 1], [1, 0, 2]], ids=str)
def test_a_transposed_product_is_computed_in_its_final_order(order):
    def scores(a, b):
        return tf.transpose(tf.transpose(a, [1, 0, 2]) @ tf.transpose(b, [1, 2, 0]), order)

    port = assert_ports(scores, normal(3, 2, 4), normal(5, 2, 4))
    assert ("b.transpose(0,1)" in squeezed(port)) == (order == [0, 2, 1])


@pytest.mark.parametrize("function", [tf.tanh, tf.nn.silu, tf.sigmoid, tf.nn.gelu])
def test_a_gradient_that_is_passed_through(function):
    assert_ports(lambda x: tf.grad_pass_through(function)(x), X)


@pytest.mark.parametrize("function", [tf.tanh, tf.nn.silu])
def test_an_activation_with_a_custom_gradient_under_a_tape(function):
    def source(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = tf.sin(function(x))
        return y, tape.gradient(y, x)

    assert_ports(source, X, specs=[tf.TensorSpec([None, None], tf.float64)])


@pytest.mark.parametrize("miss", ["fewer_turns", "later_start"])
def test_a_row_that_a_loop_never_reads_may_be_nan(miss):
    x, w = X.copy(), Weights()
    x[0 if miss == "later_start" else -1] = np.nan
    function = functools.partial(SPELLINGS[f"recurrence-{miss}"].function, w=w)
    port = assert_ports(lambda x: function(x)[1], x)
    port(tensors(x)).sum().backward()
    assert all(weight.grad.isfinite().all() for weight in port.parameters())


@pytest.mark.parametrize(
    ("make", "call", "other"),
    [
        (layers.BatchNormalization, "ports.batch_norm(inputs", "fixed_batch_norm(inputs"),
        (
            lambda: layers.BatchNormalization(1, center=False),
            "ports.batch_norm(inputs",
            "fixed_batch_norm(inputs",
        ),
        (layers.LayerNormalization, "layer_norm(inputs", ""),
        (lambda: layers.Dense(2), "F.linear(inputs", ""),
        (lambda: layers.Conv2D(2, 3, padding="same"), "fused.conv2d(inputs", ""),
        (lambda: layers.DepthwiseConv2D(2), "fused.depthwise_conv2d(inputs", ""),
        (lambda: layers.Dropout(0.1), "fused.dropout(inputs", "ports.next_seed("),
        (lambda: layers.Activation("swish"), "swish(inputs", ""),
        (lambda: layers.Activation("hard_swish"), "hardswish(inputs", ""),
        (lambda: layers.Activation("gelu"), "gelu(inputs", ""),
    ],
)
def test_a_layer_is_one_call_with_the_same_gradient(make, call, other):
    x, layer = np.round(normal(2, 3, 4, 3) * 2), make()
    x[0, 0, 0], x[0, 0, 1] = [3, -3, 0], 1
    layer(x)
    port = assert_ports(layer, x)
    assert call in squeezed(port)
    assert other in squeezed(port)
    assert "reduce_mean" not in port.source
    assert_same(port.eval()(tensors(x)), layer(x))


def test_a_product_leaves_its_loop_though_its_bias_cannot():
    w = Weights()

    def source(x):
        return tf.scan(lambda h, row: tf.tanh(row @ w.kernel + h[0]), x[:, None], w.offset[None])

    assert "kernel).unbind()" in squeezed(assert_ports(source, X))
