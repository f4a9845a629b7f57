"""Keeps DDP from sending a flat port's frozen weights, which are buffers, again at each step.

The ranks must agree on what DDP broadcasts, and a model may call its port on only some of them.
So this is decided by a hook on the DDP module, which every rank calls.
"""

import weakref
from typing import Any

from torch import nn
from torch.nn.parallel import DistributedDataParallel

from .._core.torch_internals import (
    allows_uneven_inputs,
    is_traced_whole,
    leave_out_of_broadcasts,
    never_compiled,
)
from ..ports.holders import Holder
from .port import Port

_SETTLED: weakref.WeakSet[nn.Module] = weakref.WeakSet()


def note_submodule(parent: nn.Module, name: str, child: nn.Module | None) -> None:
    """PyTorch calls this whenever a module gets another, as DDP does when it is made."""
    if not isinstance(parent, DistributedDataParallel) or is_traced_whole(parent):
        return
    if child is not None and _variables_in(child):
        parent.register_forward_hook(_after_forward)


def _variables_in(root: nn.Module) -> list[str]:
    """The names of ports' buffers. Those of a layer that a user has added are not among them."""
    return [
        name
        for prefix, module in root.named_modules()
        if isinstance(module, (Port, Holder))
        for name, _ in module.named_buffers(prefix, recurse=False)
    ]


@never_compiled
def _after_forward(ddp: DistributedDataParallel, *_: Any) -> None:
    # Under `join()` a rank with no batch never comes here, and yet takes part in each broadcast.
    if ddp not in _SETTLED and not allows_uneven_inputs(ddp):
        _SETTLED.add(ddp)
        for name in _variables_in(ddp.module):
            leave_out_of_broadcasts(ddp, name)
