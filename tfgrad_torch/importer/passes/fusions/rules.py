"""A rule is a pattern, and a function that proves the match or says why it does not hold.

It only replaces its last node. If anything else reads the steps before, they stay. Each miss is
logged to "tfgrad_torch.importer" at the level DEBUG.
"""

import collections
import functools
import inspect
import logging
from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar

from ...ir.graph import Node, Value
from ...ir.program import Program
from ..patterns import NODES, Found, matches
from ..rewriting import Replacement, rewrite_all

# Takes the node, what the pattern named, and the `program` if it asks for that. Gives the value
# that stands for the node's result, or the node or nodes that take its place.
Rule: TypeAlias = Callable[..., Value | Node | list[Node]]
_Function = TypeVar("_Function", bound=Rule)
_RULES: dict[str, list[tuple[str, Rule]]] = collections.defaultdict(list)
_LOG = logging.getLogger("tfgrad_torch.importer")


class Miss(Exception):
    """The spelling is there, but the rule cannot be proved."""


def require(holds: Any, otherwise: str) -> None:
    if not holds:
        raise Miss(otherwise)


def rule(*patterns: str) -> Callable[[_Function], _Function]:
    def declare(function: _Function) -> _Function:
        for pattern in patterns:
            _RULES[pattern.partition("(")[0]].append((pattern, function))
        return function

    return declare


def fused(op: str, node: Node, inputs: list[Value], **attrs: Any) -> Node:
    return node.beside(op, inputs, node.outputs[:1], **attrs)


def require_sound(program: Program, node: Node, found: Found) -> None:
    for step in found.get(NODES, ()):
        require(step.op not in program.registered, f"{step.op} has a registered lowering")
        require(step.call is node.call, "its steps belong to several layers")


def fuse(program: Program) -> None:
    rewrite_all(program, functools.partial(_fused, program))


def _fused(program: Program, node: Node) -> Replacement:
    for pattern, function in _RULES.get(node.op, ()):
        for found in matches(pattern, node):
            arguments = {name: x for name, x in found.items() if name != NODES}
            if "program" in inspect.getargs(function.__code__).args:
                arguments["program"] = program
            try:
                require_sound(program, node, found)
                new = function(node, **arguments)
            except Miss as miss:
                _LOG.debug("%r is no %s: %s", node.name, function.__name__, miss)
            else:
                return _in_place_of(node, new)
    return None


def _in_place_of(node: Node, new: Value | Node | list[Node]) -> Replacement:
    """Only a custom gradient has further outputs, and they hand on its arguments."""
    others = dict(zip(node.outputs[1:], node.inputs[1:], strict=False))
    if isinstance(new, Value):
        return {node.outputs[0]: new, **others}
    nodes = new if isinstance(new, list) else [new]
    return [*nodes, *(node.beside("Identity", [x], [y]) for y, x in others.items())]
