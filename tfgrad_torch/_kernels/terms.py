"""One-pass formulas in three operands, which can be summed without ever existing at full size.

They take float32 or float64, and have no derivative. The native ones are in csrc/functors/terms.h.
"""

import torch
from torch import Tensor

from .._core.dispatch.binding import Kernel, define_helper


def _times(x: Tensor, guard: Tensor) -> Tensor:
    return torch.where(guard == 0, 0, x * guard)


def _logistic_loss_dx(g: Tensor, logit: Tensor, label: Tensor) -> Tensor:
    tail = (-logit.abs()).sigmoid()
    return g * torch.where(logit < 0, tail - label, (1 - label) - tail)


FORMULAS: dict[str, Kernel] = {
    "abs_dx": lambda g, x, _: g * (x.sign() + x.clamp(0, 0)),
    "sqrt_dx": lambda g, out, _: torch.where(0.5 * g == 0, 0, 0.5 * g / out),
    "rsqrt_dx": lambda g, out, _: _times(-0.5 * out * out, _times(out, g)),
    "reciprocal_dx": lambda g, out, _: _times(-out * out, g),
    "square_dx": lambda g, x, _: x * (g * 2),
    "cube_dx": lambda g, x, _: (x * x) * (g * 3),
    "relu6_dx": lambda g, x, _: g * ((x > 0) & (x < 6)),
    "kept": lambda a, x, margin: torch.where(margin >= 0, a * x, 0),
    "product": lambda a, x, y: a * (x * y),
    "tie": lambda a, x, y: a * (x == y),
    "deviation": lambda a, x, y: a * (x - y),
    "square": lambda _, x, y: (x - y).square(),
    "exponential": lambda a, x, y: a * (x - y).exp(),
    "logistic_loss": lambda _, x, label: x.relu() - x * label + (-x.abs()).exp().log1p(),
    "logistic_loss_dx": _logistic_loss_dx,
}


def _fake(formula: str, a: Tensor, x: Tensor, y: Tensor, summed: bool) -> Tensor:
    return x.new_empty(y.shape) if summed and y.shape != x.shape else torch.empty_like(x)


def _portable(formula: str, a: Tensor, x: Tensor, y: Tensor, summed: bool) -> Tensor:
    out = _fake(formula, a, x, y, summed)
    return out.copy_(FORMULAS[formula](a, x, y).sum_to_size(out.shape))


# `a` and `y` broadcast to the shape of `x`. With `summed`, the result is summed to that of `y`.
term = define_helper(
    "term", "(str formula, Tensor a, Tensor x, Tensor y, bool summed) -> Tensor", _portable, _fake
)

# For an operand that does not matter. A 0-d CPU tensor goes with any device.
with torch.inference_mode(False):
    ONE = {d: torch.ones((), dtype=d, device="cpu") for d in (torch.float32, torch.float64)}
