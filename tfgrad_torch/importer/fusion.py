"""Rewrites what TensorFlow and Keras spell out into one call, with the same gradient.

A rule only replaces its last node. If anything else reads the steps before, they stay.
"""

import collections
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .graph import Block, Node, Value, every_node, prune, uses
from .patterns import matches, number

# Gives the value that stands for the node's result, the node that takes its place, or None.
Rule = Callable[..., Value | Node | None]
_RULES: dict[str, list[tuple[str, Rule]]] = collections.defaultdict(list)


def rule(*patterns: str) -> Callable[[Rule], Rule]:
    def declare(function: Rule) -> Rule:
        for pattern in patterns:
            _RULES[pattern.partition("(")[0]].append((pattern, function))
        return function

    return declare


def fused(op: str, node: Node, inputs: Sequence[Value], **attrs: Any) -> Node:
    return Node(op, node.name, list(inputs), node.outputs[:1], attrs)


def simplify(block: Block) -> None:
    writes = (node for node in every_node(block.nodes) if node.has_effect)
    _rewrite(block, {x for node in writes for x in node.inputs[:1]}, {})
    prune(block)


def _rewrite(block: Block, assigned: set[Value], same: dict[Value, Value]) -> None:
    nodes = []
    for node in block.nodes:
        node.inputs = [same.get(x, x) for x in node.inputs]
        for inner in node.blocks:
            _rewrite(inner, assigned, same)
        if node.op == "ReadVariableOp" and node.inputs[0] not in assigned:
            same[node.outputs[0]] = node.inputs[0]
        elif isinstance(new := _rewritten(node), Value):
            same[node.outputs[0]] = new
        else:
            nodes += _hoisted_rows(new) if new.op == "While" else [new]
    block.results = [same.get(y, y) for y in block.results]
    block.nodes = _with_bare_assertions(nodes, block.results)


def _rewritten(node: Node) -> Value | Node:
    for pattern, function in _RULES.get(node.op, ()):
        for found in matches(pattern, node):
            found.pop("_", None)
            if (new := function(node, **found)) is not None:
                return new
    return node


def _with_bare_assertions(nodes: list[Node], results: list[Value]) -> list[Node]:
    """`tf.Assert` wraps itself in a branch, which would make the control flow depend on data."""
    read = {x for node in nodes for x in uses(node)} | set(results)
    kept = []
    for node in nodes:
        inner = [n for block in node.blocks for n in every_node(block.nodes) if n.has_effect]
        is_guard = node.op == "If" and read.isdisjoint(node.outputs)
        is_guard &= all(n.op == "Assert" and n.inputs[0] is node.inputs[0] for n in inner)
        for assertion in (n for n in (*inner, node) if n.op == "Assert"):
            assertion.inputs[1:] = [x for x in assertion.inputs[1:] if x.constant is not None]
        kept += inner if is_guard else [node]
    return kept


def _hoisted_rows(loop: Node) -> list[Node]:
    """Multiplies all of a recurrent layer's inputs by its kernel at once, before the loop."""
    body, before = loop.blocks[1], []
    inside = {y for node in every_node(body.nodes) for y in node.outputs} | set(body.parameters)
    item = "(item := TensorListGetItem(rows, index, size, element_dtype=_))"
    for place, node in enumerate(body.nodes):
        for found in matches(f"MatMul({item}, w) | Dense({item}, w, b)", node):
            rows, weights = found["rows"], [found[key] for key in "wb" if key in found]
            is_unstacked = rows.node is not None and rows.node.op == "TensorListFromTensor"
            if is_unstacked and inside.isdisjoint([rows, *weights]):
                whole = Value(node.outputs[0].dtype, None, node.name)
                parts = Value("variant", (), node.name)
                before += [
                    Node("Dense", node.name, [rows.node.inputs[0], *weights], [whole]),
                    Node("TensorListFromTensor", node.name, [whole], [parts]),
                ]
                body.nodes[place] = fused(
                    "TensorListGetItem", node, [parts, found["index"], found["size"]]
                )
    return [*before, loop]


# Steps that do nothing.


@rule(
    "Mul(x, 1)",
    "AddV2(x := StatelessUniform(_, _) | RandomUniform(_, dtype=_, seed=_, seed2=_), 0)",
)
def _unchanged(node: Node, x: Value) -> Value | None:
    # Without the step, a lookup would give a variable a sparse gradient, where it gets a dense one.
    return x if x.variable is None else None


@rule("Reshape(x, _)", "BroadcastTo(x, _)")
def _same_shape(node: Node, x: Value) -> Value | Node | None:
    return _unchanged(node, x) if x.is_static and x.shape == node.outputs[0].shape else None


@rule("Squeeze(Reshape(x, _), squeeze_dims=_)")
def _same_bias(node: Node, x: Value) -> Value | None:
    return x if x.is_static and x.rank == 1 and x.shape == node.outputs[0].shape else None


@rule("Transpose(x, order)")
def _same_order(node: Node, x: Value, order: Value) -> Value | Node | None:
    return _unchanged(node, x) if _counts_up(order, x.rank) else None


