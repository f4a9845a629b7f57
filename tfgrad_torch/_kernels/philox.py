"""TensorFlow's random streams: Philox 4×32-10, and the distributions that it makes of the words.

A state is an int64 vector of the key and the two halves of the counter.
"""

import math
from typing import Any

import torch
from torch import Tensor

from .._core.arguments.dtypes import INDICES
from .._core.arguments.memory import check_fits_memory
from .._core.arguments.unsigned import as_sort_keys
from .._core.dispatch.binding import bind, define_helper
from .._core.dispatch.shortcuts import is_eager
from .._core.torch_internals import assume
from .batching import Batch, IndexOp, InDims, batch_first

_WORD = 2**32 - 1
# The key with which TensorFlow scrambles a seed into a state.
_SEED_KEY = 0x02461E293EC8F720
# How far TensorFlow's counter moves for each number, where it cannot know how many words it takes.
RESERVED = 256


def _per_block(dtype: torch.dtype) -> int:
    return 2 if dtype.itemsize == 8 else 4


@bind("philox")
class Philox(IndexOp[[Tensor, int, int, int, torch.dtype]]):
    """`runs` runs of `length` blocks, `stride` counters apart: int32 words, or floats below 1."""

    signature = "(Tensor state, SymInt runs, SymInt length, int stride, ScalarType dtype) -> Tensor"

    @classmethod
    def fake(cls, state: Tensor, runs: int, length: int, stride: int, dtype: torch.dtype) -> Tensor:
        return state.new_empty(runs * length * _per_block(dtype), dtype=dtype)

    @classmethod
    def portable(
        cls, state: Tensor, runs: int, length: int, stride: int, dtype: torch.dtype
    ) -> Tensor:
        check_fits_memory("philox", "the number of blocks", runs * length, [runs, length, 2], state)
        firsts, steps = (torch.arange(count, device=state.device) for count in (runs, length))
        key, low, high = state[0], *advanced(state, (firsts[:, None] * stride + steps).flatten())
        a, b, c, d = (half >> shift & _WORD for half in (low, high) for shift in (0, 32))
        for turn in range(10):
            k0, k1 = key + turn * 0x9E3779B9, (key >> 32) + turn * 0xBB67AE85
            p, q = a * 0xD2511F53, c * 0xCD9E8D57
            a, b, c, d = (word & _WORD for word in (q >> 32 ^ b ^ k0, q, p >> 32 ^ d ^ k1, p))
        words = torch.stack([a, b, c, d], -1).flatten()
        if dtype == torch.float64:
            return ((words[::2] & 0xFFFFF) << 32 | words[1::2]).double() * 2.0**-52
        if dtype == torch.int32:
            return words.int()
        eps = torch.finfo(dtype).eps
        return ((words & round(1 / eps) - 1).float() * eps).to(dtype)

    @classmethod
    def vmap(cls, info: Batch, in_dims: InDims, *inputs: Any) -> tuple[Tensor, int]:
        states, *rest = batch_first(info, in_dims, inputs)
        return torch.stack([cls.call(state, *rest) for state in states]), 0


def advanced(state: Tensor, steps: Tensor | int) -> tuple[Tensor, Tensor]:
    """The two halves of the counter, so many steps on."""
    low = state[1] + steps
    return low, state[2] + (
        as_sort_keys(low.view(torch.uint64)) < as_sort_keys(state[1].view(torch.uint64))
    )


def _scrambled(seed: Tensor) -> Tensor:
    start = torch.cat([seed.new_full((1,), _SEED_KEY, dtype=torch.int64), seed.long()])
    words = Philox.call(start, 1, 1, 0, torch.int32).long()
    key, high = (words[::2] & _WORD) + words[1::2] * 2**32
    return torch.stack([key, torch.zeros_like(key), high])


_seed_state = define_helper(
    "seed_state",
    "(Tensor seed) -> Tensor",
    _scrambled,
    lambda seed: seed.new_empty(3, dtype=torch.int64),
)


def state_of_seed(seed: Tensor) -> Tensor:
    is_native = is_eager(seed) and seed.is_cpu and seed.dtype in INDICES
    return _seed_state(seed) if is_native else _scrambled(seed)


def _draw(state: Tensor, count: int, dtype: torch.dtype) -> Tensor:
    per_block = _per_block(dtype)
    return Philox.call(state, 1, (count + per_block - 1) // per_block, 0, dtype)


def _first(numbers: Tensor, shape: list[int]) -> Tensor:
    count = math.prod(shape)
    if torch.compiler.is_compiling():
        assume(count <= numbers.shape[0])
    elif type(count) is int and count % 4 == 0:  # Whole blocks.
        return numbers.view(*shape)
    return numbers.narrow(0, 0, count).view(shape)


def uniform(state: Tensor, shape: list[int], dtype: torch.dtype) -> Tensor:
    """Floats in [0, 1), or integers over the dtype's whole range."""
    if dtype.is_floating_point:
        return _first(_draw(state, math.prod(shape), dtype), shape)
    words = _draw(state, math.prod(shape) * dtype.itemsize // 4, torch.int32)
    return _first(words.view(dtype), shape)


def _angle(turns: Tensor) -> Tensor:
    """2π times a uniform, rounded once as in TensorFlow. MPS has no float64 to do that in."""
    if turns.dtype == torch.float64:
        return turns * math.tau
    return ((turns * 2**23).long() * round(math.tau * 2**37)).float() * 2.0**-60


def box_muller(uniforms: Tensor) -> Tensor:
    first, second = uniforms.view(-1, 2).unbind(-1)
    radius, angle = (-2 * first.clamp(min=1e-7).log()).sqrt(), _angle(second)
    return torch.stack([angle.sin() * radius, angle.cos() * radius], -1).flatten()


def normal(state: Tensor, shape: list[int], dtype: torch.dtype) -> Tensor:
    wide = torch.promote_types(dtype, torch.float32)
    return _first(box_muller(_draw(state, math.prod(shape), wide)), shape).to(dtype)


def truncated_normal(state: Tensor, shape: list[int], dtype: torch.dtype) -> Tensor:
    """Each few numbers are the first normals within 2 of 0, in their own stretch of the stream."""
    wide = torch.promote_types(dtype, torch.float32)
    group = _per_block(wide)
    runs = (math.prod(shape) + group - 1) // group
    # Twenty draws are too few for one group in 10^19.
    draws = box_muller(Philox.call(state, runs, 20 // group, group * RESERVED // 4, wide)).view(
        -1, 20
    )
    chosen = (draws.abs() >= 2).byte().argsort(dim=-1, stable=True)[:, :group]
    return _first(draws.gather(-1, chosen).flatten(), shape).to(dtype)
