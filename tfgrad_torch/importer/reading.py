"""Reads a traced function into a `Block`. Only this module knows TensorFlow's graph classes."""

import functools
import inspect
import math
from collections import ChainMap
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.python.framework import func_graph, function_def_to_graph, op_def_registry, ops

from .graph import Array, Block, Node, Value, constant, every_node

# By the id of each of TensorFlow's tensors in sight.
Scope = ChainMap[int, Value]

_ALIASES = {"Identity", "IdentityN", "Snapshot", "PlaceholderWithDefault", "PreventGradient"}
_CALLS = {"PartitionedCall", "StatefulPartitionedCall"}
# TensorFlow calls these stateful, but nothing is lost if one that nobody reads is left out.
_HARMLESS = ("ReadVariable", "ResourceGather", "VariableShape", "Random", "TruncatedNormal")
_MOST_FOLDED = 1024


class Reader:
    def __init__(self, variables: Sequence[Value]) -> None:
        self._variables = {id(x.variable.handle): x for x in variables}
        # An id is only good while its tensor lives.
        self._graphs: list[Any] = []

    def read(self, function: Any) -> Block:
        graph = function.graph
        count = len(graph.inputs) - len(function.captured_inputs)
        block = Block([_value(x) for x in graph.inputs[:count]])
        arguments = [*block.parameters, *map(self._captured, function.captured_inputs)]
        block.results = self._inline(graph, arguments, block, ChainMap(), "")
        return block

    def _captured(self, tensor: Any) -> Value:
        if tensor.dtype in (tf.resource, tf.variant):
            return self._variables.get(id(tensor)) or Value("resource", None, "table")
        return constant(tensor.numpy())

    def _inline(
        self, graph: Any, arguments: Sequence[Value], block: Block, outer: Scope, prefix: str
    ) -> list[Value]:
        self._graphs.append(graph)
        scope = outer.new_child(dict(zip(map(id, graph.inputs), arguments, strict=True)))
        for op in _in_order(graph):
            if not (op.type == "NoOp" or (op.outputs and id(op.outputs[0]) in scope.maps[0])):
                inputs = [scope[id(x)] for x in op.inputs]
                outputs = self._op(op, inputs, block, scope, prefix)
                scope.update(zip(map(id, op.outputs), outputs, strict=True))
                if "_gradient_op_type" in op.node_def.attr:
                    self._override_gradient(op, block, scope, prefix + op.name)
        return [scope[id(y)] for y in graph.outputs]

    def _block(
        self, graph: Any, arguments: list[Value], parameters: list[Value], scope: Scope, prefix: str
    ) -> Block:
        block = Block(parameters)
        block.results = self._inline(graph, arguments, block, scope, prefix)
        return block

    def _op(
        self, op: Any, inputs: list[Value], block: Block, scope: Scope, prefix: str
    ) -> list[Value]:
        name, kind = prefix + op.name, op.type.removeprefix("Stateless")
        if op.type in _ALIASES:
            return inputs
        if op.type == "Const":
            return [constant(tf.make_ndarray(op.get_attr("value")), name)]
        if op.type in _CALLS or op.graph._is_function(op.type):
            callee = op.get_attr("f").name if op.type in _CALLS else op.type
            return self._inline(_graph_of(op, callee), inputs, block, scope, _scope_of(name))
        outputs = [_value(y, name) for y in op.outputs]
        if kind == "While":
            return self._loop(op, Node("While", name, inputs, outputs), block, scope)
        if kind in ("If", "Case"):
            names = ("then_branch", "else_branch")
            arms = op.get_attr("branches") if kind == "Case" else map(op.get_attr, names)
            node = Node(kind, name, inputs[:1], outputs)
            node.blocks = [
                self._block(_graph_of(op, arm.name), inputs[1:], [], scope, _scope_of(name))
                for arm in arms
            ]
            node.has_effect = _has_effect(node)
        else:
            node = Node(op.type, name, inputs, outputs, *_attributes(op))
            node.has_effect = op.op_def.is_stateful and not op.type.startswith(_HARMLESS)
            if not op.op_def.is_stateful and (arrays := _folded(node)) is not None:
                return [constant(array, name) for array in arrays]
        block.nodes.append(node)
        return outputs

    def _loop(self, op: Any, node: Node, block: Block, scope: Scope) -> list[Value]:
        """The node's inputs become the first values of what changes, then the captures."""
        cond, body = (_graph_of(op, op.get_attr(name).name) for name in ("cond", "body"))
        changing = {
            i: _value(x)
            for i, (x, y) in enumerate(zip(body.inputs, body.outputs, strict=True))
            if x.dtype != tf.resource and _behind_identities(y) is not x
        }
        inputs, parameters = node.inputs, list(changing.values())
        arguments = [changing.get(i, x) for i, x in enumerate(inputs)]
        results = [node.outputs[i] if i in changing else x for i, x in enumerate(inputs)]
        node.blocks = [
            self._block(graph, arguments, parameters, scope, _scope_of(node.name))
            for graph in (cond, body)
        ]
        node.blocks[1].results = [node.blocks[1].results[i] for i in changing]
        captures = [x for i, x in enumerate(inputs) if i not in changing and x.is_inexact]
        node.inputs = [inputs[i] for i in changing] + captures
        node.outputs, node.has_effect = [results[i] for i in changing], _has_effect(node)
        block.nodes.append(node)
        return results

    def _override_gradient(self, op: Any, block: Block, scope: Scope, name: str) -> None:
        """Adds a node that takes the op's results, then the inputs that get a gradient."""
        results, inputs = ([scope[id(x)] for x in side] for side in (op.outputs, op.inputs))
        node = Node("CustomGradient", name, results, [_value(y, name) for y in op.outputs])
        try:
            rule = ops.get_gradient_function(op)
            node.attrs["is_built_in"] = _is_built_in(rule)
            graph, places = _traced_gradient(op, rule)
            parameters = [_value(g, f"{name}/g") for g in graph.inputs[: len(results)]]
            captures = [scope.get(id(x)) or self._captured(x) for x in graph.external_captures]
            node.blocks = [self._block(graph, parameters + captures, parameters, scope, name + "/")]
            node.inputs = results + [inputs[i] for i in places]
        except Exception as error:  # It is the user's code, and may raise anything.
            node.attrs["failure"] = f"{type(error).__name__}: {str(error).strip()[:200]}"
        block.nodes.append(node)
        scope.update(zip(map(id, op.outputs), node.outputs, strict=True))


