"""The losses in PyTorch's own ops. They look right, and each drifts from TensorFlow."""

import torch
import torch.nn.functional as F
from torch import Tensor

from examples.exit_time import VISCOSITY, network
from examples.message_passing import ENTROPY_WEIGHT
from examples.mixture_of_experts import CHOSEN, EXPERTS
from examples.training import Weights


def mixture_of_experts(weights: Weights, tokens: Tensor, labels: Tensor) -> Tensor:
    # Drifts here: a tie does not go to the lowest index.
    scores, experts = torch.topk(tokens @ weights["gate"], CHOSEN)
    shares, logits = torch.softmax(scores, -1), torch.zeros_like(labels)
    for i in range(EXPERTS):
        rows, places = torch.where(experts == i)
        answers = torch.tanh(tokens[rows] @ weights[f"hidden_{i}"]) @ weights[f"output_{i}"]
        logits = logits.index_add(0, rows, shares[rows, places, None] * answers)
    return F.cross_entropy(logits, labels)


def exit_time(weights: Weights, inside: Tensor, ends: Tensor) -> Tensor:
    inside.requires_grad_()
    (slope,) = torch.autograd.grad(network(weights, inside).sum(), inside, create_graph=True)
    (curvature,) = torch.autograd.grad(slope.sum(), inside, create_graph=True)
    # Drifts here: a tie splits the gradient.
    residual = torch.maximum(slope, -slope) - VISCOSITY * curvature - 1
    return (residual**2).mean() + (network(weights, ends) ** 2).mean()


def message_passing(
    weights: Weights, nodes: Tensor, edges: Tensor, allowed: Tensor, labels: Tensor
) -> Tensor:
    senders, receivers = edges[edges[:, 1] >= 0].unbind(1)
    states = torch.tanh(nodes @ weights["embedding"])
    messages = states[senders] @ weights["message"]
    # Drifts here: the zero that a maximum of 0 replaces takes a share of the gradient.
    strongest = torch.zeros_like(states).scatter_reduce(
        0, receivers[:, None].expand_as(messages), messages, "amax", include_self=False
    )
    logits = torch.where(allowed, (states + strongest) @ weights["readout"], -torch.inf)
    p = torch.where(allowed, torch.softmax(logits, -1), 0)
    entropy = -torch.xlogy(p, p).sum(1).mean()
    return F.cross_entropy(logits, labels, ignore_index=-1) + ENTROPY_WEIGHT * entropy


def retrieval(weights: Weights, users: Tensor, items: Tensor) -> Tensor:
    # Drifts here: the gradient is dense, so repeated ids are summed before they are squared.
    queries, candidates = (
        weights["user_table"][users],
        weights["item_table"][items] @ weights["projection"],
    )
    return F.cross_entropy(queries @ candidates.T, torch.arange(len(items)))
