"""Philox by its state, which a port's stateful random ops and generators draw from."""

import torch
from torch import Tensor

from .._core.arguments.checks import check_shape
from .._core.arguments.convert import (
    DTypeLike,
    IntegersLike,
    TensorLike,
    as_choice,
    as_dtype,
    as_sizes,
    as_tensor,
)
from .._core.arguments.dtypes import FLOATS, INDICES
from .._core.surface.registry import public
from .._kernels import philox
from .random import within

_WORDS = (*INDICES, torch.uint32, torch.uint64)


@public("random.state_of_seed")
def state_of_seed(seed: TensorLike) -> Tensor:
    """What the stateless ops make of a seed: the key and the counter's halves, in int64."""
    seed = as_tensor("state_of_seed", "seed", seed, _WORDS)
    check_shape("state_of_seed", "seed", seed, [2])
    return philox.state_of_seed(seed)


@public("random.from_state")
def from_state(
    state: TensorLike,
    distribution: str,
    shape: IntegersLike,
    dtype: DTypeLike = torch.float32,
    minval: TensorLike | None = None,
    maxval: TensorLike | None = None,
) -> Tensor:
    """TensorFlow's "uniform", "normal" or "truncated_normal" numbers for a Philox state.

    Only uniform integers take the bounds.
    """
    op = "from_state"
    state = as_tensor(op, "state", state, (torch.int64,))
    check_shape(op, "state", state, [3])
    as_choice(op, "distribution", distribution, ("uniform", "normal", "truncated_normal"))
    dtype = as_dtype(op, "dtype", dtype, FLOATS + _WORDS * (distribution == "uniform"))
    unit = getattr(philox, distribution)(state, as_sizes(op, "shape", shape), dtype)
    if not dtype.is_floating_point:
        return within(op, unit, minval, maxval)
    for name, bound in (("minval", minval), ("maxval", maxval)):
        as_choice(op, name, bound, (None,))
    return unit
