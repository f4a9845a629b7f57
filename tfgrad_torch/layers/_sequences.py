"""Runs a recurrent layer along its steps: by PyTorch's kernels, or one step at a time.

Both give the hidden state after each step, [batch, steps, size], and the last state.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from .._core import torch_internals as internals
from .._core.dispatch.autocast import is_autocast
from ._cells import Cell, State, Step

# One step's gates, and its mask if there is one.
Row = Sequence[Tensor]

# Added to a gate, it makes the sigmoid exactly 0 or 1. It fits float16.
_SATURATING = 2.0**15


def _has_fixed_length(x: Tensor) -> bool:
    return torch.fx.experimental.symbolic_shapes.has_static_value(x.shape[1])


def kernels_serve(x: Tensor) -> bool:
    """They have no batching rule or forward mode, and `torch.compile` cannot train through them."""
    if torch.compiler.is_compiling():
        return internals.is_exporting() and _has_fixed_length(x)
    return not (internals.func_transform_is_active() or internals.forward_mode_is_active())


def _needs_loop(x: Tensor) -> bool:
    """Whether an exported program should hold one step and a loop, and not every step."""
    return torch.compiler.is_compiling() and internals.is_exporting() and not _has_fixed_length(x)


def by_steps(
    step: Step, cell: Cell, gates: Tensor, state: State, mask: Tensor | None
) -> tuple[Tensor, State]:
    """`gates` is the input's share of them, for all steps."""

    def advanced(state: State, row: Row) -> State:
        pairs = zip(step(cell, row[0], state), state, strict=True)
        if mask is None:
            return tuple([new.to(old.dtype) for new, old in pairs])
        return tuple([torch.where(row[1], new.to(old.dtype), old) for new, old in pairs])

    def turn(state: State, row: Row) -> Any:
        state = advanced(state, row)
        return state, state[0].clone()

    given = [gates] if mask is None else [gates, mask[..., None]]
    if _needs_loop(gates):
        # In torch 2.11 no gradient crosses the steps unless the first state needs one.
        read = [x for x in (gates, cell.weight, cell.bias, cell.scales, *state) if x is not None]
        zero = torch.stack([x[:0].sum().float() for x in read]).sum()
        start = tuple([(part + zero).contiguous() for part in state])
        state, by_time = internals.scan(turn, start, tuple([x.transpose(0, 1) for x in given]))
        return by_time.transpose(0, 1), state
    history = []
    for row in zip(*[x.unbind(1) for x in given], strict=True):
        state = advanced(state, row)
        history.append(state[0])
    return torch.stack(history, 1), state


def by_kernel(
    kernel: Any, weights: list[Tensor], x: Tensor, state: State, mask: Tensor | None
) -> tuple[Tensor, State]:
    """The kernels take no mask, so the steps that count are moved to the front of each row."""
    if mask is None:
        return _call(kernel, weights, x, state)
    counts = mask.cumsum(1)
    places = torch.where(mask, counts - 1, counts[:, -1:] + (~mask).cumsum(1) - 1)
    x = torch.where(mask[..., None], x, 0)
    if kernel is torch.lstm:
        x = torch.cat([x, (~mask)[..., None].to(x.dtype)], -1)
        weights = [_with_holding_column(weights[0]), *weights[1:]]
    packed = torch.zeros_like(x).scatter(1, places[..., None].expand_as(x), x)
    outputs, last = _call(kernel, weights, packed, state)
    known = torch.cat([state[0][:, None].to(outputs.dtype), outputs], 1)
    history = known.gather(1, counts[..., None].expand_as(outputs))
    return history, (history[:, -1], *last[1:])


def _with_holding_column(weight: Tensor) -> Tensor:
    """For one more input, which shuts an LSTM's input gate and opens its forget gate.

    The kernel gives the cell state only after the last step, so masked steps must leave it alone.
    """
    pull = weight.new_full([weight.shape[0] // 4, 1], _SATURATING)
    column = torch.cat([-pull, pull, torch.zeros_like(pull), torch.zeros_like(pull)])
    return torch.cat([weight, column], 1)


def _call(kernel: Any, weights: list[Tensor], x: Tensor, state: State) -> tuple[Tensor, State]:
    if x.is_cpu and is_autocast(x):
        # On many processors oneDNN has no 16-bit kernel, and autocast does not ask.
        with torch.autocast("cpu", enabled=False):
            dtype = weights[0].dtype
            return _call(kernel, weights, x.to(dtype), tuple([part.to(dtype) for part in state]))
    if x.is_cuda and not torch.compiler.is_compiling():
        # cuDNN wants them in one block of memory, and warns if it has to make that itself.
        parts = torch.cat([w.flatten() for w in weights]).split([w.numel() for w in weights])
        weights = [part.view_as(w) for part, w in zip(parts, weights, strict=True)]
    first = [part[None].contiguous() for part in state]
    # With no dropout, `train` only tells cuDNN to keep what the backward pass needs.
    has_biases, train = len(weights) == 4, x.is_cuda and torch.is_grad_enabled()
    outputs, *last = kernel(
        x, first if len(first) > 1 else first[0], weights, has_biases, 1, 0.0, train, False, True
    )
    return outputs, tuple([part.reshape(state[0].shape) for part in last])
