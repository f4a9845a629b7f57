"""`cond` and `while_loop`: Python control flow with the gradients of a TensorFlow graph."""

import functools
import operator
import warnings
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from .._core.registry import public
from .._core.torch_internals import TreeSpec, func_transform_is_active, never_compiled, pytree
from . import _arguments, _structure
from ._junction import Capture, join
from ._scope import inside_control_flow, scope
from ._trace import is_tracing, trace

# For each piece of untraceable code, the kinds of failure that have been reported.
_reported: weakref.WeakKeyDictionary[Any, set[type]] = weakref.WeakKeyDictionary()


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
    _check_callables("cond", branches)
    predicate = _as_predicate("cond", "pred", pred)
    if not is_tracing() and not predicate:
        branches.reverse()
    (taken_name, taken), (skipped_name, skipped) = branches

    with inside_control_flow():
        leaves, layout = pytree.tree_flatten(taken())
        values = [_as_value("cond", leaf) for leaf in leaves]
        if not _needs_connecting(values):
            return layout.unflatten(values)
        traced = _trace_skipped("cond", skipped_name, skipped, skipped)
    if traced is None:
        return layout.unflatten(_connect(values))
    other, sources = traced
    # A bare 0 here is an integer, as it would be if this branch were taken.
    other = pytree.tree_map(functools.partial(_as_value, "cond"), other)
    _match("cond", f"{skipped_name} returns", other, f"{taken_name} returns", values, layout)
    return layout.unflatten(_connect(values, zeroed=sources))


@public("while_loop")
@never_compiled
def while_loop(
    cond: Callable[..., Any],
    body: Callable[..., Any],
    loop_vars: Sequence[Any],
    maximum_iterations: int | Tensor | None = None,
    name: str | None = None,
    *,
    shape_invariants: Any = None,
    parallel_iterations: int = 10,
    back_prop: bool = True,
    swap_memory: bool = False,
) -> Any:
    """Repeats `loop_vars = body(*loop_vars)` while `cond(*loop_vars)`, as `tf.while_loop`.

    If the loop runs zero times, a float tensor that the body uses gets a zero gradient, not None;
    the body is then traced, as the skipped branch of `cond` is. The body owns its arguments, so
    `i += 1` changes none of the caller's tensors, and `gradients` called there does not look back
    into earlier turns.

    Args:
        cond: Takes the loop variables. Returns a bool, or a bool or integer tensor of one element.
        body: Takes the loop variables, and returns their next values in the same nesting.
        loop_vars: A list or tuple of tensors, numbers, arrays, or nested structures of them.
        maximum_iterations: The most turns to run.
        name: Ignored.
        shape_invariants: Ignored; shapes may change from turn to turn.
        parallel_iterations: Ignored.
        back_prop: False makes the results constants.
        swap_memory: Ignored.

    Returns:
        The last loop variables, nested as `loop_vars`, with numbers and arrays as tensors.
    """
    _check_callables("while_loop", [("cond", cond), ("body", body)])
    if not isinstance(loop_vars, (list, tuple)) or not loop_vars:
        error = ValueError if isinstance(loop_vars, (list, tuple)) else TypeError
        raise error(
            "while_loop: loop_vars must be a list or tuple of one or more loop variables, got "
            f"{_arguments.describe(loop_vars)}. Write a single one as [x]."
        )
    limit = _as_limit(maximum_iterations)
    leaves, layout = pytree.tree_flatten(loop_vars)
    values = [_copy(_as_value("while_loop", leaf)) for leaf in leaves]
    # In a graph the results depend on the initial values and on all that the body uses, even if
    # later turns overwrite it.
    linked = _floats(values)

    turns = 0
    while limit is None or turns < limit:
        predicate = _as_predicate("while_loop", "cond's result", cond(*layout.unflatten(values)))
        if is_tracing() or not predicate:
            break
        differentiations = scope.differentiations
        with inside_control_flow(_floats(values)):
            values = _next_values(body(*layout.unflatten(values)), values, layout)
        if scope.differentiations != differentiations:
            values = _levelled(values)
        if turns == 0:
            linked += _floats(values)
        turns += 1

    if not back_prop:
        return layout.unflatten([v.detach() if _arguments.is_tensor(v) else v for v in values])
    if not _needs_connecting(values):
        return layout.unflatten(values)
    sources: list[Capture] = []
    if turns == 0:
        # Under an outer trace the body's in-place ops take effect, so it gets its own copies.
        arguments = layout.unflatten(map(_copy, values) if is_tracing() else values)
        with inside_control_flow():
            traced = _trace_skipped("while_loop", "body", body, lambda: body(*arguments))
        if traced is not None:
            _match_loop_vars(traced[0], values, layout)
            sources = traced[1]
    return layout.unflatten(_connect(values, zeroed=sources, linked=linked))


def _next_values(result: Any, values: list[Any], layout: TreeSpec) -> list[Any]:
    # Copied, so that no variable is also another one, a captured tensor or a saved result.
    return [
        new if new is old else _copy(new)
        for new, old in zip(_match_loop_vars(result, values, layout), values, strict=True)
    ]


