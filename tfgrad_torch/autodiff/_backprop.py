"""The backward pass behind `gradients` and `GradientTape`."""

import contextlib
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd.graph import GradientEdge

from ._barrier_hooks import stopping
from ._graph import Barrier, Edge, edge_of, walk
from ._junction import behind_junctions, join
from ._scope import scope

# Where a source sits in the graph, or None if it is a constant.
Place = Tensor | GradientEdge | None


class Backprop:
    """Differentiates `ys` with respect to `xs`, found at `places`, as often as asked."""

    def __init__(
        self,
        ys: Sequence[Tensor],
        xs: Sequence[Any],
        places: Sequence[Place],
        barrier: Barrier | None = None,
    ) -> None:
        scope.differentiations += 1
        self._ys, self._xs, self._barrier = ys, xs, barrier
        self._recorded = [index for index, y in enumerate(ys) if y.requires_grad]
        self._roots = [ys[index] for index in self._recorded]
        self._places = {index: place for index, place in enumerate(places) if place is not None}
        self._passed: set[Edge] = set()
        self._stopped: set[Edge] = set()
        if barrier is not None:
            self._passed, self._stopped = walk(map(edge_of, self._roots), barrier)
        if self._stopped:
            # Asking for less spares the engine the nodes behind the barrier.
            edges = self._passed | self._stopped
            self._places = {i: p for i, p in self._places.items() if edge_of(p) in edges}

    @property
    def meets_barrier(self) -> bool:
        return bool(self._stopped)

    def run(
        self,
        seeds: Sequence[Tensor],
        *,
        create_graph: bool,
        retain_graph: bool = True,
        batch: tuple[int, ...] = (),
    ) -> list[Tensor | None]:
        """A gradient or None for each x. `batch` is an extra leading size of seeds and results."""
        grads: list[Tensor | None] = [None] * len(self._xs)
        if self._roots and self._places:
            found = self._run_engine(seeds, create_graph, retain_graph, bool(batch))
            missing = []
            for index, grad in zip(self._places, found, strict=True):
                grads[index] = grad
                if grad is None:
                    missing.append(index)
            if missing:
                with torch.set_grad_enabled(create_graph):
                    self._fill_connected(grads, missing, batch)
        if len(self._roots) < len(self._ys) or len(self._places) < len(self._xs):
            with torch.set_grad_enabled(create_graph):
                self._add_identities(grads, seeds)
        if not create_graph and any(seed.requires_grad for seed in seeds):
            # The engine may hand a seed back as it is.
            return [None if grad is None else grad.detach() for grad in grads]
        return grads

    def _run_engine(
        self, seeds: Sequence[Tensor], create_graph: bool, retain_graph: bool, batched: bool
    ) -> Sequence[Tensor | None]:
        places: list[Any] = list(self._places.values())
        with contextlib.ExitStack() as stack:
            # The engine fills `.grad` after `retain_grad()`, whoever asks for the gradient.
            for tensor in (*self._roots, *places):
                if getattr(tensor, "retains_grad", False):
                    stack.callback(setattr, tensor, "grad", tensor.grad)
            roots = self._roots
            if self._stopped:
                roots = stack.enter_context(stopping(roots, self._passed, self._stopped))
            return torch.autograd.grad(
                roots,
                places,
                [seeds[index] for index in self._recorded],
                retain_graph=retain_graph,
                create_graph=create_graph,
                allow_unused=True,
                is_grads_batched=batched,
            )

    def _fill_connected(
        self, grads: list[Tensor | None], missing: list[int], batch: tuple[int, ...]
    ) -> None:
        """Gives zeros to what `cond` or `while_loop` connects but sends no gradient to."""
        connected = behind_junctions(map(edge_of, self._roots), self._barrier)
        for index in missing:
            if connected and edge_of(self._places[index]) in connected:
                x = self._xs[index]
                zeros = x.new_zeros(batch + x.shape) if batch else torch.zeros_like(x)
                (grads[index],) = join([zeros], linked=self._roots)

    def _add_identities(self, grads: list[Tensor | None], seeds: Sequence[Tensor]) -> None:
        """Makes dt/dt one for the tensors that the engine does not know."""
        for y, seed in zip(self._ys, seeds, strict=True):
            for index, x in enumerate(self._xs):
                if x is y and not (y.requires_grad and index in self._places):
                    grad = grads[index]
                    grads[index] = seed if grad is None else grad + seed