def _value(tensor: Any, name: str | None = None) -> Value:
    shape = None if tensor.shape.rank is None else tuple(tensor.shape.as_list())
    return Value(tensor.dtype.name, shape, name or tensor.op.name)


def _scope_of(name: str) -> str:
    return name[: name.rfind("/") + 1]


def _has_effect(node: Node) -> bool:
    return any(inner.has_effect for inner in every_node([node]))


def _behind_identities(tensor: Any) -> Any:
    while tensor.op.type == "Identity":
        tensor = tensor.op.inputs[0]
    return tensor


def _in_order(graph: Any) -> list[Any]:
    """As written, except that differentiating a loop gives it inputs that were made after it."""
    ordered, seen = [], set()
    stack = [(op, False) for op in reversed(graph.get_operations())]
    while stack:
        op, is_ready = stack.pop()
        if is_ready:
            ordered.append(op)
        elif op not in seen:
            seen.add(op)
            if op.type in ("Switch", "Merge", "Enter", "NextIteration"):
                raise NotImplementedError(
                    f"from_tensorflow: {op.name!r} is a {op.type}, which is TensorFlow 1's control "
                    "flow. Build the model after tf.compat.v1.enable_control_flow_v2()."
                )
            before = (*(x.op for x in op.inputs), *op.control_inputs)
            stack += [(op, True), *((other, False) for other in before)]
    return ordered


def _graph_of(op: Any, name: str) -> Any:
    outer = op.graph
    while outer._get_function(name) is None:
        outer = outer.outer_graph
    function = outer._get_function(name)
    if getattr(function, "graph", None) is not None:
        return function.graph
    with op.graph.as_default():
        return function_def_to_graph.function_def_to_graph(function.definition)