def _levelled(values: list[Any]) -> list[Any]:
    """The recorded `values` as outputs of one node.

    The engine skips only the history that is shallower than every source. Differentiating with
    respect to a variable with a shorter history than another's would scan all earlier turns.
    """
    recorded = [index for index, v in enumerate(values) if _is_float(v) and v.requires_grad]
    joined = dict(zip(recorded, join([values[index] for index in recorded]), strict=True))
    return [joined.get(index, value) for index, value in enumerate(values)]


def _match_loop_vars(result: Any, values: list[Any], layout: TreeSpec) -> list[Any]:
    if layout.num_children == 1 and _structure.flatten_like(layout, result) is None:
        result = [result]
    if layout.type not in (list, tuple) and type(result) in (list, tuple):
        # The body got a named tuple's fields one by one, and may return them so.
        template = layout.unflatten(values)
        if len(result) == len(template):
            result = type(template)(*result)
    return _match("while_loop", "body returns", result, "loop_vars has", values, layout)


def _match(
    op: str, gives: str, result: Any, expects: str, values: list[Any], layout: TreeSpec
) -> list[Any]:
    """The leaves of `result`, checked against `values` and in their order."""
    leaves = _structure.flatten_like(layout, result)
    if leaves is None:
        raise ValueError(
            f"{op}: {gives} the structure {_structure.sketch(result)}, but {expects} "
            f"{_structure.sketch(layout.unflatten(values))}. Make them the same."
        )
    matched = [_as_value(op, leaf, like) for leaf, like in zip(leaves, values, strict=True)]
    for index, (new, old) in enumerate(zip(matched, values, strict=True)):
        if _is_float(new) != _is_float(old):
            raise TypeError(
                f"{op}: as value {index}, {gives} {_arguments.describe(new)}, but {expects} "
                f"{_arguments.describe(old)}. Make both floating, or neither."
            )
    return matched


def _as_value(op: str, leaf: Any, like: Any = None) -> Any:
    """A number or an array as a tensor. None, handles and other objects pass through."""
    if not _arguments.is_constant(leaf):
        return leaf
    keeps_dtype = type(leaf) in (int, float) and _is_float(like)
    return _arguments.as_tensor(op, "each value", leaf, like.dtype if keeps_dtype else None)


def _copy(value: Any) -> Any:
    return value.clone() if _arguments.is_tensor(value) else value


def _is_float(value: Any) -> bool:
    return _arguments.is_tensor(value) and _arguments.is_differentiable(value)


def _floats(values: Sequence[Any]) -> list[Tensor]:
    return list(filter(_is_float, values))


def _needs_connecting(values: Sequence[Any]) -> bool:
    # torch.func gives zeros for whatever is unconnected anyway.
    return torch.is_grad_enabled() and not func_transform_is_active() and bool(_floats(values))


def _connect(
    values: list[Any], zeroed: Sequence[Capture] = (), linked: Sequence[Tensor] = ()
) -> list[Any]:
    joined = iter(join(_floats(values), zeroed, linked))
    return [next(joined) if _is_float(value) else value for value in values]


def _trace_skipped(
    op: str, name: str, function: Callable[..., Any], call: Callable[[], Any]
) -> tuple[Any, list[Capture]] | None:
    """The result of `call` and the tensors to connect to, or None if it cannot be traced."""
    try:
        if is_tracing():
            result = call()
            floats = _floats(pytree.tree_leaves(result))
            return result, [Capture(t) for t in floats if t.requires_grad]
        return trace(call)
    except Exception as error:
        _warn_once(op, name, function, error)
        return None


def _warn_once(op: str, name: str, function: Any, error: Exception) -> None:
    while isinstance(function, functools.partial):
        function = function.func
    # By code, since a lambda in a training step is a new object each time.
    code = getattr(function, "__code__", type(function))
    reported = _reported.setdefault(code, set())
    if type(error) in reported:
        return
    reported.add(type(error))
    reason = str(error).strip().partition("\n")[0]
    warnings.warn(
        f"{op}: {name} was skipped and could not be traced ({type(error).__name__}: {reason}). "
        "A tensor that only it uses gets None instead of a zero gradient. Make it run on "
        "tensors without data (cond instead of `if`), or pass unconnected_gradients='zero'.",
        stacklevel=_arguments.caller_level(),
    )


def _check_callables(op: str, functions: Sequence[tuple[str, object]]) -> None:
    for name, function in functions:
        if not callable(function):
            raise TypeError(
                f"{op}: {name} must be callable, got {_arguments.describe(function)}. "
                "Wrap the code in a lambda."
            )


def _as_predicate(op: str, name: str, value: Any) -> Tensor | bool:
    if isinstance(value, bool):
        return value
    predicate = _arguments.as_tensor(op, name, value)
    if _arguments.is_differentiable(predicate):
        raise TypeError(
            f"{op}: {name} must be a bool, got {_arguments.describe(value)}. "
            "Compare it with something."
        )
    if predicate.numel() != 1:
        raise ValueError(
            f"{op}: {name} must have one element, got {_arguments.describe(value)}. "
            "Reduce it with .any() or .all(), or select by element with torch.where."
        )
    return predicate


def _as_limit(maximum_iterations: Any) -> int | None:
    # A traced limit has no value, and no turn runs anyway.
    if maximum_iterations is None or is_tracing():
        return None
    try:
        return operator.index(maximum_iterations)
    except TypeError:
        raise TypeError(
            "while_loop: maximum_iterations must be None or one integer, got "
            f"{_arguments.describe(maximum_iterations)}"
        ) from None
