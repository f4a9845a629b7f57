"""DDP and FSDP share gradients among ranks inside `backward()`, which the policies never call."""

import functools
import gc
import warnings
import weakref
from collections.abc import Sequence
from typing import Any

import torch.distributed as dist
from torch import nn
from torch.nn.modules.module import register_module_module_registration_hook
from torch.nn.parallel import DistributedDataParallel

from .._core import torch_internals as internals
from ._arguments import caller_level


def check_parameters(op: str, sources: Sequence[Any]) -> None:
    if not (dist.is_available() and dist.is_initialized()):
        return
    parameters = [x for x in sources if isinstance(x, nn.Parameter)]
    if internals.are_fully_sharded(parameters):
        raise RuntimeError(
            f"{op}: some of the sources are parameters of an FSDP module, which computes with "
            "gathered copies of them and reduces gradients only in backward(). Call "
            "loss.backward() and read each parameter's .grad."
        )
    if not parameters or dist.get_world_size() == 1:
        return
    wrappers = [ddp for ddp in _wrappers() if getattr(ddp, "require_backward_grad_sync", False)]
    replicated = {id(parameter) for ddp in wrappers for parameter in ddp.parameters()}
    if not replicated.isdisjoint(map(id, parameters)):
        warnings.warn(
            f"{op}: some of the sources are parameters of a DistributedDataParallel module, and "
            "their gradients are this rank's alone, so training on them lets the ranks drift "
            "apart. Call loss.backward(), which averages them. If you want local gradients, ask "
            "under the module's no_sync().",
            stacklevel=caller_level(),
        )


@functools.cache
def _wrappers() -> weakref.WeakSet[DistributedDataParallel]:
    """A parameter does not know its wrapper. So find those that exist, and watch for more."""
    found: weakref.WeakSet[DistributedDataParallel] = weakref.WeakSet()

    def note(candidate: Any, *details: object) -> None:
        if issubclass(type(candidate), DistributedDataParallel):
            found.add(candidate)

    register_module_module_registration_hook(note)
    for candidate in gc.get_objects():
        note(candidate)
    return found
