"""A TensorFlow graph as the importer holds it: calls inlined, and captures used directly."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = np.ndarray[Any, Any]
Shape: TypeAlias = tuple[int | None, ...] | None


@dataclass(eq=False, repr=False)
class Value:
    """A tensor. With no node, it is a constant, a variable or a block's parameter."""

    dtype: str
    shape: Shape
    name: str
    node: "Node | None" = None
    constant: Array | None = None
    # TensorFlow's own variable.
    variable: Any = None
    is_trainable: bool = False
    # The function that Keras's optimizers apply to the variable after a step.
    constraint: Any = None

    @property
    def rank(self) -> int | None:
        return None if self.shape is None else len(self.shape)

    @property
    def is_inexact(self) -> bool:
        return "float" in self.dtype or "complex" in self.dtype

    @property
    def is_static(self) -> bool:
        return self.shape is not None and None not in self.shape


@dataclass(eq=False, repr=False)
class Node:
    op: str
    name: str
    inputs: list[Value]
    outputs: list[Value]
    attrs: dict[str, Any] = field(default_factory=dict)
    # The attributes that neither follow from the inputs nor have their default value.
    unusual: frozenset[str] = frozenset()
    # A branch's arms, a loop's condition and body, or a custom gradient.
    blocks: list["Block"] = field(default_factory=list)
    has_effect: bool = False

    def __post_init__(self) -> None:
        for output in self.outputs:
            output.node = self


@dataclass(eq=False, repr=False)
class Block:
    parameters: list[Value]
    nodes: list[Node] = field(default_factory=list)
    results: list[Value] = field(default_factory=list)


def constant(array: Any, name: str = "constant") -> Value:
    array = np.asarray(array)
    dtype = "string" if array.dtype.kind in "OSU" else array.dtype.name
    return Value(dtype, array.shape, name, constant=array)


def every_node(nodes: Iterable[Node]) -> Iterator[Node]:
    for node in nodes:
        yield node
        for block in node.blocks:
            yield from every_node(block.nodes)


def uses(node: Node) -> Iterator[Value]:
    """What a node reads, once for each time, in its blocks too."""
    for inner in every_node([node]):
        yield from inner.inputs
        for block in inner.blocks:
            yield from block.results


def needed(nodes: Sequence[Node], results: Iterable[Value]) -> list[Node]:
    """The nodes that have an effect, or that the results depend on."""
    live, kept = set(results), []
    for node in reversed(nodes):
        if node.has_effect or not live.isdisjoint(node.outputs):
            live.update(uses(node))
            kept.append(node)
    return kept[::-1]


def prune(block: Block) -> None:
    for node in block.nodes:
        for inner in node.blocks:
            prune(inner)
    block.nodes = needed(block.nodes, block.results)
