"""Message passing on a padded graph, ported from message_passing_tf.py.

A padding edge has the receiver −1, and a node without a label has the label −1. Each node may take
only some of the classes, so the entropy meets 0·log 0. The messages start at zero, so they all tie.
"""

import numpy as np
import torch
from torch import Tensor

import tfgrad_torch as tg
from examples.training import Problem, Weights, show, train

CLASSES, ENTROPY_WEIGHT = 4, 0.1


def loss(weights: Weights, nodes: Tensor, edges: Tensor, allowed: Tensor, labels: Tensor) -> Tensor:
    senders, receivers = edges[:, 0], edges[:, 1]
    states = torch.tanh(nodes @ weights["embedding"])
    messages = tg.gather(states, senders) @ weights["message"]
    strongest = tg.unsorted_segment_max(messages, receivers, len(nodes))
    # A node that receives nothing holds the lowest finite float.
    received = tg.unsorted_segment_sum(torch.ones_like(messages), receivers, len(nodes))
    logits = (states + torch.where(received > 0, strongest, 0)) @ weights["readout"]
    p = torch.where(allowed, torch.softmax(torch.where(allowed, logits, -np.inf), -1), 0)
    targets = tg.one_hot(labels, CLASSES, dtype=p.dtype)
    cross_entropy = -tg.div_no_nan(tg.reduce_sum(tg.xlogy(targets, p)), tg.reduce_sum(targets))
    entropy = -tg.reduce_mean(tg.reduce_sum(tg.xlogy(p, p), axis=1))
    return cross_entropy + ENTROPY_WEIGHT * entropy


def make_problem() -> Problem:
    """A random graph whose edges join nodes of one class, padded to a fixed number of edges."""
    rng = np.random.default_rng(0)
    count, features, width = 40, 6, 12
    classes = rng.integers(CLASSES, size=count)
    pairs = np.argwhere(classes[:, None] == classes)
    edges = np.tile([0, -1], (128, 1))
    edges[:90] = rng.choice(pairs, 90)
    data = {
        "nodes": np.eye(CLASSES, features)[classes] + rng.normal(size=(count, features)),
        "edges": edges,
        "allowed": (rng.random((count, CLASSES)) < 0.6) | np.eye(CLASSES, dtype=bool)[classes],
        "labels": np.where(rng.random(count) < 0.6, classes, -1),
    }
    weights = {
        "embedding": rng.normal(size=(features, width)) / features**0.5,
        "message": np.zeros((width, width)),
        "readout": rng.normal(size=(width, CLASSES)) / width**0.5,
    }
    return Problem(weights, data, "RMSprop", {"learning_rate": 0.02})


if __name__ == "__main__":
    show(train(loss, make_problem()))
