"""Picks elements along the last axis, by one vector of indices or one for each row.

An index out of range picks zero.
"""

import math

import torch
from torch import Tensor

from .._core.arguments.checks import is_concrete
from .._core.dispatch.binding import Context, Derivatives, Saved, define_helper, is_first_order
from .._core.dispatch.shortcuts import Shortcut, is_quick, shortcut
from .row_ids import block_starts, row_ids
from .segment import SegmentGather, UnsortedSegmentSum


def _flat_ids(places: Tensor, shape: tuple[int, ...]) -> Tensor:
    ids = row_ids("pick", places.long(), [shape[-1]], False, "IGNORE")
    return ids + block_starts([*shape[:-1], 1], shape[-1], ids.device)


def _empty_picks(x: Tensor, indices: Tensor, op: str = "") -> tuple[Tensor, Tensor]:
    narrow = torch.int16 if x.shape[-1] <= 2**15 else torch.int64
    picks = x.new_empty((*x.shape[:-1], indices.shape[-1]))
    return picks, indices.new_empty(indices.shape, dtype=narrow)


def _portable_pick(x: Tensor, indices: Tensor, op: str = "") -> tuple[Tensor, Tensor]:
    picks, places = _empty_picks(x, indices)
    ids = row_ids(op or "pick", indices, [x.shape[-1]], False, "ERROR" if op else "IGNORE")
    places.copy_(ids.clamp_(min=-1))
    return picks.copy_(Pick.formula(x, indices)), places


def _summed(picks: Tensor, places: Tensor, length: int) -> Tensor:
    shape = (*picks.shape[:-1], length)
    return UnsortedSegmentSum.call(picks, _flat_ids(places, shape), math.prod(shape)).view(shape)


# The second result is a copy of the indices to keep, as narrow as it can be, with -1 for a miss.
_pick = define_helper(
    "pick",
    '(Tensor x, Tensor indices, str caller="") -> (Tensor, Tensor)',
    _portable_pick,
    _empty_picks,
)
_put_back = define_helper(
    "put_back",
    "(Tensor picks, Tensor places, SymInt length) -> Tensor",
    _summed,
    lambda picks, _, length: picks.new_empty((*picks.shape[:-1], length)),
)


def suits_pick(x: Tensor, indices: Tensor) -> bool:
    """On a GPU every thread of a row reads all its indices, so there they must be few."""
    return is_quick(x) and is_concrete(indices) and (x.is_cpu or indices.shape[-1] <= 32)


@shortcut
class Pick(Shortcut):
    """If `op` is given, a miss raises in its name, which only the CPU can do."""

    @staticmethod
    def formula(x: Tensor, indices: Tensor, op: str = "") -> Tensor:
        return SegmentGather.call(x.reshape(-1), _flat_ids(indices, x.shape))

    @staticmethod
    def forward(ctx: Context, x: Tensor, indices: Tensor, op: str = "") -> tuple[Tensor, Saved]:
        picks, places = _pick(x, indices, op)
        ctx.length = x.shape[-1]
        return picks, (places,)

    @classmethod
    def pullback(cls, ctx: Context, saved: Saved, g: Tensor) -> Derivatives:
        put_back = _put_back if is_first_order(g) else _PutBack.call
        return (put_back(g, saved[0], ctx.length),)


@shortcut
class _PutBack(Shortcut):
    formula = staticmethod(_summed)

    @staticmethod
    def forward(ctx: Context, picks: Tensor, places: Tensor, length: int) -> tuple[Tensor, Saved]:
        return _put_back(picks, places, length), (places,)

    @classmethod
    def pullback(cls, ctx: Context, saved: Saved, g: Tensor) -> Derivatives:
        return (Pick.call(g, saved[0].long()),)
