"""Shortcuts that read or write the rows of a CPU table at coordinates, in one kernel each.

A coordinate out of range raises in the name of `op`. A kernel gives the ids of the rows as well.
"""

import math
from typing import Any

import torch
from torch import Tensor

from .._core.arguments.checks import is_concrete
from .._core.dispatch.binding import Context, Derivatives, Saved, define_helper, is_first_order
from .._core.dispatch.shortcuts import Shortcut, is_quick, shortcut
from .row_ids import as_policy, row_ids
from .segment import SegmentGather, sum_by_id
from .writes import OverwriteRows, as_table, last_writes, overwritten, summed_into


def suits_rows(op: str, table: Tensor, indices: Tensor, policy: str) -> bool:
    is_plain = is_quick(table) and table.is_cpu and is_concrete(indices)
    return is_plain and as_policy(op, policy) != "IGNORE"


def _ids(table: Tensor, indices: Tensor, op: str) -> Tensor:
    return row_ids(op, indices, table.shape[: indices.shape[-1]], True, "ERROR")


def _empty_ids(indices: Tensor) -> Tensor:
    return indices.new_empty(indices.shape[:-1], dtype=torch.int64)


def _empty_rows(table: Tensor, ids: Tensor, depth: int) -> Tensor:
    return table.new_empty((*ids.shape, *table.shape[depth:]))


def _rows_at(table: Tensor, ids: Tensor, depth: int) -> Tensor:
    gather = SegmentGather.run if is_first_order(table) else SegmentGather.call
    return gather(as_table(table, depth), ids)


def _portable_get(table: Tensor, indices: Tensor, op: str) -> tuple[Tensor, Tensor]:
    ids = _ids(table, indices, op)
    return _rows_at(table, ids, indices.shape[-1]), ids


def _fake_get(table: Tensor, indices: Tensor, op: str) -> tuple[Tensor, Tensor]:
    ids = _empty_ids(indices)
    return _empty_rows(table, ids, indices.shape[-1]), ids


_get_rows = define_helper(
    "get_rows",
    "(Tensor table, Tensor indices, str caller) -> (Tensor, Tensor)",
    _portable_get,
    _fake_get,
)


@shortcut
class GetRows(Shortcut):
    @staticmethod
    def forward(ctx: Context, table: Tensor, indices: Tensor, op: str) -> tuple[Tensor, Saved]:
        rows, ids = _get_rows(table, indices, op)
        ctx.facts = table.shape, indices.shape[-1]
        return rows, (ids,)

    @classmethod
    def pullback(cls, ctx: Context, saved: Saved, g: Tensor) -> Derivatives:
        shape, depth = ctx.facts
        sums = sum_by_id(g, saved[0], math.prod(shape[:depth]))
        return (sums if depth == 1 else sums.view(*shape),)


def _portable_put(
    table: Tensor, indices: Tensor, updates: Tensor, sign: int, op: str
) -> tuple[Tensor, Tensor]:
    ids, depth = _ids(table, indices, op), indices.shape[-1]
    if sign == 0:
        return overwritten(table, ids, updates, depth, feeds_overwritten=False), ids
    return summed_into(table, ids, updates, depth, sign).contiguous(), ids


def _fake_put(table: Tensor, indices: Tensor, *_: Any) -> tuple[Tensor, Tensor]:
    return table.new_empty(table.shape), _empty_ids(indices)


# Adds `sign` times each update to its row in a copy, or with a sign of 0 overwrites the row.
_put_rows = define_helper(
    "put_rows",
    "(Tensor table, Tensor indices, Tensor updates, int sign, str caller) -> (Tensor, Tensor)",
    _portable_put,
    _fake_put,
)


@shortcut
class AddRows(Shortcut):
    @staticmethod
    def forward(
        ctx: Context, table: Tensor, updates: Tensor, indices: Tensor, sign: int, op: str
    ) -> tuple[Tensor, Saved]:
        out, ids = _put_rows(table, indices, updates, sign, op)
        ctx.facts = indices.shape[-1], sign
        return out, (ids,)

    @classmethod
    def pullback(cls, ctx: Context, saved: Saved, g: Tensor) -> Derivatives:
        (depth, sign), needs = ctx.facts, ctx.needs_input_grad
        if not needs[1]:
            return (g,)
        rows = _rows_at(g, saved[0], depth)
        return g if needs[0] else None, rows if sign > 0 else -rows


def _portable_take(table: Tensor, ids: Tensor, depth: int) -> tuple[Tensor, Tensor]:
    rows = as_table(table, depth)
    last_ids = last_writes(ids.reshape(-1), rows.shape[0])
    rest = OverwriteRows.cleared(rows, last_ids).reshape(table.shape)
    return rest, SegmentGather.call(rows, last_ids.reshape(ids.shape))


# The transpose of overwriting: the table with zeros at the ids, and the row of each last id.
_take_rows = define_helper(
    "take_rows",
    "(Tensor table, Tensor ids, int depth) -> (Tensor, Tensor)",
    _portable_take,
    lambda table, ids, depth: (table.new_empty(table.shape), _empty_rows(table, ids, depth)),
)


@shortcut
class SetRows(Shortcut):
    @staticmethod
    def forward(
        ctx: Context, table: Tensor, updates: Tensor, indices: Tensor, feeds_all: bool, op: str
    ) -> tuple[Tensor, Saved]:
        out, ids = _put_rows(table, indices, updates, 0, op)
        ctx.facts = indices.shape[-1], feeds_all
        return out, (ids,)

    @classmethod
    def pullback(cls, ctx: Context, saved: Saved, g: Tensor) -> Derivatives:
        (ids,), (depth, feeds_all), needs = saved, ctx.facts, ctx.needs_input_grad
        rest, rows = (_take_rows if is_first_order(g) else _portable_take)(g, ids, depth)
        if feeds_all and needs[1]:
            rows = _rows_at(g, ids, depth)
        return rest if needs[0] else None, rows if needs[1] else None
