"""Keeps shape arithmetic in Python's integers, which a compiler can follow and no GPU waits for.

Such a value is an array of objects. Each is a number, or the source text that computes one.
"""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .graph import Array, Node, Value
from .reading import evaluated

DTYPES = ("int32", "int64", "bool")
MOST_ELEMENTS = 64

_POINTWISE: dict[str, tuple[str, Callable[..., Any]]] = {
    "AddV2": ("{} + {}", operator.add),
    "Sub": ("{} - {}", operator.sub),
    "Mul": ("{} * {}", operator.mul),
    "FloorDiv": ("{} // {}", operator.floordiv),
    "FloorMod": ("{} % {}", operator.mod),
    "Neg": ("-{}", operator.neg),
    "Maximum": ("max({}, {})", max),
    "Minimum": ("min({}, {})", min),
    "Equal": ("{} == {}", operator.eq),
    "NotEqual": ("{} != {}", operator.ne),
    "Less": ("{} < {}", operator.lt),
    "LessEqual": ("{} <= {}", operator.le),
    "Greater": ("{} > {}", operator.gt),
    "GreaterEqual": ("{} >= {}", operator.ge),
    "LogicalAnd": ("{} and {}", operator.and_),
    "LogicalOr": ("{} or {}", operator.or_),
    "LogicalNot": ("not {}", operator.not_),
    "SelectV2": ("{1} if {0} else {2}", lambda c, x, y: x if c else y),
}
_REDUCTIONS = {
    "Prod": "Mul",
    "Sum": "AddV2",
    "Max": "Maximum",
    "Min": "Minimum",
    "All": "LogicalAnd",
    "Any": "LogicalOr",
}
# The ops that only move elements about, and the inputs that hold those.
_MOVES = {
    **dict.fromkeys(("StridedSlice", "Slice", "GatherV2", "Reshape", "ExpandDims"), slice(1)),
    **dict.fromkeys(("Squeeze", "Unpack", "Tile", "Transpose", "ReverseV2", "SplitV"), slice(1)),
    **dict.fromkeys(("Fill", "Split"), slice(1, 2)),
    "Pack": slice(None),
    "ConcatV2": slice(-1),
}


def of_constant(value: Value) -> Array | None:
    array = value.constant
    fits = array is not None and value.dtype in DTYPES and array.size <= MOST_ELEMENTS
    return array.astype(object) if fits and array is not None else None


def is_known(array: Array) -> bool:
    return not any(isinstance(element, str) for element in array.flat)


def source(array: Any) -> str:
    if not isinstance(array, np.ndarray) or array.ndim == 0:
        return str(np.asarray(array, object).item())
    return f"[{', '.join(map(source, array))}]"


def shape_of(value: Value, code: str) -> Array:
    sizes = [f"{code}.shape[{i}]" if n is None else n for i, n in enumerate(value.shape or ())]
    return np.array(sizes, object)


def applied(op: str, *elements: Any) -> Any:
    template, function = _POINTWISE[op]
    divides_by_zero = op.startswith("Floor") and elements[1] == 0
    if not (divides_by_zero or any(isinstance(element, str) for element in elements)):
        return function(*elements)
    if op == "Mul" and 1 in elements:
        return elements[elements[0] == 1]
    return f"({template.format(*elements)})"


def computed(node: Node, arrays: Sequence[Array]) -> Sequence[Any] | None:
    """The node's results for these inputs, or None if they have to be tensors."""
    if not arrays or node.blocks or node.has_effect or "Random" in node.op:
        return None
    if any(y.dtype not in DTYPES for y in node.outputs):
        return None
    if node.op in _POINTWISE:
        return [np.frompyfunc(functools.partial(applied, node.op), len(arrays), 1)(*arrays)]
    if node.op == "Cast" and "bool" not in (node.inputs[0].dtype, node.outputs[0].dtype):
        return arrays
    if node.op in _REDUCTIONS and arrays[0].ndim == 1 and arrays[0].size and arrays[1].size:
        total = functools.reduce(functools.partial(applied, _REDUCTIONS[node.op]), arrays[0])
        return [[total] if node.attrs["keep_dims"] else total]
    moved = slice(len(arrays) // 2, None) if node.op == "DynamicStitch" else _MOVES.get(node.op)
    return _moved(node, arrays, range(len(arrays))[moved or slice(0)])


def _moved(node: Node, arrays: Sequence[Array], places: range) -> list[Array] | None:
    """TensorFlow runs the op on the elements' serial numbers, which shows where each goes."""
    elements: list[Any] = []
    inputs = []
    for i, (array, value) in enumerate(zip(arrays, node.inputs, strict=True)):
        if i in places:
            inputs.append(len(elements) + np.arange(array.size).reshape(array.shape))
            elements += array.flat
        elif is_known(array):
            inputs.append(array.astype(value.dtype))
        else:
            return None
    results = evaluated(node, inputs)
    if results is None or any(result.size > MOST_ELEMENTS for result in results):
        return None
    return [np.array(elements, object)[result] for result in results] if places else results
