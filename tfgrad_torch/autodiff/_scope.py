"""What the `cond` and `while_loop` calls around the running code mean for its gradients."""

import contextlib
import threading
from collections.abc import Iterable, Iterator

import torch
from torch import Tensor

from ._graph import Edge, edge_of


class _Scope(threading.local):
    # Whether an enclosing branch or body is being recorded, and may be differentiated later.
    is_recorded = False
    # The arguments of the enclosing turns. As in a graph, they have no history inside the body.
    loop_variables: frozenset[Edge] = frozenset()
    # Goes up with each differentiation, so that a loop can tell whether its body makes one.
    differentiations = 0


scope = _Scope()


@contextlib.contextmanager
def inside_control_flow(loop_variables: Iterable[Tensor] = ()) -> Iterator[None]:
    outer = scope.is_recorded, scope.loop_variables
    scope.is_recorded = torch.is_grad_enabled()
    scope.loop_variables |= {edge_of(t) for t in loop_variables if t.grad_fn is not None}
    try:
        yield
    finally:
        scope.is_recorded, scope.loop_variables = outer
