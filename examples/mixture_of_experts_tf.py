"""The TensorFlow twin of mixture_of_experts.py."""

import tensorflow as tf

from examples.mixture_of_experts import CHOSEN, EXPERTS, make_problem
from examples.training import show
from examples.training_tf import train


def route(weights: dict[str, tf.Tensor], tokens: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    scores, experts = tf.math.top_k(tokens @ weights["gate"], CHOSEN)
    return tf.nn.softmax(scores), experts


def loss(weights: dict[str, tf.Tensor], tokens: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
    shares, experts = route(weights, tokens)
    slots = tf.reshape(tf.range(tf.size(experts)), tf.shape(experts))
    slots_by_expert = tf.dynamic_partition(slots, experts, EXPERTS)
    inputs = tf.dynamic_partition(tf.gather(tokens, slots // CHOSEN), experts, EXPERTS)
    outputs = [
        tf.tanh(x @ weights[f"hidden_{i}"]) @ weights[f"output_{i}"] for i, x in enumerate(inputs)
    ]
    answers = tf.gather(tf.dynamic_stitch(slots_by_expert, outputs), slots)
    logits = tf.reduce_sum(shares[..., None] * answers, axis=1)
    return tf.reduce_mean(tf.nn.softmax_cross_entropy_with_logits(labels, logits))


if __name__ == "__main__":
    show(train(loss, make_problem()))
