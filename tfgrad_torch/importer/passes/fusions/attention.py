"""Attention."""

from ...ir.graph import Node, Value, constant, integers
from .rules import fused, require, rule


def _transposed(near: Node, x: Value, order: list[int]) -> Node:
    shape = None if x.shape is None else tuple(x.shape[axis] for axis in order)
    return near.beside("Transpose", [x, constant(order)], [Value(x.dtype, shape, x.name)])


@rule("Transpose(BatchMatMulV2(Transpose(a, first), Transpose(b, second)), order)")
def turned_product(
    node: Node, a: Value, first: Value, b: Value, second: Value, order: Value
) -> list[Node]:
    """Keras 3 computes the scores transposed, and turning them back would cost a copy."""
    rank = a.rank or 0
    swap = [*range(rank - 2), rank - 1, rank - 2]
    require(
        rank == b.rank and rank > 1 and integers(order) == swap,
        "it does not swap the last two axes",
    )
    own_orders = integers(second), integers(first)
    require(None not in own_orders, "an order is computed")
    turns = [
        _transposed(node, x, [own[axis] % rank for axis in swap])
        for x, own in zip((b, a), own_orders, strict=True)
    ]
    factors = [turn.outputs[0] for turn in turns]
    return [*turns, fused("BatchMatMulV2", node, factors, adj_x=False, adj_y=False)]
