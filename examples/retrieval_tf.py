"""The TensorFlow twin of retrieval.py."""

import tensorflow as tf

from examples.retrieval import make_problem
from examples.training import show
from examples.training_tf import train


def loss(weights: dict[str, tf.Tensor], users: tf.Tensor, items: tf.Tensor) -> tf.Tensor:
    queries = tf.nn.embedding_lookup(weights["user_table"], users)
    candidates = tf.nn.embedding_lookup(weights["item_table"], items) @ weights["projection"]
    labels = tf.one_hot(range(items.shape[0]), items.shape[0], dtype=queries.dtype)
    scores = tf.matmul(queries, candidates, transpose_b=True)
    return tf.reduce_mean(tf.nn.softmax_cross_entropy_with_logits(labels, scores))


if __name__ == "__main__":
    show(train(loss, make_problem()))
