"""Dropout's select on the CPU.

There PyTorch's `where` branches on each element, and Inductor is slow to write a mask of bools.
"""

import torch
from torch import Tensor

from .._core.dispatch.binding import Context, Derivatives, Saved, bind, only_tangent
from .batching import LeadingBatch
from .terms import term


@bind("_kept")
class Kept(LeadingBatch[[Tensor, Tensor, float]]):
    """x·factor, and 0 where `margin`, which has its shape, is negative."""

    signature = "(Tensor x, Tensor margin, float factor) -> Tensor"

    @classmethod
    def fake(cls, x: Tensor, margin: Tensor, factor: float) -> Tensor:
        return torch.empty_like(x)

    @classmethod
    def portable(cls, x: Tensor, margin: Tensor, factor: float) -> Tensor:
        return term("kept", x.new_full((), factor), x, margin, False)

    @classmethod
    def save(cls, ctx: Context, out: Tensor, x: Tensor, margin: Tensor, factor: float) -> Saved:
        ctx.factor = factor
        return (margin,)

    @classmethod
    def pullback(cls, ctx: Context, saved: Saved, g: Tensor) -> Derivatives:
        return cls.call(g, saved[0], ctx.factor), None, None

    @classmethod
    def pushforward(cls, ctx: Context, saved: Saved, tangents: Derivatives) -> Tensor:
        return cls.call(only_tangent(tangents), saved[0], ctx.factor)
