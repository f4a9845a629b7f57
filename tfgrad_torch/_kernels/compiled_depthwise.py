"""Depthwise convolutions, as `torch.compile` should see them on the CPU.

For the backward pass, Inductor lays the images out as the filters are. With one input channel in a
filter, that is never channels-last. An op hides the pass from it.
"""

import itertools
from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from .._core.dispatch.autocast import is_autocast
from .._core.dispatch.binding import Context, Derivatives, Op, Saved, bind, define_helper
from .._core.dispatch.shortcuts import is_compiled_for_cpu

_LAYOUTS = torch.channels_last, torch.contiguous_format, torch.contiguous_format


def _options(x: Tensor, window: Sequence[int]) -> tuple[Any, ...]:
    """PyTorch's, from the stride, the padding and the dilation of two axes."""
    return window[:2], window[2:4], window[4:], False, [0, 0], x.shape[1]


def _gradients(
    g: Tensor, x: Tensor, weight: Tensor, window: Sequence[int], needs: Sequence[bool]
) -> list[Tensor]:
    kernel = torch.ops.aten.convolution_backward.default
    grads = zip(
        kernel(g, x, weight, [len(weight)], *_options(x, window), needs), _LAYOUTS, strict=True
    )
    return [
        grad.contiguous(memory_format=order) for grad, order in itertools.compress(grads, needs)
    ]


def _empty_gradients(
    g: Tensor, x: Tensor, weight: Tensor, window: Sequence[int], needs: Sequence[bool]
) -> list[Tensor]:
    dx = torch.empty_like(x, memory_format=torch.channels_last)
    return [*itertools.compress([dx, x.new_empty(weight.shape), x.new_empty(g.shape[1])], needs)]


gradients = define_helper(
    "_depthwise_backward",
    "(Tensor g, Tensor x, Tensor weight, SymInt[] window, bool[] needs) -> Tensor[]",
    _gradients,
    _empty_gradients,
)


@bind("_depthwise")
class Depthwise(Op[[Tensor, Tensor, Tensor | None, Sequence[int]], Tensor]):
    signature = "(Tensor x, Tensor weight, Tensor? bias, SymInt[] window) -> Tensor"
    fuses = True

    @classmethod
    def portable(
        cls, x: Tensor, weight: Tensor, bias: Tensor | None, window: Sequence[int]
    ) -> Tensor:
        return torch.convolution(x, weight, bias, *_options(x, window))

    @classmethod
    def save(
        cls,
        ctx: Context,
        out: Tensor,
        x: Tensor,
        weight: Tensor,
        bias: Tensor | None,
        window: Sequence[int],
    ) -> Saved:
        ctx.window = window
        return x, weight

    @classmethod
    def pullback(cls, ctx: Context, saved: Saved, g: Tensor) -> Derivatives:
        needs = ctx.needs_input_grad[:3]
        g = g.contiguous(memory_format=torch.channels_last)
        grads = iter(gradients(g, *saved, ctx.window, needs))
        return *[next(grads) if is_needed else None for is_needed in needs], None


def conv2d(x: Tensor, weight: Tensor, bias: Tensor | None, *options: Any) -> Tensor:
    """`F.conv2d`, given all its options, each by axis but `groups`."""
    if is_compiled_for_cpu(x) and is_compiled_for_cpu(weight) and not is_autocast(x):
        steps, margins, gaps, groups = options
        window = [*steps, *margins, *gaps]
        is_depthwise = 1 < groups == x.shape[1] and x.stride(1) == 1
        if is_depthwise:
            return Depthwise.call(x, weight, bias, window)
    return F.conv2d(x, weight, bias, *options)
