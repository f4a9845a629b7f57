"""Branches, loops and custom gradients.

What a branch or loop may use gets zeros from its results, since in TensorFlow it is one op.
"""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from ..graph import Block, Node, Value, every_node, uses
from ..patterns import matches
from ..text import layer_of, names_read
from .arrays import is_lookup
from .table import Op, lowers

if TYPE_CHECKING:
    from ..writer import Writer

_WITHOUT_GRADIENT = {"StopGradient", "ZerosLike", "OnesLike", "Floor", "Ceil", "Round", "Rint"}


def _tuple(codes: Iterable[str]) -> str:
    return f"({''.join(f'{code}, ' for code in codes)})"


def _is_traceable(node: Node) -> bool:
    """Whether PyTorch's control-flow operators can hold it: with no list and no state."""
    inner = list(every_node([node]))
    has_lists = any(x.dtype == "variant" for n in inner for x in (*n.inputs, *n.outputs))
    has_state = any(n.has_effect or "seed2" in n.attrs for n in inner)
    return bool(node.outputs) and not (has_lists or has_state)


def _differentiable_captures(arms: Sequence[Block]) -> dict[Value, bool]:
    """What the arms' results depend on, and whether only through lookups."""
    found: dict[Value, bool] = {}
    for arm in arms:
        reached = dict.fromkeys(arm.results, False)
        for node in reversed(arm.nodes):
            outputs = [y for y in node.outputs if reached.pop(y, None) is not None]
            if node.op not in _WITHOUT_GRADIENT and any(map(_carries_gradient, outputs)):
                inside = {y for n in every_node([node]) for y in n.outputs}
                inside |= {x for n in every_node([node]) for b in n.blocks for x in b.parameters}
                is_sparse = is_lookup(node.op, node.inputs, node.attrs)
                reached |= {
                    x: is_sparse and reached.get(x, True) for x in uses(node) if x not in inside
                }
        found |= {x: is_sparse and found.get(x, True) for x, is_sparse in reached.items()}
    return found


def _carries_gradient(value: Value) -> bool:
    return value.is_inexact or value.dtype == "variant"


def _tie(w: "Writer", node: Node, captures: dict[Value, bool]) -> None:
    codes = [
        f"no_rows({w.tensor(x)})" if is_sparse else w.tensor(x)
        for x, is_sparse in captures.items()
        if x.is_inexact and x.constant is None and (x.variable is None or x.is_trainable)
    ]
    results = [y for y in node.outputs if w.readers[y] and _carries_gradient(y)]
    if codes and results:
        anchor = w.names.fresh("anchor")
        w.say(f"{anchor} = zero({', '.join(codes)})")
        for y in results:
            if y.dtype == "variant":
                w.anchors[y] = anchor
            else:
                w.say(f"{w.codes[y]} = tied({w.codes[y]}, {anchor})")


def _function(w: "Writer", name: str, block: Block, is_single: bool = False) -> str:
    name = w.names.fresh(name)
    with w.indented(f"def {name}({', '.join(w.codes[x] for x in block.parameters)}):", block):
        w.write(block.nodes)
        results = list(map(w.tensor, block.results))
        w.say(f"return {results[0] if is_single else _tuple(results)}")
    return name


@lowers("If", "Case")
def _branch(op: Op) -> None:
    w, node, choice = op.writer, op.node, op[0]
    targets, is_if = _tuple(map(w.fresh, node.outputs)), node.op == "If"
    if is_if and choice.value.rank == 0 and not w.plain(choice.value) and _is_traceable(node):
        arms = [_function(w, *arm) for arm in zip(("then", "otherwise"), node.blocks, strict=True)]
        w.say(f"{targets} = branch({choice}, {', '.join(arms)})")
    else:
        tests = [f"{choice:s} == {i}" for i in range(len(node.blocks) - 1)]
        if is_if:
            tests = [f"{choice:s}" if choice.value.rank == 0 else f"is_true({choice})"]
        headers = [f"{'el' * (i > 0)}if {test}:" for i, test in enumerate(tests)]
        for header, arm in zip(
            [*headers, "else:" if tests else "if True:"], node.blocks, strict=True
        ):
            with w.indented(header, arm):
                w.write(arm.nodes)
                if node.outputs:
                    w.say(f"{targets} = {_tuple(map(w.tensor, arm.results))}")
    _tie(w, node, _differentiable_captures(node.blocks))