def _is_built_in(rule: Any) -> bool:
    """Whether the gradient is TensorFlow's own, or was loaded and so has no known author."""
    cells = inspect.getclosurevars(rule).nonlocals
    cells = (
        inspect.getclosurevars(cells["tape_grad_fn"]).nonlocals if "tape_grad_fn" in cells else {}
    )
    return getattr(cells.get("grad_fn", rule), "__module__", "").startswith("tensorflow.")


def _traced_gradient(op: Any, rule: Any) -> tuple[Any, list[int]]:
    """The graph of `rule`, and the places of the inputs for which it gives a gradient."""
    places: list[int] = []

    def gradients(*upstream: Any) -> list[Any]:
        grads = rule(op, *upstream)
        grads = grads if isinstance(grads, (list, tuple)) else [grads]
        places.extend(i for i, grad in enumerate(grads) if grad is not None)
        return [tf.convert_to_tensor(grads[i]) for i in places]

    specs = [tf.TensorSpec(y.shape, y.dtype) for y in op.outputs]
    with op.graph.as_default():
        return func_graph.func_graph_from_py_func("gradient", gradients, specs, {}), places


def _attributes(op: Any) -> tuple[dict[str, Any], frozenset[str]]:
    definition, given = op.op_def, op.node_def.attr
    implied = {name for x in definition.input_arg for name in (x.type_attr, x.type_list_attr)}
    implied |= {x.number_attr for x in (*definition.input_arg, *definition.output_arg)}
    return {attr.name: op.get_attr(attr.name) for attr in definition.attr}, frozenset(
        attr.name
        for attr in definition.attr
        if attr.name not in implied and given[attr.name] != attr.default_value
    )


def _folded(node: Node) -> Sequence[Array] | None:
    if node.op in ("Shape", "ShapeN", "Size", "VariableShape"):
        if not all(x.is_static for x in node.inputs):
            return None
        shapes: list[Any] = [x.shape for x in node.inputs]
        found = map(math.prod, shapes) if node.op == "Size" else shapes
        return [np.array(each, node.outputs[0].dtype) for each in found]
    arrays: list[Any] = [x.constant for x in node.inputs]
    sizes: list[Any] = [y.shape if y.is_static else () for y in node.outputs]
    if not arrays or any(x is None for x in arrays) or any(map(_is_large, sizes)):
        return None
    return evaluated(node, arrays)


def _is_large(shape: Sequence[int]) -> bool:
    return math.prod(shape) > _MOST_FOLDED


def evaluated(node: Node, arrays: Sequence[Array]) -> list[Array] | None:
    """What TensorFlow gives for these inputs, or None if it is an error or no plain tensors."""
    if not hasattr(tf.raw_ops, node.op) or any(y.dtype == "variant" for y in node.outputs):
        return None
    try:
        with tf.init_scope():
            return [np.asarray(y.numpy()) for y in run(node, [tf.constant(x) for x in arrays])]
    except tf.errors.OpError:  # Perhaps in a branch that is never taken.
        return None


def run(node: Node, tensors: Sequence[Any]) -> list[Any]:
    """Calls the node's op in TensorFlow."""
    definition, names = _signature(node.op)
    given: dict[str, Any] = {k: v for k, v in node.attrs.items() if k in names}
    remaining = iter(tensors)
    for name, argument in zip(names, definition.input_arg, strict=False):
        count = node.attrs.get(argument.number_attr, node.attrs.get(argument.type_list_attr))
        count = len(count) if isinstance(count, list) else count
        given[name] = next(remaining) if count is None else [next(remaining) for _ in range(count)]
    return [y for y in tf.nest.flatten(getattr(tf.raw_ops, node.op)(**given)) if y is not None]


@functools.cache
def _signature(op: str) -> tuple[Any, list[str]]:
    parameters = inspect.signature(getattr(tf.raw_ops, op)).parameters
    return op_def_registry.get(op), list(parameters)
