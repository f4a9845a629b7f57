"""The TensorFlow twin of message_passing.py."""

import numpy as np
import tensorflow as tf
from tensorflow import Tensor

from examples.message_passing import CLASSES, ENTROPY_WEIGHT, make_problem
from examples.training import show
from examples.training_tf import train


def loss(
    weights: dict[str, Tensor], nodes: Tensor, edges: Tensor, allowed: Tensor, labels: Tensor
) -> Tensor:
    senders, receivers = edges[:, 0], edges[:, 1]
    states = tf.tanh(nodes @ weights["embedding"])
    messages = tf.gather(states, senders) @ weights["message"]
    strongest = tf.math.unsorted_segment_max(messages, receivers, nodes.shape[0])
    received = tf.math.unsorted_segment_sum(tf.ones_like(messages), receivers, nodes.shape[0])
    logits = (states + tf.where(received > 0, strongest, 0)) @ weights["readout"]
    p = tf.where(allowed, tf.nn.softmax(tf.where(allowed, logits, -np.inf)), 0)
    targets = tf.one_hot(labels, CLASSES, dtype=p.dtype)
    cross_entropy = -tf.math.divide_no_nan(
        tf.reduce_sum(tf.math.xlogy(targets, p)), tf.reduce_sum(targets)
    )
    entropy = -tf.reduce_mean(tf.reduce_sum(tf.math.xlogy(p, p), axis=1))
    return cross_entropy + ENTROPY_WEIGHT * entropy


if __name__ == "__main__":
    show(train(loss, make_problem()))
