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
        return value, {name: tf.convert_to_tensor(g) for name, g in found if g is not None}

    graph = tf.function(loss_and_gradients, autograph=False)
    history = []
    for _ in range(steps):
        value, gradients = graph(data)
        history.append(Step(float(value), {name: g.numpy() for name, g in gradients.items()}))
        for name, gradient in gradients.items():
            weights[name].assign_sub(problem.learning_rate * gradient)
    return history
