"""The loop of training.py, in TensorFlow."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from examples.training import STEPS, Problem, Step


def train(loss: Callable[..., tf.Tensor], problem: Problem, steps: int = STEPS) -> list[Step]:
    weights = {name: tf.Variable(w) for name, w in problem.weights.items()}
    data = {name: tf.constant(array) for name, array in problem.data.items()}

    def loss_and_gradients(data: dict[str, tf.Tensor]) -> Any:
        value = loss(weights, **data)
        found = zip(weights, tf.gradients(value, list(weights.values())), strict=True)
        return value, {name: g for name, g in found if g is not None}

    graph = tf.function(loss_and_gradients, autograph=False)
    optimizer = getattr(tf.keras.optimizers, problem.optimizer)(**problem.options)
    history = []
    for _ in range(steps):
        value, gradients = graph(data)
        dense = {name: tf.convert_to_tensor(g).numpy() for name, g in gradients.items()}
        history.append(Step(float(value), dense))
        optimizer.apply_gradients([(g, weights[name]) for name, g in gradients.items()])
    return history
