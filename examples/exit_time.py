"""A physics-informed network, ported from exit_time_tf.py.

u(x) is the least expected time that a noisy walker, free to head left or right, needs to leave
[−1, 1]. It solves max(u', −u') − VISCOSITY·u'' = 1, with u = 0 at both ends. The loss holds u'', so
training takes a third derivative. The output layer starts at zero, so the two headings tie.
"""

import numpy as np
import torch
from torch import Tensor

import tfgrad_torch as tg
from examples.training import Problem, Weights, show, train

VISCOSITY = 0.5


def network(weights: Weights, x: Tensor) -> Tensor:
    return torch.tanh(x @ weights["hidden"] + weights["bias"]) @ weights["output"]


def loss(weights: Weights, inside: Tensor, ends: Tensor) -> Tensor:
    # The one line that a port adds: PyTorch records only what depends on a marked tensor.
    inside.requires_grad_()
    (slope,) = tg.gradients(network(weights, inside), inside)
    assert slope is not None
    (curvature,) = tg.gradients(slope, inside)
    assert curvature is not None
    residual = tg.maximum(slope, -slope) - VISCOSITY * curvature - 1
    return tg.reduce_mean(residual**2) + tg.reduce_mean(network(weights, ends) ** 2)


def make_problem() -> Problem:
    rng = np.random.default_rng(1)
    width = 16
    weights = {
        "hidden": 2 * rng.normal(size=(1, width)),
        "bias": rng.normal(size=width),
        "output": np.zeros((width, 1)),
    }
    data = {"inside": rng.uniform(-1, 1, (64, 1)), "ends": np.array([[-1.0], [1.0]])}
    return Problem(
        weights, data, "SGD", {"learning_rate": 0.01, "momentum": 0.8, "global_clipnorm": 2.0}
    )


if __name__ == "__main__":
    show(train(loss, make_problem()))
