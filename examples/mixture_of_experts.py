"""A sparse mixture of experts, ported from mixture_of_experts_tf.py.

The gate starts at zero, so at first every expert ties for every token, and the tie rule of `top_k`
decides which experts ever learn. An expert that gets no tokens has a gradient of zeros, not None.
"""

import numpy as np
import torch
from torch import Tensor

import tfgrad_torch as tg
from examples.training import Problem, Weights, show, train

EXPERTS, CHOSEN = 6, 2


def route(weights: Weights, tokens: Tensor) -> tuple[Tensor, Tensor]:
    """For each token, the shares and the numbers of its experts."""
    scores, experts = tg.top_k(tokens @ weights["gate"], CHOSEN)
    return torch.softmax(scores, -1), experts


def loss(weights: Weights, tokens: Tensor, labels: Tensor) -> Tensor:
    shares, experts = route(weights, tokens)
    # A slot is one token's visit to one expert.
    slots = torch.arange(experts.numel()).reshape(experts.shape)
    slots_by_expert = tg.dynamic_partition(slots, experts, EXPERTS)
    inputs = tg.dynamic_partition(tg.gather(tokens, slots // CHOSEN), experts, EXPERTS)
    outputs = [
        torch.tanh(x @ weights[f"hidden_{i}"]) @ weights[f"output_{i}"]
        for i, x in enumerate(inputs)
    ]
    answers = tg.gather(tg.dynamic_stitch(slots_by_expert, outputs), slots)
    logits = tg.reduce_sum(shares[..., None] * answers, axis=1)
    return tg.reduce_mean(tg.softmax_cross_entropy_with_logits(labels, logits))


def make_problem() -> Problem:
    """Tokens from one cluster for each class, sorted by class."""
    rng = np.random.default_rng(0)
    features, hidden, classes = 8, 16, 4
    labels = np.eye(classes).repeat(16, axis=0)
    tokens = labels @ rng.normal(size=(classes, features))
    tokens += 0.5 * rng.normal(size=tokens.shape)
    weights = {"gate": np.zeros((features, EXPERTS))}
    for i in range(EXPERTS):
        weights[f"hidden_{i}"] = rng.normal(size=(features, hidden)) / features**0.5
        weights[f"output_{i}"] = rng.normal(size=(hidden, classes)) / hidden**0.5
    return Problem(weights, {"tokens": tokens, "labels": labels}, "Adam", {"learning_rate": 0.01})


if __name__ == "__main__":
    show(train(loss, make_problem()))
