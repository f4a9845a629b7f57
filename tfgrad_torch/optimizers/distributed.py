"""Sparse gradients under DDP and FSDP, which sum a table's rows before an optimizer sees them."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from .._core.dispatch.slices import Slices, ids_of, values_of
from .._core.distributed.managed import any_was_kept_dense, tables_kept_dense, wrappers_of
from .._core.surface.registry import public
from .._core.torch_internals import never_compiled
from .applying import SIZELESS_RULES, Moves, Update
from .gradients import Group, is_declared_dense, limits_of
from .options import Generation
from .rules import AdagradRule, Descent

_WAYS_OUT = (
    "Under DDP, hold the table in an nn.Embedding(sparse=True), and call "
    "ddp.register_comm_hook(None, tfgrad_torch.sparse_rows_hook). Or set `sparse = False` on the "
    "table's parameter, to take the update of a dense gradient. That is also TensorFlow's for a "
    "table that is used densely too."
)


def check_rows(
    owner: str,
    given: Sequence[tuple[Tensor, Tensor]],
    group: Group,
    update: Update,
    generation: Generation,
) -> None:
    """Raises if a table would get another update than in one process."""
    if generation.sums_repeats == "first" or group.get("gradient_accumulation_steps"):
        return
    rule = update.rule
    squares = not isinstance(rule, SIZELESS_RULES)
    squares_each = squares and generation.sums_repeats == "after squaring"
    minds_repeats = squares_each or bool(limits_of(group, generation))
    zeros_do_nothing = isinstance(rule, AdagradRule) or (
        isinstance(rule, Descent) and not group.get("momentum")
    )
    minds_other_rows = update.in_other_rows is not Moves.EVERYTHING and not zeros_do_nothing
    who = f"{generation.name}'s {owner}"
    if (minds_repeats or minds_other_rows) and any_was_kept_dense():
        _refuse_dense(owner, who, given)
    if minds_repeats and any([gradient.is_sparse for _, gradient in given]):  # noqa: C419
        _refuse_summed(owner, who, given)


@never_compiled
def _refuse_dense(owner: str, who: str, given: Sequence[tuple[Tensor, Tensor]]) -> None:
    tables = set(tables_kept_dense())
    for weight, gradient in given:
        if weight in tables and not (gradient.is_sparse or is_declared_dense(weight)):
            raise RuntimeError(
                f"{owner}: DDP or sharding made the gradient of a table of shape "
                f"{list(weight.shape)} dense, and {who} takes another step from a sparse one. "
                f"{_WAYS_OUT}"
            )


@never_compiled
def _refuse_summed(owner: str, who: str, given: Sequence[tuple[Tensor, Tensor]]) -> None:
    for weight, gradient in given:
        if gradient.is_sparse and gradient.is_coalesced() and wrappers_of([weight]):
            raise RuntimeError(
                f"{owner}: DDP summed the repeated ids of a table of shape {list(weight.shape)}, "
                f"and {who} clips or squares them one by one. {_WAYS_OUT}"
            )


# DDP refuses any annotation of `bucket` but a class that not every build of PyTorch has.
@public("sparse_rows_hook")
def sparse_rows_hook(process_group: Any, bucket):  # type: ignore[no-untyped-def]
    """Averages DDP's gradients, and keeps apart the repeated ids of a sparse one.

    Call `ddp.register_comm_hook(process_group, sparse_rows_hook)`, with None for the default group.
    """
    gradient, ranks = bucket.buffer(), dist.get_world_size(process_group)
    if not gradient.is_sparse:
        work = dist.all_reduce(gradient.div_(ranks), group=process_group, async_op=True)
        return work.get_future().then(lambda done: done.value()[0])
    ids, rows = ids_of(gradient), values_of(gradient) / ranks
    counts = _from_all_ranks(ids.new_tensor([len(ids)]), [1] * ranks, process_group).tolist()
    ids, rows = (_from_all_ranks(part, counts, process_group) for part in (ids, rows))
    result: torch.futures.Future[Tensor] = torch.futures.Future(
        devices=[gradient.device] if gradient.is_cuda else None
    )
    result.set_result(Slices.call(rows, ids, len(gradient)))
    return result


def _from_all_ranks(own: Tensor, counts: Sequence[int], process_group: Any) -> Tensor:
    """The rows of every rank in turn. A collective takes only equal shapes, so they are padded."""
    padded = own.new_zeros(max(*counts, 1), *own.shape[1:])
    padded[: len(own)] = own
    parts = [torch.empty_like(padded) for _ in counts]
    dist.all_gather(parts, padded, process_group)
    return torch.cat([part[:count] for part, count in zip(parts, counts, strict=True)])
