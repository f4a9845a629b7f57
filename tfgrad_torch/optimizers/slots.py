"""The tensors that are kept beside a weight, and what each starts as."""

from typing import Any, NamedTuple, TypeAlias

import torch
from torch import Tensor

from .._core.arguments.dtypes import FLOATS


class Zeros(NamedTuple):
    """A slot with a shape of its own. It is never sharded."""

    shape: tuple[int, ...]


class Copy:
    """A slot that starts as the weight does."""


COPY = Copy()
# A number fills a slot of the weight's shape.
First: TypeAlias = float | Zeros | Copy
Firsts: TypeAlias = dict[str, First]


def can_train(weight: Tensor) -> bool:
    is_lazy = torch.nn.parameter.is_lazy(weight)
    return weight.requires_grad and weight.dtype in FLOATS and not is_lazy


def shape_of(first: First, weight: Tensor) -> tuple[int, ...]:
    return first.shape if isinstance(first, Zeros) else tuple(weight.shape)


def slots_in(state: dict[str, Any], weight: Tensor, firsts: Firsts) -> list[Tensor]:
    """The named slots. Makes those that are missing, and moves them if the weight has moved."""
    slots, dtype, device = [], weight.dtype, weight.device
    for name, first in firsts.items():
        slot = state.get(name)
        if slot is None or slot.dtype is not dtype or slot.device != device:
            fresh = _made(first, weight)
            # A slot that never changed is made anew, so that a wider dtype holds it exactly.
            if not (slot is None or slot.is_meta or slot.equal(fresh.to(slot))):
                fresh.copy_(slot)
            slot = state[name] = fresh
        slots.append(slot)
    return slots


def _made(first: First, weight: Tensor) -> Tensor:
    if isinstance(first, Copy):
        return weight.detach().clone()
    if isinstance(first, Zeros):
        return torch.zeros(first.shape, dtype=weight.dtype, device=weight.device)
    return torch.full_like(weight, first, requires_grad=False)
