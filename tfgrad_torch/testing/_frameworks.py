"""Calls and differentiates a function of either framework, with NumPy arrays in and out."""

import contextlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ._case import Array, is_inexact

Function = Callable[..., Any]
Arrays = Sequence[Array | None]


def import_tensorflow(op: str = "assert_matches_tf") -> Any:
    try:
        import tensorflow
    except ImportError as error:
        raise ImportError(f"{op} needs TensorFlow: pip install tensorflow-cpu") from error
    return tensorflow


def leaves(value: Any, path: str = "") -> dict[str, Any]:
    """What nested lists, tuples and dicts hold, by path. Lists and tuples count as the same."""
    if isinstance(value, Mapping):
        items = sorted(value.items(), key=lambda item: repr(item[0]))
    elif isinstance(value, list | tuple):
        items = list(enumerate(value))
    else:
        return {path: value}
    return {
        inner: leaf
        for key, item in items
        for inner, leaf in leaves(item, f"{path}[{key!r}]").items()
    }


def as_array(value: Any) -> Array:
    """A dense copy of a tensor of either framework, or of anything that NumPy reads."""
    tf = import_tensorflow()
    if isinstance(value, Tensor):
        tensor = value.detach().to_dense().cpu()
        if tensor.dtype == torch.bfloat16:
            return tensor.float().numpy(force=True).astype(tf.bfloat16.as_numpy_dtype)
        return tensor.numpy(force=True).copy()
    if isinstance(value, tf.IndexedSlices) or tf.is_tensor(value):
        value = tf.convert_to_tensor(value).numpy()
    return np.array(value)


def _as_arrays(values: Sequence[Any]) -> list[Array | None]:
    return [None if value is None else as_array(value) for value in values]


def _as_tensor(array: Array, device: torch.device) -> Tensor:
    if array.dtype.name == "bfloat16":
        return torch.from_numpy(array.astype(np.float32)).to(device, torch.bfloat16)
    return torch.from_numpy(array.copy()).to(device)


class TorchRun:
    """One call. `differentiate` gives the gradients of the outputs, then of those, and so on."""

    def __init__(
        self,
        function: Function,
        inputs: Sequence[Array],
        devices: Sequence[torch.device],
        order: int,
    ) -> None:
        self._orders_left = order
        self._inputs = [
            _as_tensor(array, device).requires_grad_(is_inexact(array))
            for array, device in zip(inputs, devices, strict=True)
        ]
        # Copies, since a function may write to its arguments, and a leaf would refuse.
        outputs = leaves(function(*(x.clone() for x in self._inputs)))
        self._latest: list[Any] = list(outputs.values())
        self.outputs = dict(zip(outputs, _as_arrays(self._latest), strict=True))

    def differentiate(self, upstream: Arrays) -> list[Array | None]:
        self._orders_left -= 1
        seeded = [
            (y, _as_tensor(g, y.device))
            for y, g in zip(self._latest, upstream, strict=True)
            if g is not None and isinstance(y, Tensor) and y.requires_grad
        ]
        sources = [x for x in self._inputs if x.requires_grad]
        found: Sequence[Tensor | None] = [None] * len(sources)
        if seeded and sources:
            # Without a graph where none is needed, so the kernels are those of a training step.
            found = torch.autograd.grad(
                [y for y, _ in seeded],
                sources,
                [g for _, g in seeded],
                allow_unused=True,
                create_graph=self._orders_left > 0,
            )
        remaining = iter(found)
        self._latest = [next(remaining) if x.requires_grad else None for x in self._inputs]
        return _as_arrays(self._latest)


class TensorFlowRun:
    """The same in eager TensorFlow, with one tape for each order."""

    def __init__(self, function: Function, inputs: Sequence[Array], order: int) -> None:
        tf = self._tf = import_tensorflow()
        self._inputs = [tf.constant(array) for array in inputs]
        self._sources = {i: x for i, x in enumerate(self._inputs) if is_inexact(inputs[i])}
        self._tapes = [tf.GradientTape(watch_accessed_variables=False) for _ in range(order)]
        outputs = leaves(self._recorded(lambda: function(*self._inputs)))
        self._latest: list[Any] = list(outputs.values())
        self.outputs = dict(zip(outputs, _as_arrays(self._latest), strict=True))

    def differentiate(self, upstream: Arrays) -> list[Array | None]:
        tf, tape = self._tf, self._tapes.pop()
        seeded = [
            (y, tf.constant(g))
            for y, g in zip(self._latest, upstream, strict=True)
            if g is not None and tf.is_tensor(y)
        ]
        found = {}
        if seeded and self._sources:
            ys, seeds = [y for y, _ in seeded], [g for _, g in seeded]
            found = self._recorded(lambda: tape.gradient(ys, self._sources, seeds))
        self._latest = [found.get(i) for i in range(len(self._inputs))]
        return _as_arrays(self._latest)

    def _recorded(self, compute: Callable[[], Any]) -> Any:
        """The result of `compute`, made dense, on each tape that is still to be used."""
        tf = self._tf

        def dense(value: Any) -> Any:
            return tf.convert_to_tensor(value) if isinstance(value, tf.IndexedSlices) else value

        with contextlib.ExitStack() as stack:
            for tape in self._tapes:
                stack.enter_context(tape).watch(self._sources)
            return tf.nest.map_structure(dense, compute())