def _counts_up(value: Value, count: int | None) -> bool:
    return value.constant is not None and value.constant.tolist() == list(range(count or 0))


# Layers.


@rule(
    "Reshape(MatMul(Reshape(x, _), w), ConcatV2(GatherV2(Shape(x), free, 0), _, 0))",
    "Reshape(MatMul(Reshape(x, _), w), _)",
)
def _tensordot(node: Node, x: Value, w: Value, free: Value | None = None) -> Node | None:
    shape = node.outputs[0].shape
    if not (x.shape and w.is_static and w.shape and x.shape[-1] == w.shape[0]):
        return None
    is_sure = x.shape.count(None) <= 1 or (free and _counts_up(free, len(x.shape) - 1))
    return fused("Dense", node, [x, w]) if is_sure and shape == x.shape[:-1] + w.shape[1:] else None


_PRODUCT = "MatMul(x, w) | Dense(x, w)"


@rule(f"BiasAdd({_PRODUCT}, b)", f"AddV2({_PRODUCT}, b)")
def _dense(node: Node, x: Value, w: Value, b: Value) -> Node | None:
    fits = w.is_static and w.shape and b.shape == w.shape[1:] and "float" in x.dtype
    return fused("Dense", node, [x, w, b]) if fits else None


_WINDOW = "x, w, strides=steps, padding=padding"
# With this many inputs to a sum, the bias costs less than `nn.conv2d` saves in ordering filters.
_DEEP = 1024
_CONVOLUTION = f"convolution := Conv2D({_WINDOW}) | DepthwiseConv2dNative({_WINDOW})"


@rule(f"BiasAdd({_CONVOLUTION}, b)", f"AddV2({_CONVOLUTION}, Reshape(b, _))")
def _biased_convolution(
    node: Node, convolution: Value, x: Value, w: Value, b: Value, steps: list[int], padding: bytes
) -> Node | None:
    """Only where both sides are padded alike, which the kernel then does."""
    if not (w.is_static and x.shape and convolution.shape and b.shape == convolution.shape[3:]):
        return None
    spans: Any = w.shape
    if math.prod(spans[:3]) >= _DEEP:
        return None
    is_even = padding == b"SAME" and steps == [1] * 4 and spans[0] % 2 == spans[1] % 2 == 1
    is_last = all(y is convolution or (y.shape or ())[-1:] == b.shape for y in node.inputs)
    if not (is_last and (padding == b"VALID" or is_even)):
        return None
    margins = [span // 2 * is_even for span in spans[:2]]
    is_depthwise = convolution.node is not None and convolution.node.op != "Conv2D"
    op = "BiasedDepthwise" if is_depthwise else "BiasedConv2D"
    return fused(op, node, [x, w, b], strides=steps[1:3], margins=margins)


# Activations.


@rule("CustomGradient(Mul(x, Sigmoid(x)), x, 1)", "CustomGradient(Mul(x, Sigmoid(x)), x, 1, x, 1)")
def _swish(node: Node, x: Value) -> Node | None:
    return fused("Swish", node, [x]) if node.attrs.get("is_built_in", True) else None


@rule("CustomGradient(y := Tanh(x), x, x)", "CustomGradient(y := Tanh(x), x)")
def _tanh(node: Node, x: Value, y: Value) -> Value | None:
    return y if node.attrs.get("is_built_in", True) else None


@rule("Mul(x, RealDiv(Relu6(AddV2(x, 3)), 6))")
def _hard_swish(node: Node, x: Value) -> Node:
    return fused("HardSwish", node, [x])


@rule("Mul(Mul(0.5, x), Erfc(Mul(Neg(x), scale)))")
def _gelu(node: Node, x: Value, scale: Value) -> Node | None:
    return fused("Gelu", node, [x]) if number(scale) == float(np.float32(math.sqrt(0.5))) else None


# Random numbers.

_KEYED = "shape, key := StatelessRandomGetKeyCounter(seed), counter, 3, dtype=_"


@rule(
    f"StatelessRandomUniformV2({_KEYED})",
    f"StatelessRandomNormalV2({_KEYED})",
    f"StatelessTruncatedNormalV2({_KEYED})",
)
def _seeded(node: Node, shape: Value, key: Value, seed: Value, counter: Value) -> Node | None:
    op = node.op.replace("Random", "").removesuffix("V2")
    return fused(op, node, [shape, seed]) if counter.node is key.node else None


@rule("SelectV2(GreaterEqual(noise := StatelessUniform(shape, seed), rate), Mul(x, scale), 0)")
def _dropout(node: Node, x: Value, noise: Value, **found: Value) -> Node | None:
    if number(found["rate"]) is None or number(found["scale"]) is None or noise.dtype != x.dtype:
        return None
    rate = float(str(found["rate"].constant))
    is_whole = any(matches("Shape(x)", found["shape"], {"x": x}))
    is_whole |= x.is_static and x.shape == noise.shape
    if not (0 < rate < 1 and np.array(1 / (1 - rate), x.dtype) == found["scale"].constant):
        return None
    return fused("Dropout", node, [x, found["seed"]], rate=rate) if is_whole else None
