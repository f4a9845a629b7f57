"""A recurrent layer as a function of its weights, which are in PyTorch's layout."""

from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any, NamedTuple, TypeAlias

import torch
from torch import Tensor

from .._core import torch_internals as internals
from .._core.arguments.checks import check_shape
from .._core.arguments.convert import as_choice
from .._core.dispatch.autocast import is_autocast
from .._core.dispatch.binding import PLAIN_TYPES
from .._core.dispatch.eager_ops import call_eager_op, define_eager_op
from . import _cells, _sequences
from ._cells import ACTIVATIONS, Activation, Cell, State, Step
from ._linear import linear

ActivationLike: TypeAlias = str | Activation | None

# For each of PyTorch's gates, its place in Keras.
GATE_ORDERS = {"LSTM": (0, 1, 2, 3), "GRU": (1, 0, 2), "RNN": (0,)}


class Options(NamedTuple):
    kind: str
    activation: ActivationLike
    recurrent_activation: ActivationLike
    reset_after: bool
    go_backwards: bool
    zero_output_for_mask: bool


class Weights(NamedTuple):
    input: Tensor
    hidden: Tensor
    input_bias: Tensor | None
    hidden_bias: Tensor | None


class Scales(NamedTuple):
    """What each gate sees the input and the hidden state multiplied by: [gates, batch, size]."""

    input: Tensor | None
    hidden: Tensor | None


def as_activation(op: str, argument: str, value: ActivationLike) -> Activation:
    if callable(value):
        return value
    return ACTIVATIONS[as_choice(op, argument, value, tuple(ACTIVATIONS))]


def in_pytorchs_order(kind: str, by_gate: Tensor) -> Tensor:
    """Reorders the first axis, which holds Keras's gates."""
    order = GATE_ORDERS[kind]
    if order[0] == 0:
        return by_gate
    gates = by_gate.chunk(len(order))
    return torch.cat([gates[place] for place in order])


def recur(
    options: Options,
    weights: Weights,
    x: Tensor,
    state: Sequence[Tensor] | None,
    mask: Tensor | None,
    scales: Scales,
) -> tuple[Tensor, State]:
    """The outputs for x, [batch, steps, features], and the last state's parts, [batch, size]."""
    if not internals.is_jit_tracing():
        _check(options.kind, weights, x, state, mask, scales)
    if state is None:
        shape, count = (x.shape[0], weights.hidden.shape[1]), 2 if options.kind == "LSTM" else 1
        state = [x.new_zeros(shape) for _ in range(count)]
    mask = None if mask is None else mask.bool()
    if options.go_backwards:
        x, mask = x.flip(1), None if mask is None else mask.flip(1)
    history, last = _runner(options, x)(options, weights, x, tuple(state), mask, scales)
    if mask is None:
        return history, last
    # Before the first step that counts, Keras gives zeros and not the initial state.
    shown = mask if options.zero_output_for_mask else mask.cumsum(1) > 0
    return torch.where(shown[..., None], history, 0), last


def _check(
    kind: str,
    weights: Weights,
    x: Tensor,
    state: Sequence[Tensor] | None,
    mask: Tensor | None,
    scales: Scales,
) -> None:
    features, units = weights.input.shape[1], weights.hidden.shape[1]
    if x.dim() != 3 or x.shape[2] != features or x.shape[1] == 0:
        raise ValueError(
            f"{kind}: input has shape {list(x.shape)}, but must be [batch, steps, {features}] "
            "with at least one step"
        )
    if state is not None:
        count = 2 if kind == "LSTM" else 1
        if len(state) != count:
            raise ValueError(f"{kind}: the state holds {len(state)} tensors, but needs {count}")
        for part in state:
            check_shape(kind, "the state", part, [x.shape[0], units])
    if mask is not None:
        check_shape(kind, "mask", mask, x.shape[:2])
    by_gate = [len(GATE_ORDERS[kind]), x.shape[0]]
    if scales.input is not None:
        check_shape(kind, "input_scales", scales.input, [*by_gate, features])
    if scales.hidden is not None:
        check_shape(kind, "state_scales", scales.hidden, [*by_gate, units])


