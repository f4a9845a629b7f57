"""The node that makes the results of `cond` and `while_loop` the outputs of one op.

In a TensorFlow graph each result of such an op is connected to all that any result depends on.
"""

import weakref
from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd.graph import Node

from .._core.torch_internals import func_transform_is_active, is_vectorised
from ._graph import Barrier, Edge, reached

_junctions: weakref.WeakSet[Node] = weakref.WeakSet()


class Junction(torch.autograd.Function):
    """Copies its first inputs, gives zeros to the next, and only points at the rest."""

    @staticmethod
    def forward(ctx: Any, copied: int, zeroed: int, *inputs: Tensor) -> tuple[Tensor, ...]:
        _junctions.add(ctx)
        # Zeros sent back through a result that nobody used could meet an inf there.
        ctx.set_materialize_grads(False)
        # Metadata only, so that the inputs may be freed or changed in place.
        ctx.zeroed = [(t.shape, t.dtype, t.device) for t in inputs[copied : copied + zeroed]]
        ctx.copied, ctx.linked = copied, len(inputs) - copied - zeroed
        # An output of no size, through which the gradients can point back at this node.
        anchor = torch.empty(0, device=inputs[0].device)
        ctx.save_for_backward(anchor)
        ctx.save_for_forward(*inputs[:copied], anchor)
        return *(t.clone() for t in inputs[:copied]), anchor

    @staticmethod
    def backward(ctx: Any, *upstream: Tensor | None) -> tuple[Tensor | None, ...]:
        grads = list(upstream[: ctx.copied])
        if all(grad is None for grad in grads):
            return (None,) * len(ctx.needs_input_grad)
        grads += [torch.zeros(shape, dtype=dtype, device=on) for shape, dtype, on in ctx.zeroed]
        if torch.is_grad_enabled():
            # What is connected stays connected at the next order.
            joined = iter(join([g for g in grads if g is not None], linked=ctx.saved_tensors))
            grads = [None if grad is None else next(joined) for grad in grads]
        return None, None, *grads, *(None,) * ctx.linked

    @staticmethod
    def jvp(ctx: Any, *tangents: Tensor | None) -> tuple[Tensor, ...]:
        return tuple(
            torch.zeros_like(value) if tangent is None else tangent.clone()
            for value, tangent in zip(
                ctx.saved_tensors, (*tangents[2 : 2 + ctx.copied], None), strict=True
            )
        )


def join(
    values: Sequence[Tensor], zeroed: Sequence[Tensor] = (), linked: Sequence[Tensor] = ()
) -> list[Tensor]:
    """Copies of `values`, each connected to all of `values`, `zeroed` and `linked`.

    Any backward pass sends zeros to `zeroed`. The other connections carry nothing, and so
    cost nothing; `behind_junctions` finds them.
    """
    inputs = (*values, *zeroed, *linked)
    if not values or not torch.is_grad_enabled() or not any(t.requires_grad for t in inputs):
        return list(values)
    # A Function like this one fails under torch.func, and loses the graph of a vectorised pass.
    if func_transform_is_active() or any(map(is_vectorised, values)):
        return list(values)
    return list(Junction.apply(len(values), len(zeroed), *inputs)[:-1])


def behind_junctions(ys: Iterable[Edge], barrier: Barrier | None) -> set[Edge]:
    """The edges that `ys` reach through a junction: connected, even if no gradient came."""
    if not _junctions:
        return set()
    return reached([edge for edge in reached(ys, barrier) if edge[0] in _junctions], barrier)
