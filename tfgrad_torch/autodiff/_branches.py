"""`cond`, `case` and `switch_case`."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from .._core.convert import as_integer
from .._core.registry import public
from .._core.torch_internals import never_compiled, pytree
from . import _arguments
from ._control_flow import (
    as_predicate,
    as_value,
    check_callables,
    connect,
    match,
    needs_connecting,
    trace_skipped,
)
from ._junction import Capture
from ._scope import inside_control_flow
from ._trace import is_tracing

Branch = Callable[[], Any]


@public("cond")
@never_compiled
def cond(
    pred: Any, true_fn: Callable[[], Any], false_fn: Callable[[], Any], name: str | None = None
) -> Any:
    """`true_fn()` if `pred`, else `false_fn()`, with the gradients of `tf.cond` in a graph.

    A float tensor that only the skipped branch uses gets a zero gradient, not None. To find such
    tensors the skipped branch is called on tensors without data: its Python runs, but it computes
    nothing and changes no tensor. If that fails, a warning gives the reason, once.

    Args:
        pred: A bool, or a bool or integer tensor with one element.
        true_fn: Takes no arguments. Returns tensors in any nesting, or nothing.
        false_fn: Likewise, in the same nesting.
        name: Ignored.

    Returns:
        What the chosen branch returns, with numbers and arrays as tensors.
    """
    branches = [("true_fn", true_fn), ("false_fn", false_fn)]
    check_callables("cond", branches)
    predicate = as_predicate("cond", "pred", pred)
    return _take("cond", branches, 0 if is_tracing() or predicate else 1)


@public("case")
@never_compiled
def case(
    pred_fn_pairs: Sequence[tuple[Any, Branch]],
    default: Branch | None = None,
    exclusive: bool = False,
    strict: bool = False,
    name: str | None = None,
) -> Any:
    """The function of the first true predicate, or else `default`, with the gradients of `cond`.

    With `exclusive`, two true predicates are an error. Unless `strict`, a list or tuple of one
    result stands for that result.
    """
    pairs = _pairs("case", "pred_fn_pairs", pred_fn_pairs)
    branches = _named("case", "pred_fn_pairs", [function for _, function in pairs], default)
    predicates = [as_predicate("case", "each predicate", predicate) for predicate, _ in pairs]
    true = [0] if is_tracing() else [i for i, predicate in enumerate(predicates) if predicate]
    if (exclusive and len(true) > 1) or (default is None and not true):
        raise ValueError(
            f"case: the true predicates of pred_fn_pairs are {true}, but "
            + ("exclusive allows only one" if true else "there is no default")
        )
    result = _take("case", branches, true[0] if true else len(pairs))
    return result if strict else _unpacked(result)


@public("switch_case")
@never_compiled
def switch_case(
    branch_index: Any,
    branch_fns: Sequence[Any] | Mapping[int, Branch],
    default: Branch | None = None,
    name: str | None = None,
) -> Any:
    """`branch_fns[branch_index]()`, with the gradients of `cond`.

    An index out of range takes `default`, or else the last branch. `branch_fns` may also pair each
    function with its index.
    """
    op, functions = "switch_case", branch_fns
    if not (isinstance(functions, (list, tuple)) and functions and all(map(callable, functions))):
        pairs = _pairs(op, "branch_fns", functions)
        keys = sorted(key for key, _ in pairs)
        if keys != list(range(len(pairs))):
            raise ValueError(f"{op}: branch_fns has the keys {keys}, but they must count from 0")
        functions = [dict(pairs)[key] for key in keys]
    branches = _named(op, "branch_fns", functions, default)
    index = 0 if is_tracing() else as_integer(op, "branch_index", branch_index)
    return _take(op, branches, index if 0 <= index < len(branches) else len(branches) - 1)


def _pairs(op: str, argument: str, value: Any) -> list[Any]:
    pairs = list(value.items()) if isinstance(value, Mapping) else _arguments.as_list(value)
    if not pairs or not all(isinstance(pair, (list, tuple)) and len(pair) == 2 for pair in pairs):
        raise TypeError(
            f"{op}: {argument} must hold one or more pairs, got {_arguments.describe(value)}"
        )
    return pairs


def _named(
    op: str, argument: str, functions: Sequence[Branch], default: Branch | None
) -> list[tuple[str, Branch]]:
    branches = [(f"{argument}[{i}]", function) for i, function in enumerate(functions)]
    branches += [] if default is None else [("default", default)]
    check_callables(op, branches)
    return branches


def _unpacked(result: Any) -> Any:
    return result[0] if isinstance(result, (list, tuple)) and len(result) == 1 else result


def _take(op: str, branches: list[tuple[str, Branch]], chosen: int) -> Any:
    taken_name, taken = branches[chosen]
    sources: list[Capture] = []
    with inside_control_flow():
        leaves, layout = pytree.tree_flatten(taken())
        values = [as_value(op, leaf) for leaf in leaves]
        if not needs_connecting(values):
            return layout.unflatten(values)
        for name, skipped in branches[:chosen] + branches[chosen + 1 :]:
            if traced := trace_skipped(op, name, skipped, skipped):
                # A bare 0 here is an integer, as it would be if this branch were taken.
                other = pytree.tree_map(functools.partial(as_value, op), traced[0])
                match(op, f"{name} returns", other, f"{taken_name} returns", values, layout)
                sources += traced[1]
    return layout.unflatten(connect(values, zeroed=sources))
