"""Runs an update rule over dense tensors: in one native call, or as PyTorch's ops."""

import typing
from collections.abc import Sequence
from itertools import chain
from typing import TypeAlias

import torch
from torch import Tensor

from .._core.arguments.checks import is_concrete
from .._core.arguments.dtypes import NARROW_FLOATS, widened
from .._core.dispatch.binding import define, without_autograd
from .rules import AdamaxRule, Number, Rule
from .unfused_rules import UnfusedRule

_RULES = {rule.__name__: rule for rule in typing.get_args(Rule)}
AnyRule: TypeAlias = Rule | UnfusedRule
# A weight, its gradient, and then its slots. A gradient may also be 0-d, for every element.
Target: TypeAlias = Sequence[Tensor]


def size_of(rule: AnyRule, g: Tensor) -> Tensor:
    return g.abs() if isinstance(rule, AdamaxRule) else g * g


def changed_in(target: Target) -> list[Tensor]:
    weight, _, *slots = target
    return [weight, *slots]


def writable(tensor: Tensor) -> Tensor:
    """torch.compile takes a 0-d float64 tensor for a number, and drops what is written to it."""
    return tensor[None] if tensor.dim() == 0 else tensor


def apply_portably(
    rule: AnyRule,
    decay: Number,
    target: Target,
    ids: Tensor | None = None,
    size: Tensor | None = None,
) -> None:
    changed = [writable(tensor) for tensor in changed_in(target)]
    w, *slots = results = [widened(t if ids is None else t.index_select(0, ids)) for t in changed]
    g = target[1].to(w.dtype)
    if isinstance(decay, Tensor) or decay:
        w -= w * decay
    rule.apply(w, g, size_of(rule, g) if size is None else size, *slots)
    for tensor, result in zip(changed, results, strict=True):
        if ids is not None:
            tensor.index_copy_(0, ids, result.to(tensor.dtype))
        elif tensor.dtype in NARROW_FLOATS:
            tensor.copy_(result)


def apply_fused(
    rule: AnyRule, decay: Number, targets: Sequence[Target], ids: Tensor | None = None
) -> None:
    """The targets are alike in dtype, device and kind of tensor."""
    first, name = targets[0][0], type(rule).__name__
    has_kernel = name in _RULES and first.dtype not in NARROW_FLOATS
    if torch.compiler.is_compiling() or not has_kernel or not is_concrete(first):
        for target in targets:
            apply_portably(rule, decay, target, ids)
        return
    tensors, slots = list(chain.from_iterable(targets)), len(targets[0]) - 2
    try:
        _update(tensors, slots, name, list(rule), float(decay), ids)
    except ValueError:
        # Some gradient is laid out otherwise than its weight. Nothing has been changed.
        if len(targets) == 1:
            return apply_portably(rule, decay, targets[0], ids)
        for target in targets:
            apply_fused(rule, decay, [target], ids)
    torch.autograd.graph.increment_version(tensors[:: 2 + slots])


def _portable_update(
    tensors: Sequence[Tensor],
    slots: int,
    rule: str,
    numbers: Sequence[float],
    decay: float,
    ids: Tensor | None,
) -> None:
    for at in range(0, len(tensors), 2 + slots):
        apply_portably(_RULES[rule](*numbers), decay, tensors[at : at + 2 + slots], ids)


_update = without_autograd(
    define(
        "update",
        "(Tensor(a!)[] tensors, int slots, str rule, float[] numbers, float decay, Tensor? ids)"
        " -> ()",
        _portable_update,
        lambda *args: None,
    )
)
