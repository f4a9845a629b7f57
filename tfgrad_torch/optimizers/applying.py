"""Applies an update to weights that may be sharded, stacked, or have sparse gradients."""

import enum
import typing
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from .._core.arguments.dtypes import widened
from .._core.arguments.plain import PLAIN_TYPES
from .._core.dispatch.slices import ids_of, values_of
from .._core.distributed.dtensors import is_dtensor, placed_like, whole
from .._core.torch_internals import never_compiled
from .._kernels.segment import UnsortedSegmentSum
from .kernels import AnyRule, Target, apply_fused, apply_portably, changed_in, size_of
from .rules import Descent, Number
from .unfused_rules import WHOLE_RULES, LionRule, MuonRule

# These never look at the gradient's size.
SIZELESS_RULES = (Descent, LionRule, MuonRule)
# A table with more rows than this for each id of its gradient is quicker without a dense gradient.
_ROWS_PER_ID = 8


class Moves(enum.Enum):
    """What an update changes in the rows that a sparse gradient does not name."""

    EVERYTHING = enum.auto()
    SLOTS = enum.auto()
    NOTHING = enum.auto()


class Update(NamedTuple):
    """What an optimizer does at one step."""

    rule: AnyRule
    in_other_rows: Moves = Moves.EVERYTHING


def apply(update: Update, decay: Number, targets: Sequence[Target], *, by_row: bool) -> None:
    """The targets are alike in dtype, device, kind of tensor, and whether the gradient is sparse.

    `decay` is the share that each weight loses first. `by_row` squares repeats one by one.
    """
    weight, gradient = targets[0][:2]
    is_sharded = type(weight) not in PLAIN_TYPES and is_dtensor(weight)
    if is_sharded and isinstance(update.rule, WHOLE_RULES):
        _apply_gathered(update.rule, decay, targets)
    elif is_sharded and not torch.compiler.is_compiling():
        # The rule works element by element, and each slot is sharded as its weight is.
        apply(update, decay, list(map(_local, targets)), by_row=by_row)
        torch.autograd.graph.increment_version([target[0] for target in targets])
    elif gradient.is_sparse:
        for target in targets:
            _apply_sparse(update, decay, target, by_row)
    else:
        apply_fused(update.rule, decay, targets)


def _local(target: Target) -> Target:
    weight, gradient, *slots = target
    # PyTorch's own ops may have replicated a gradient that has one row.
    tensors: typing.Any = weight, placed_like(gradient, weight), *slots
    return [tensor.to_local() for tensor in tensors]


@never_compiled
def _apply_gathered(rule: AnyRule, decay: Number, targets: Sequence[Target]) -> None:
    for target in targets:
        wholes = [whole(tensor) for tensor in target]
        apply_portably(rule, decay, wholes)
        for shard, result in zip(changed_in(target), changed_in(wholes), strict=True):
            if is_dtensor(shard):
                shard.copy_(placed_like(result, shard))


@never_compiled
def apply_stacked(
    rule: AnyRule, decay: Number, targets: Sequence[Target], are_shared: Sequence[bool]
) -> None:
    """The targets are the rows of one weight. Each has the same copy of a slot that is shared."""
    weights, gradients, *slots = zip(*targets, strict=True)
    changed = list(zip([weights, *slots], [False, *are_shared], strict=True))
    w, *stacked = [rows[0] if is_shared else _stacked(rows) for rows, is_shared in changed]
    apply_portably(rule, decay, [w, _stacked(gradients), *stacked])
    for (rows, is_shared), result in zip(changed, [w, *stacked], strict=True):
        for i, row in enumerate(rows):
            row.copy_(placed_like(result if is_shared else result[i], row))


def _stacked(rows: Sequence[Tensor]) -> Tensor:
    return torch.stack([whole(row) for row in rows])


def summed_rows(gradient: Tensor, *values: Tensor) -> tuple[Tensor, ...]:
    """The distinct ids of slices, and each of `values` summed by id."""
    ids, places = ids_of(gradient).unique(return_inverse=True)
    return ids, *(UnsortedSegmentSum.call(rows, places, len(ids)) for rows in values)


@never_compiled
def _apply_sparse(update: Update, decay: Number, target: Target, by_row: bool) -> None:
    (rule, in_other_rows), (weight, gradient, *slots) = update, target
    rows = widened(values_of(gradient))
    # What is summed by id: the gradient, and its size if that is not the sum's.
    parts = (
        [rows, size_of(rule, rows)] if by_row and not isinstance(rule, SIZELESS_RULES) else [rows]
    )

    # Where most rows are named, picking them out costs more than it saves.
    is_mostly_named = len(parts) == 1 and len(weight) <= _ROWS_PER_ID * len(rows)
    if in_other_rows is Moves.EVERYTHING and (is_mostly_named or isinstance(rule, WHOLE_RULES)):
        g, *size = (UnsortedSegmentSum.call(part, ids_of(gradient), len(weight)) for part in parts)
        return _apply_summed(rule, decay, [weight, g, *slots], None, *size)

    ids, g, *size = summed_rows(gradient, *parts)
    if decay:
        weight.add_(weight, alpha=-float(decay))
    if in_other_rows is not Moves.NOTHING:
        moved = weight if in_other_rows is Moves.EVERYTHING else weight.clone()
        _move_other_rows(rule, moved, slots, ids)
    return _apply_summed(rule, 0, [weight, g, *slots], ids, *size)


def _move_other_rows(rule: AnyRule, weight: Tensor, slots: Sequence[Tensor], ids: Tensor) -> None:
    """Every row takes a step with a gradient of 0, and then those at `ids` are put back."""
    tables = [weight, *slots]
    named = [table.index_select(0, ids) for table in tables]
    apply_fused(rule, 0, [[weight, weight.new_zeros(()), *slots]])
    for table, rows in zip(tables, named, strict=True):
        table.index_copy_(0, ids, rows)


def _apply_summed(
    rule: AnyRule, decay: Number, target: Target, ids: Tensor | None, size: Tensor | None = None
) -> None:
    if size is None:
        apply_fused(rule, decay, [target], ids)
    else:
        apply_portably(rule, decay, target, ids, size)
