"""Random numbers.

The stateless ops give TensorFlow's own numbers for a seed of two integers: uniforms bit for bit,
and normals to rounding. The others draw from PyTorch's generator, so seed them with
`torch.manual_seed`. The result is on the device of a bound, `mean` or `stddev` that is a tensor,
and else on the seed's or the default one.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .._core.arguments.checks import check_broadcasts_to, check_rank, check_shape
from .._core.arguments.convert import (
    DTypeLike,
    IntegersLike,
    TensorLike,
    as_choice,
    as_dtype,
    as_integer,
    as_list,
    as_number,
    as_one_dtype,
    as_sizes,
    as_tensor,
)
from .._core.arguments.dtypes import FLOATS, INDICES, dtype_name
from .._core.arguments.memory import check_fits_memory
from .._core.arguments.unsigned import unsigned_divmod
from .._core.dispatch.shortcuts import is_compiled_for_cpu, is_quick
from .._core.distributed import shards
from .._core.surface.registry import op
from .._kernels import philox
from .._kernels.dropping import Kept

Draw = Callable[[Tensor, list[int], torch.dtype], Tensor]
_UNIFORM_DTYPES = (*FLOATS, *INDICES, torch.uint32, torch.uint64)


def _device_of(*values: Any) -> torch.device | None:
    """That of the first tensor that has a say. A 0-d CPU tensor goes with any device."""
    for value in values:
        if isinstance(value, Tensor) and not (value.is_cpu and value.dim() == 0):
            return value.device
    return None


def seeded_state(op: str, seed: TensorLike, alg: str | None, device: torch.device | None) -> Tensor:
    as_choice(op, "alg", alg, ("auto_select", "philox", None))
    seed = as_tensor(op, "seed", seed, (*INDICES, torch.uint32, torch.uint64))
    check_shape(op, "seed", seed, [2])
    return philox.state_of_seed(seed if device is None else seed.to(device))


def fresh_state(op: str, seed: int | None, device: torch.device | None) -> Tensor:
    if seed is not None:
        raise ValueError(
            f"{op}: seed is {seed!r}, which is not supported. Call torch.manual_seed, or use the "
            "stateless op for TensorFlow's own numbers."
        )
    return torch.randint(2**62, (3,), device=device)


def _drawn(op: str, draw: Draw, state: Tensor, shape: IntegersLike, dtype: torch.dtype) -> Tensor:
    sizes = as_sizes(op, "shape", shape)
    check_fits_memory(op, "shape", sizes, sizes, state, dtype)
    return draw(state, sizes, dtype)


def _parameters(op: str, like: Tensor, **given: Any) -> list[Tensor]:
    values = [like.new_empty(0), *given.values()]
    return as_one_dtype(op, ["dtype", *given], values, (like.dtype,))[1:]


def within(op: str, unit: Tensor, minval: TensorLike | None, maxval: TensorLike | None) -> Tensor:
    """`philox.uniform`'s numbers, moved to [minval, maxval)."""
    if unit.is_floating_point():
        if type(minval) is int and minval == 0 and maxval is None:
            return unit
        low, high = _parameters(op, unit, minval=minval, maxval=1 if maxval is None else maxval)
        return unit * (high - low) + low
    if minval is None and maxval is None:
        return unit
    if minval is None or maxval is None or unit.dtype not in INDICES:
        raise ValueError(
            f"{op}: minval is {minval} and maxval {maxval}, but {dtype_name(unit.dtype)} needs "
            "both "
            "to be None, or if it is signed, neither"
        )
    start, stop = as_integer(op, "minval", minval), as_integer(op, "maxval", maxval)
    if stop <= start:
        raise ValueError(f"{op}: minval is {start}, but must be less than maxval, {stop}")
    if unit.dtype == torch.int32:
        return ((unit.long() & 2**32 - 1) % (stop - start) + start).int()
    return unsigned_divmod(unit, unit.new_full((), stop) - start)[1] + start


