"""The numbers of one step, rounded as TensorFlow rounds them.

They are Python's floats, which cost least. Under torch.compile they are 0-d tensors, so that one
graph serves every step.
"""

import ctypes

import torch
from torch import Tensor

from .gradients import Group
from .options import LEGACY, Generation
from .rules import Number


def number_of(tensor: Tensor) -> Number:
    return (
        tensor.detach().to("cpu", torch.float64) if torch.compiler.is_compiling() else tensor.item()
    )


def single(number: Number) -> Number:
    """As float32 holds it. TensorFlow rounds most constants so, even for float64 weights."""
    if torch.compiler.is_compiling():
        return (torch.ones((), dtype=torch.float64, device="cpu") * number).float().double()
    return ctypes.c_float(number).value


def least(a: Number, b: Number) -> Number:
    return a.clamp(max=b) if isinstance(a, Tensor) else min(a, b)


def iterations_of(group: Group) -> Tensor:
    turns = group.get("gradient_accumulation_steps")
    return group["step"] // int(turns) if turns else group["step"]


class Step:
    """What an optimizer's `update` needs to know, beside its options."""

    def __init__(
        self, group: Group, rate: Number, generation: Generation, *, is_scheduled: bool
    ) -> None:
        self.given_rate, self._is_scheduled = rate, is_scheduled
        self._group, self._is_legacy = group, generation is LEGACY
        # Both count from 1. Where gradients accumulate, `t` counts the updates alone.
        self.count = number_of(group["step"]) + 1
        turns = group.get("gradient_accumulation_steps")
        self.t = (self.count - 1) // int(turns) + 1 if turns else self.count
        decay = group["decay"] if self._is_legacy else 0
        self.rate = rate / (1 + single(decay) * (self.t - 1)) if decay else rate
        self.products: dict[str, Number] = {}

    def rate_times(self, factor: float) -> Number:
        """Rounded as the rate itself is."""
        fixed = None if self._is_scheduled else self._group["lr"]
        if factor == 1 or (isinstance(fixed, Tensor) and fixed.dtype is torch.float64):
            return self.rate * factor
        return single(self.rate * single(factor))

    def share(self, number: float) -> Number:
        """A hyperparameter that only the legacy optimizers round."""
        return single(number) if self._is_legacy else number

    def power(self, beta: float) -> Number:
        """beta^t in the precision of the weights, whose rounding shows in 1 − beta^t."""
        power, weights = single(beta) ** self.t, self._group["params"]
        return power if weights and weights[0].dtype == torch.float64 else single(power)

    def product(self, name: str, factor: Number, *, is_single: bool = False) -> Number:
        """The product of `factor` over this step and all before."""
        product = number_of(self._group[name]) * factor
        self.products[name] = single(product) if is_single else product
        return self.products[name]