def _is_counter(w: "Writer", first: Value, now: Value, then: Value) -> bool:
    steps = [found["step"] for found in matches("AddV2(now, step)", then, {"now": now})]
    is_small = any(step.constant is not None and step.rank == 0 for step in steps)
    return is_small and first.rank == 0 and w.integers(first) is not None


def _is_about_sizes(w: "Writer", cond: Block, counters: set[Value]) -> bool:
    made = {y for node in cond.nodes for y in node.outputs}
    read = [x for node in cond.nodes if node.op != "Shape" for x in node.inputs] + cond.results
    return all(x in made or x in counters or w.integers(x) is not None for x in read)


@lowers("While")
def _loop(op: Op) -> None:
    w, node = op.writer, op.node
    cond, body = node.blocks
    variables = list(zip(node.inputs, body.parameters, body.results, strict=False))
    counters = {now for first, now, then in variables if _is_counter(w, first, now, then)}
    is_python = _is_about_sizes(w, cond, counters) or not _is_traceable(node)
    counters = counters if is_python else set()
    for _, now, then in variables:
        now.name = "step" if now in counters else then.name
    names = list(map(w.fresh, body.parameters))
    for now, name, last in zip(body.parameters, names, node.outputs, strict=True):
        w.codes[last] = name
        if now in counters:
            w.count_on_host(now, name)
            w.count_on_host(last, name)

    def passed(values: Sequence[Value]) -> str:
        return _tuple(
            str(w.plain(x))
            if now in counters
            else w.own_list(x)
            if x.dtype == "variant"
            else w.tensor(x)
            for x, now in zip(values, body.parameters, strict=False)
        )

    if is_python:
        w.say(f"{_tuple(names)} = {passed(node.inputs)}")
        with w.indented("while True:", body):
            w.write(cond.nodes)
            w.stop_unless(w.plain(cond.results[0]) or w.tensor(cond.results[0]))
            w.write(body.nodes)
            w.say(f"{_tuple(names)} = {passed(body.results)}")
    else:
        functions = _function(w, "goes_on", cond, is_single=True), _function(w, "turn", body)
        w.say(f"{_tuple(names)} = loop({', '.join(functions)}, {passed(node.inputs)})")
    _tie(w, node, dict.fromkeys(node.inputs, False))


@lowers("CustomGradient")
def _custom_gradient(op: Op) -> None:
    w, node = op.writer, op.node
    if not node.blocks:
        raise NotImplementedError(
            f"its gradient function cannot be traced ({node.attrs['failure']}). Port the model "
            "itself, and not a SavedModel of it"
        )
    (rule,), count = node.blocks, len(node.outputs)
    places = [
        i for i in range(count) if w.readers[node.outputs[i]] or w.readers[rule.parameters[i]]
    ]
    name = w.names.fresh(f"{layer_of(node.name)}_gradient")
    upstream = [w.fresh(rule.parameters[i]) for i in places]
    count_before = len(w.names.given)
    with w.indented("", rule):
        w.write(rule.nodes)
        w.say(f"return {_tuple(map(w.tensor, rule.results))}")
    # Bound now, since a loop will have moved on by the backward pass.
    bound = dict.fromkeys(
        n
        for n in names_read(w.statements[-1:])
        if w.names.given.get(n, count_before) < count_before
    )
    parameters = [*upstream, *(f"{n}={n}" for n in bound if n not in upstream)]
    w.statements[-1] = w.statements[-1]._replace(text=f"def {name}({', '.join(parameters)}):")
    results = _tuple(format(op[i]) for i in places)
    targets = _tuple(w.fresh(node.outputs[i]) for i in places)
    w.say(f"{targets} = with_gradient({name}, {results}, {op.listed(count)})")