def _uniform(
    op: str, state: Tensor, shape: IntegersLike, minval: Any, maxval: Any, dtype: DTypeLike
) -> Tensor:
    unit = _drawn(op, philox.uniform, state, shape, as_dtype(op, "dtype", dtype, _UNIFORM_DTYPES))
    return within(op, unit, minval, maxval)


def _normal(
    op: str,
    draw: Draw,
    state: Tensor,
    shape: IntegersLike,
    mean: Any,
    stddev: Any,
    dtype: DTypeLike,
) -> Tensor:
    unit = _drawn(op, draw, state, shape, as_dtype(op, "dtype", dtype, FLOATS))
    centre, spread = _parameters(op, unit, mean=mean, stddev=stddev)
    return unit * spread + centre


@op("random.stateless_uniform", thin=True)
def stateless_uniform(
    shape: IntegersLike,
    seed: TensorLike,
    minval: TensorLike | None = 0,
    maxval: TensorLike | None = None,
    dtype: DTypeLike = torch.float32,
    name: str | None = None,
    alg: str = "auto_select",
) -> Tensor:
    """Numbers in [minval, maxval), by default floats in [0, 1).

    Integers need both bounds, or both as None for the dtype's whole range.

    Gradient: that of minval + u·(maxval − minval).
    """
    op = "stateless_uniform"
    state = seeded_state(op, seed, alg, _device_of(minval, maxval))
    return _uniform(op, state, shape, minval, maxval, dtype)


@op("random.stateless_normal", thin=True)
def stateless_normal(
    shape: IntegersLike,
    seed: TensorLike,
    mean: TensorLike = 0.0,
    stddev: TensorLike = 1.0,
    dtype: DTypeLike = torch.float32,
    name: str | None = None,
    alg: str = "auto_select",
) -> Tensor:
    """Normal numbers.

    Gradient: that of mean + z·stddev.
    """
    op = "stateless_normal"
    state = seeded_state(op, seed, alg, _device_of(mean, stddev))
    return _normal(op, philox.normal, state, shape, mean, stddev, dtype)


@op("random.stateless_truncated_normal", thin=True)
def stateless_truncated_normal(
    shape: IntegersLike,
    seed: TensorLike,
    mean: TensorLike = 0.0,
    stddev: TensorLike = 1.0,
    dtype: DTypeLike = torch.float32,
    name: str | None = None,
    alg: str = "auto_select",
) -> Tensor:
    """Normal numbers, drawn again if they lie two `stddev` or more from the mean.

    Gradient: that of mean + z·stddev.
    """
    op = "stateless_truncated_normal"
    state = seeded_state(op, seed, alg, _device_of(mean, stddev))
    return _normal(op, philox.truncated_normal, state, shape, mean, stddev, dtype)


@op("random.uniform", thin=True, sharding=shards.gathered_and_drawing)
def uniform(
    shape: IntegersLike,
    minval: TensorLike = 0,
    maxval: TensorLike | None = None,
    dtype: DTypeLike = torch.float32,
    seed: None = None,
    name: str | None = None,
) -> Tensor:
    """`stateless_uniform` with a fresh seed.

    Gradient: as there.
    """
    state = fresh_state("uniform", seed, _device_of(minval, maxval))
    return _uniform("uniform", state, shape, minval, maxval, dtype)


@op("random.normal", thin=True, sharding=shards.gathered_and_drawing)
def normal(
    shape: IntegersLike,
    mean: TensorLike = 0.0,
    stddev: TensorLike = 1.0,
    dtype: DTypeLike = torch.float32,
    seed: None = None,
    name: str | None = None,
) -> Tensor:
    """`stateless_normal` with a fresh seed.

    Gradient: as there.
    """
    state = fresh_state("normal", seed, _device_of(mean, stddev))
    return _normal("normal", philox.normal, state, shape, mean, stddev, dtype)


