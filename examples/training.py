"""A training loop in float64, with a record of every step to compare."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

import tfgrad_torch as tg

STEPS = 50

Arrays = dict[str, NDArray[Any]]
Weights = dict[str, Tensor]


@dataclass(frozen=True)
class Problem:
    """All that a port and its twin share. A loss is called as `loss(weights, **data)`."""

    weights: Arrays
    data: Arrays
    # The name of one of Keras's optimizers, and its arguments.
    optimizer: str
    options: dict[str, Any]

    def make_optimizer(self, weights: Iterable[Tensor]) -> Any:
        return getattr(tg.compat("2.22").keras.optimizers, self.optimizer)(weights, **self.options)


@dataclass(frozen=True)
class Step:
    loss: float
    gradients: Arrays


def train(loss: Callable[..., Tensor], problem: Problem, steps: int = STEPS) -> list[Step]:
    weights = {name: torch.tensor(w, requires_grad=True) for name, w in problem.weights.items()}
    data = {name: torch.tensor(array) for name, array in problem.data.items()}
    optimizer = problem.make_optimizer(weights.values())
    history = []
    for _ in range(steps):
        value = loss(weights, **data)
        found = tg.gradients(value, list(weights.values()), create_graph=False)
        gradients = {name: g for name, g in zip(weights, found, strict=True) if g is not None}
        dense = {name: g.to_dense().numpy() for name, g in gradients.items()}
        history.append(Step(value.item(), dense))
        optimizer.apply_gradients(zip(found, weights.values(), strict=True))
    return history


def largest_gaps(one: list[Step], other: list[Step]) -> tuple[float, float]:
    """Of the losses and of the gradients, over all steps. NaN if either run has any."""
    losses, gradients = [], []
    for a, b in zip(one, other, strict=True):
        if a.gradients.keys() != b.gradients.keys():
            raise ValueError(
                f"one run has gradients for {[*a.gradients]}, one for {[*b.gradients]}"
            )
        losses.append(abs(a.loss - b.loss))
        gradients += [np.abs(g - b.gradients[name]).max() for name, g in a.gradients.items()]
    return np.max(losses), np.max(gradients)


def show(history: list[Step]) -> None:
    for number, step in enumerate(history, start=1):
        if number == 1 or number % 10 == 0:
            print(f"step {number:3}  loss {step.loss:.12f}")
