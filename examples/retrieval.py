"""A two-tower retrieval model, ported from retrieval_tf.py.

Popular items come up several times in a batch. Their gradient is sparse and keeps each repeat, and
both the clipping and Keras 3's Adagrad square those one by one.
"""

import numpy as np
from torch import Tensor

import tfgrad_torch as tg
from examples.training import Problem, Weights, show, train


def loss(weights: Weights, users: Tensor, items: Tensor) -> Tensor:
    queries = tg.nn.embedding_lookup(weights["user_table"], users)
    candidates = tg.nn.embedding_lookup(weights["item_table"], items) @ weights["projection"]
    # The other items of the batch serve as negatives.
    labels = tg.one_hot(range(items.shape[0]), items.shape[0], dtype=queries.dtype)
    return tg.reduce_mean(tg.nn.softmax_cross_entropy_with_logits(labels, queries @ candidates.T))


def make_problem() -> Problem:
    rng = np.random.default_rng(0)
    users, items, width, batch = 30, 60, 8, 32
    weights = {
        "user_table": 2 * rng.normal(size=(users, width)),
        "item_table": rng.normal(size=(items, width)),
        "projection": np.eye(width),
    }
    data = {"users": rng.integers(users, size=batch), "items": rng.zipf(1.3, batch) % items}
    return Problem(weights, data, "Adagrad", {"learning_rate": 0.3, "clipnorm": 0.5})


if __name__ == "__main__":
    show(train(loss, make_problem()))
