"""Undoes assignments to the attributes of `nn.Module`s."""

import contextlib
import threading
from collections.abc import Iterator
from typing import Any

from torch import nn
from torch.nn.modules import module as module_hooks

from .._core.torch_internals import module_tables


@contextlib.contextmanager
def modules_restored() -> Iterator[None]:
    """On exit, puts back the attributes of each module that this thread calls or rebinds state of.

    Otherwise `self.mean = 0.9 * self.mean + ...` in skipped code would leave a fake tensor there.
    """
    thread = threading.get_ident()
    saved: dict[int, list[tuple[dict[str, Any], dict[str, Any]]]] = {}

    def remember(module: nn.Module, *details: object) -> None:
        if threading.get_ident() == thread and id(module) not in saved:
            saved[id(module)] = [(table, dict(table)) for table in module_tables(module)]

    def remember_if_rebound(module: nn.Module, name: str, value: object) -> None:
        # A first assignment may be part of building the module, which has to stay whole.
        if any(name in table for table in module_tables(module)):
            remember(module)

    try:
        with (
            module_hooks.register_module_forward_pre_hook(remember),
            module_hooks.register_module_buffer_registration_hook(remember_if_rebound),
            module_hooks.register_module_parameter_registration_hook(remember_if_rebound),
        ):
            yield
    finally:
        for tables in saved.values():
            for table, before in tables:
                # Never emptied, since another thread may be running the module.
                table.update(before)
                for name in table.keys() - before.keys():
                    del table[name]
