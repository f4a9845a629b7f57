"""Recognises batch and layer normalisation, which Keras 3 spells in some 25 ops."""

from typing import Any

from .fusion import fused, rule
from .graph import Block, Node, Value, every_node, prune
from .patterns import matches, number


def _mean(of: str) -> str:
    return f"Mean({of}, axes, keep_dims=True)"


def _reshaped(of: str) -> str:
    squeezed = f"Squeeze({of}, squeeze_dims=_)"
    return f"({of} | {squeezed} | Reshape({squeezed}, _))"


_CENTRED = f"Sub(x, StopGradient({_mean('x')}))"
# Keras has had both. Each has the true derivatives.
_SPREAD = " | ".join(f"Sub({_mean(f'Square({x})')}, Square({_mean(x)}))" for x in (_CENTRED, "x"))
_MEAN, _VARIANCE = _reshaped(_mean("x")), _reshaped(f"Maximum({_SPREAD}, 0)")
_ROOT = "Rsqrt(AddV2(variance, epsilon))"
_FACTOR = f"(factor := Mul({_ROOT}, scale) | {_ROOT})"
_SHIFT = "Sub(offset, Mul(mean, factor)) | Mul(Neg(mean), factor)"
_SHIFT += " | AddV2(Mul(Neg(mean), factor), offset)"


def _vector(value: Value | None, x: Value, axis: int) -> Value | None:
    """`value` as a vector, if it broadcasts along that axis of x and no other."""
    shape: Any = x.shape
    if value is None or value.shape is None or shape[axis] is None:
        return None
    spread = (1,) * (len(shape) - len(value.shape)) + value.shape
    if spread != tuple(n if i == axis else 1 for i, n in enumerate(shape)):
        return None
    inner = next(matches("Reshape(inner, _)", value), {"inner": value})["inner"]
    return inner if inner.shape == (shape[axis],) else None


@rule(f"AddV2(Mul(x, {_FACTOR}), {_SHIFT})", f"AddV2(Mul(Sub(x, mean), {_FACTOR}), offset)")
def _normalization(
    node: Node, x: Value, mean: Value, variance: Value, epsilon: Value, **found: Value
) -> Node | None:
    if x.rank is None or x.rank < 2 or number(epsilon) is None or mean.shape != variance.shape:
        return None
    given: dict[str, Value] = {name: found[name] for name in ("scale", "offset") if name in found}
    moments = [
        both["axes"].constant
        for one in matches(_MEAN, mean, {"x": x})
        for both in matches(_VARIANCE, variance, one)
    ]
    is_own = bool(moments) and moments[0] is not None
    reduced = {axis % x.rank for axis in moments[0].reshape(-1)} if is_own else set()
    if not is_own:
        given |= {"mean": mean, "variance": variance}
    for axis in reversed(range(1, x.rank)):
        vectors: dict[str, Any] = {name: _vector(value, x, axis) for name, value in given.items()}
        if None in vectors.values():
            continue
        if reduced == {axis} == {x.rank - 1} and mean.rank == x.rank:
            op = "LayerNorm"
        elif reduced == set(range(x.rank)) - {axis} and (mean.rank == x.rank or axis == x.rank - 1):
            op = "BatchNorm"
        elif not is_own and all(_is_fixed(vectors[name]) for name in ("mean", "variance")):
            op = "FixedBatchNorm"
        else:
            continue
        inputs = [x, epsilon, *vectors.values()]
        return fused(op, node, inputs, names=list(vectors), axis=axis - x.rank, reduced=reduced)
    return None


def _is_fixed(value: Value) -> bool:
    return value.constant is not None or (value.variable is not None and not value.is_trainable)


_SHARES = ("kept", "added")
_UPDATE = (
    "AssignVariableOp(moving, AddV2(Mul(ReadVariableOp(moving, dtype=_), kept), Mul({}, added)), "
    "validate_shape=_)"
)


def join_moving_averages(outermost: Block) -> None:
    """Hands a batch norm the updates of its statistics, which then cost no pass of their own."""
    for block in (outermost, *(b for node in every_node(outermost.nodes) for b in node.blocks)):
        # By input, the updates since the last other use of any variable that is written to.
        waiting: dict[Value, dict[str, tuple[Node, dict[str, Any]]]] = {}
        for node in block.nodes:
            if node.op == "BatchNorm":
                _take_over(node, waiting.pop(node.inputs[0], {}))
            elif node.op == "ReadVariableOp" or node.has_effect or node.blocks:
                updates = [
                    (name, found)
                    for name, statistic in (("mean", _MEAN), ("variance", _VARIANCE))
                    for found in matches(_UPDATE.format(statistic), node)
                ]
                if updates:
                    waiting.setdefault(updates[0][1]["x"], {})[updates[0][0]] = node, updates[0][1]
                else:
                    waiting.clear()
    prune(outermost)


def _take_over(norm: Node, updates: dict[str, tuple[Node, dict[str, Any]]]) -> None:
    rank: Any = norm.inputs[0].rank
    founds = [updates[name][1] for name in ("mean", "variance") if name in updates]
    shares = {(number(found["kept"]), number(found["added"])) for found in founds}
    axes = [found["axes"].constant for found in founds]
    if len(founds) < 2 or len(shares) > 1 or None in shares.pop() or any(a is None for a in axes):
        return
    if all(set(a.reshape(-1) % rank) == norm.attrs["reduced"] for a in axes):
        norm.inputs += [founds[0]["moving"], founds[1]["moving"], *(founds[0][k] for k in _SHARES)]
        norm.attrs["names"] += ["mean", "variance", *_SHARES]
        norm.has_effect = True
        for assignment, _ in updates.values():
            assignment.has_effect = False
