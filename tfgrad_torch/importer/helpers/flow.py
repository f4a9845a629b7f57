"""Branches, loops, and gradients inside the graph."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

import tfgrad_torch as tg


def zero(*tensors: Tensor) -> Tensor:
    """A zero that sends zeros, and not None, back to each of the tensors."""
    return torch.stack([x[None][:0].sum().real.float() for x in tensors]).sum()


def no_rows(table: Tensor) -> Tensor:
    """For `zero`, where the table's gradient has to stay sparse."""
    return tg.nn.embedding_lookup(table, torch.zeros(0, dtype=torch.int64, device=table.device))


def tied(x: Tensor, zero: Tensor) -> Tensor:
    return x - zero.to(x.dtype)


def is_true(x: Tensor) -> bool:
    return bool(x) if x.dim() == 0 else x.numel() > 0


def branch(pred: Tensor, then: Callable[[], Any], otherwise: Callable[[], Any]) -> Any:
    if torch.compiler.is_compiling():
        return tg.cond(pred, then, otherwise)
    return then() if pred else otherwise()


def loop(goes_on: Callable[..., Any], turn: Callable[..., Any], values: Sequence[Tensor]) -> Any:
    if torch.compiler.is_compiling():
        return tg.while_loop(goes_on, turn, values)
    while goes_on(*values):
        values = turn(*values)
    return values


def with_gradient(rule: Callable[..., Any], results: Sequence[Tensor], inputs: list[Tensor]) -> Any:
    return tg.custom_gradient(lambda *_: (results, rule))(*inputs)


def pullback(function: Callable[[Tensor], Tensor], x: Tensor, g: Tensor) -> Tensor:
    return torch.func.vjp(function, x)[1](g)[0]


def gated(g: Tensor, x: Tensor, is_open: Tensor, otherwise: Any = 0) -> Tensor:
    return tied(torch.where(is_open, g, otherwise), zero(x))


def broadcast_axes(first: list[int], second: list[int]) -> tuple[list[int], list[int]]:
    """For each shape, the axes that its gradient is summed over."""
    rank = max(len(first), len(second))
    axes = [
        [i for i, n in enumerate([1] * (rank - len(shape)) + shape) if n == 1 and first != second]
        for shape in (first, second)
    ]
    return axes[0], axes[1]


def concat_offsets(axis: Any, shapes: list[list[int]]) -> list[list[int]]:
    axis, start, offsets = int(axis) % len(shapes[0]), 0, []
    for shape in shapes:
        offsets.append([start if i == axis else 0 for i in range(len(shape))])
        start += shape[axis]
    return offsets
