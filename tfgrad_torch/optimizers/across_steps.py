"""Keras's options that span several steps: accumulated gradients, and averaged weights."""

from collections.abc import Mapping
from typing import Any

from torch import Tensor

from .._core.torch_internals import never_compiled
from .gradients import Group
from .options import KERAS_2, Generation
from .slots import COPY, Firsts, slots_in
from .step import iterations_of

_AVERAGE: Firsts = {"average": COPY}
_TOTAL: Firsts = {"gradient_accumulator": 0}


def extra_slots(group: Group) -> Firsts:
    average = _AVERAGE if group.get("use_ema") else {}
    return average | (_TOTAL if group.get("gradient_accumulation_steps") else {})


@never_compiled
def is_due(group: Group) -> bool:
    """Whether a group that accumulates gradients is updated at this step."""
    return bool((group["step"] + 1) % group["gradient_accumulation_steps"] == 0)


@never_compiled
def accumulate(found: dict[int, Tensor], group: Group, state: Mapping[Tensor, Any]) -> None:
    """If the group is due, `found` becomes the mean over the steps."""
    turns, starts_anew = group["gradient_accumulation_steps"], is_due(group)
    for i, weight in enumerate(group["params"]):
        if i in found:
            (total,) = slots_in(state[weight], weight, _TOTAL)
            found[i] = total.add_(found[i]) / turns
        if starts_anew and "gradient_accumulator" in state.get(weight, ()):
            state[weight]["gradient_accumulator"].zero_()


@never_compiled
def update_averages(
    found: dict[int, Tensor], group: Group, state: Mapping[Tensor, Any], generation: Generation
) -> None:
    count, period = int(iterations_of(group)), group["ema_overwrite_frequency"]
    # Keras 2 averages only what it updates, and starts from the weights before the first step.
    is_keras_2 = generation is KERAS_2
    momentum = group["ema_momentum"] if count or is_keras_2 else 0
    for i, weight in enumerate(group["params"]):
        is_kept = weight.requires_grad or "average" in state.get(weight, ())
        if i in found or (is_kept and not is_keras_2):
            (average,) = slots_in(state[weight], weight, _AVERAGE)
            average.lerp_(weight, 1 - momentum)
            if period and (count + 1) % period == 0:
                weight.copy_(average)
