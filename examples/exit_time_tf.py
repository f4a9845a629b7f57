"""The TensorFlow twin of exit_time.py. `tf.gradients` needs a `tf.function` around the loss."""

import tensorflow as tf

from examples.exit_time import VISCOSITY, make_problem
from examples.training import show
from examples.training_tf import train


def network(weights: dict[str, tf.Tensor], x: tf.Tensor) -> tf.Tensor:
    return tf.tanh(x @ weights["hidden"] + weights["bias"]) @ weights["output"]


def loss(weights: dict[str, tf.Tensor], inside: tf.Tensor, ends: tf.Tensor) -> tf.Tensor:
    (slope,) = tf.gradients(network(weights, inside), inside)
    (curvature,) = tf.gradients(slope, inside)
    residual = tf.maximum(slope, -slope) - VISCOSITY * curvature - 1
    return tf.reduce_mean(residual**2) + tf.reduce_mean(network(weights, ends) ** 2)


if __name__ == "__main__":
    show(train(loss, make_problem()))
