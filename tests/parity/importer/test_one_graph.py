"""Ports whose control flow depends on the data, under torch.export and fullgraph=True."""

import numpy as np
import pytest
import tensorflow as tf
import torch

import tfgrad_torch as tg

from .twins import assert_same


class Shrinking(tf.keras.Model):
    def __init__(self):
        super().__init__()
        self.left, self.right, self.step = (tf.keras.layers.Dense(3) for _ in range(3))

    def build(self, shape):
        for layer in (self.left, self.right, self.step):
            layer.build(shape)

    def call(self, x):
        y = tf.cond(tf.reduce_sum(x) > 0, lambda: self.left(x), lambda: tf.sin(self.right(x)))
        return tf.while_loop(
            lambda y: tf.norm(y) > 1, lambda y: [0.5 * y + 0.1 * tf.sin(self.step(y))], [y]
        )[0]


TRACERS = {
    "compile": lambda port, x: torch.compile(port, backend="aot_eager", fullgraph=True),
    "export": lambda port, x: torch.export.export(port, (x,)).module(),
}


@pytest.mark.sampled(0)
@pytest.mark.parametrize("tracer", TRACERS)
def test_each_path_has_tensorflows_value_and_gradients(tracer):
    torch.compiler.reset()
    model, x = Shrinking(), np.array([[1.0, 2.0, 3.0], [0.5, -1.0, 2.0]])
    model(x)
    traced = TRACERS[tracer](tg.from_tensorflow(model, x), torch.tensor(x))

    @tf.function
    def source(x):
        with tf.GradientTape() as tape:
            y = model(x)
        return y, tape.gradient(y, model.trainable_variables)

    # Several turns after each branch, and then none.
    for scale in (3.0, -1.0, 0.01):
        y = traced(torch.tensor(scale * x))
        grads = list(torch.autograd.grad(y.sum(), list(traced.parameters())))
        assert_same((y, grads), source(scale * x))