@op("random.truncated_normal", thin=True, sharding=shards.gathered_and_drawing)
def truncated_normal(
    shape: IntegersLike,
    mean: TensorLike = 0.0,
    stddev: TensorLike = 1.0,
    dtype: DTypeLike = torch.float32,
    seed: None = None,
    name: str | None = None,
) -> Tensor:
    """`stateless_truncated_normal` with a fresh seed.

    Gradient: as there.
    """
    op = "truncated_normal"
    state = fresh_state(op, seed, _device_of(mean, stddev))
    return _normal(op, philox.truncated_normal, state, shape, mean, stddev, dtype)


def dropout_from_state(
    op: str, x: Tensor, rate: TensorLike, noise_shape: Any, state: Tensor, noise_dtype: torch.dtype
) -> Tensor:
    # TensorFlow rounds the factor to x's dtype too, which would spoil a more precise rate.
    factor_dtype = (
        x.dtype if noise_dtype == x.dtype else torch.promote_types(x.dtype, torch.float32)
    )
    if isinstance(rate, Tensor):
        check_rank(op, "rate", rate, 0)
        cut = rate.to(noise_dtype)
    else:
        share = as_number(op, "rate", rate)
        if not 0 <= share < 1:
            raise ValueError(f"{op}: rate is {rate}, but must be at least 0 and less than 1")
        if share == 0:
            return x.clone()
        is_double = torch.float64 in (x.dtype, noise_dtype)
        one = torch.ones((), dtype=torch.float64 if is_double else torch.float32, device="cpu")
        factor, cut = (one * (1 / (1 - share))).to(factor_dtype), (one * share).to(noise_dtype)
    sizes = list(x.shape) if noise_shape is None else as_list(noise_shape)
    sizes = [x.shape[i - len(sizes)] if size is None else size for i, size in enumerate(sizes)]
    noise = _drawn(op, philox.uniform, state, sizes, noise_dtype)
    check_broadcasts_to(op, "noise_shape", noise, "x", x)
    if isinstance(rate, Tensor):
        return torch.where(noise >= cut, x / (1 - rate.to(factor_dtype)), 0).to(x.dtype)
    is_plain = is_compiled_for_cpu(x) or (x.is_cpu and is_quick(x) and is_quick(noise))
    if is_plain and noise.dtype == x.dtype:
        return Kept.call(x, noise.sub_(cut).expand(x.shape), 1 / (1 - share))
    return torch.where(noise >= cut, x * factor, 0).to(x.dtype)


def seeded_dropout(
    op: str,
    x: Tensor,
    rate: TensorLike,
    seed: TensorLike,
    noise_shape: IntegersLike | None,
    noise_dtype: torch.dtype,
    alg: str | None = None,
) -> Tensor:
    return dropout_from_state(
        op, x, rate, noise_shape, seeded_state(op, seed, alg, x.device), noise_dtype
    )


@op("nn.experimental.stateless_dropout", thin=True)
def stateless_dropout(
    x: TensorLike,
    rate: TensorLike,
    seed: TensorLike,
    rng_alg: str | None = None,
    noise_shape: IntegersLike | None = None,
    name: str | None = None,
) -> Tensor:
    """x / (1 − rate), and 0 where `stateless_uniform` in x's dtype is below `rate`.

    Gradient: g / (1 − rate) where x is kept, and else 0.
    """
    op, x = "stateless_dropout", as_tensor("stateless_dropout", "x", x, FLOATS)
    return seeded_dropout(op, x, rate, seed, noise_shape, x.dtype, rng_alg)


@op("nn.dropout", thin=True, sharding=shards.gathered_and_drawing)
def dropout(
    x: TensorLike,
    rate: TensorLike,
    noise_shape: IntegersLike | None = None,
    seed: None = None,
    name: str | None = None,
) -> Tensor:
    """`stateless_dropout` with a fresh seed.

    Gradient: as there.
    """
    x = as_tensor("dropout", "x", x, FLOATS)
    return dropout_from_state(
        "dropout", x, rate, noise_shape, fresh_state("dropout", seed, x.device), x.dtype
    )