def _kernel(options: Options, is_masked: bool) -> Any:
    """PyTorch's function for the whole sequence, if it has one for these options."""
    if options.kind == "RNN":
        # A kernel runs on through masked steps, where an unbounded state could overflow.
        if options.activation == "relu" and not is_masked:
            return torch.rnn_relu
        return torch.rnn_tanh if options.activation == "tanh" else None
    if options.activation != "tanh" or options.recurrent_activation != "sigmoid":
        return None
    return torch.lstm if options.kind == "LSTM" else torch.gru if options.reset_after else None


def _step(options: Options) -> Step:
    if options.kind == "GRU":
        return _cells.gru_step if options.reset_after else _cells.reset_first_gru_step
    return _cells.lstm_step if options.kind == "LSTM" else _cells.simple_step


def _run(
    options: Options, weights: Weights, x: Tensor, state: State, mask: Tensor | None, scales: Scales
) -> tuple[Tensor, State]:
    kind, kernel = options.kind, _kernel(options, mask is not None)
    is_plain = scales.input is None and scales.hidden is None
    if kernel is not None and is_plain and _sequences.kernels_serve(x):
        listed, first, second = [weights.input, weights.hidden], *weights[2:]
        if first is not None:
            listed += [first, torch.zeros_like(first) if second is None else second]
        return _sequences.by_kernel(kernel, listed, x, state, mask)
    if scales.input is None:
        gates = linear(x, weights.input, weights.input_bias)
    else:
        by_gate = in_pytorchs_order(kind, scales.input)[:, :, None]
        gates = _cells.scaled_linear(x, by_gate, weights.input, weights.input_bias)
    cell = Cell(
        weights.hidden,
        weights.hidden_bias,
        None if scales.hidden is None else in_pytorchs_order(kind, scales.hidden),
        as_activation(kind, "activation", options.activation),
        as_activation(kind, "recurrent_activation", options.recurrent_activation),
    )
    return _sequences.by_steps(_step(options), cell, gates, state, mask)


_run_outside_graph = internals.never_compiled(_run)


def _runner(options: Options, x: Tensor) -> Any:
    """`torch.compile` cannot train through the kernels, and takes minutes over many steps."""
    if not torch.compiler.is_dynamo_compiling() or internals.is_exporting():
        return _run
    is_named = not (callable(options.activation) or callable(options.recurrent_activation))
    is_transformed = internals.func_transform_is_active() or internals.forward_mode_is_active()
    if is_named and not is_transformed and type(x) in PLAIN_TYPES:
        return _run_as_op
    return _run if internals.forbids_graph_breaks() else _run_outside_graph


def _run_as_op(
    options: Options, weights: Weights, x: Tensor, state: State, mask: Tensor | None, scales: Scales
) -> tuple[Tensor, State]:
    """Under autocast it gives the weights' dtype."""
    autocast = str(torch.get_autocast_dtype(x.device.type)) if is_autocast(x) else "off"
    activations = options.activation or "linear", options.recurrent_activation or "linear"
    words = [options.kind, *activations, str(bool(options.reset_after)), autocast]
    tensors = [x, mask, *weights, *scales, *state]
    history, *last = call_eager_op("recurrence", " ".join(words), tensors)  # type: ignore[arg-type]
    return history, tuple(last)


def _op_results(words: str, tensors: Sequence[Any]) -> list[Tensor]:
    kind, activation, recurrent_activation, reset_after, autocast = words.split()
    options = Options(kind, activation, recurrent_activation, reset_after == "True", False, False)
    x, mask = tensors[:2]
    weights, scales, state = Weights(*tensors[2:6]), Scales(*tensors[6:8]), tuple(tensors[8:])
    dtype = getattr(torch, autocast.removeprefix("torch."), None)
    with torch.autocast(x.device.type, dtype, cache_enabled=False) if dtype else nullcontext():
        history, last = _run(options, weights, x, state, mask, scales)
    return [part.to(weights.hidden.dtype) for part in (history, *last)]


def _empty_op_results(words: str, tensors: Sequence[Any]) -> list[Tensor]:
    x, hidden, state = tensors[0], Weights(*tensors[2:6]).hidden, tensors[8:]
    shapes = [(*x.shape[:2], hidden.shape[1]), *[part.shape for part in state]]
    return [hidden.new_empty(shape) for shape in shapes]


define_eager_op("recurrence", _op_results, _empty_op_results)
