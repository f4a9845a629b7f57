"""Turns a declared function into the one that users call."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

from .registry import Declaration
from .releases import Rules


def published(declaration: Declaration, rules: Rules, module: str, name: str) -> Callable[..., Any]:
    """The function with `rules` bound and hidden. Pickle finds it as `name` in `module`."""
    function = declaration.member
    bound = {"rules": rules} if declaration.takes_rules else {}

    def call(*args: Any, **kwargs: Any) -> Any:
        return function(*args, **kwargs, **bound)

    # torch.compile allows a few graphs for each code object, so each op needs its own.
    call.__code__ = call.__code__.replace(co_name=name)
    functools.update_wrapper(call, function)
    call.__module__, call.__name__, call.__qualname__ = module, name, name
    if bound:
        call.__signature__ = _without_rules(function)  # type: ignore[attr-defined]
    return call


@functools.cache
def _without_rules(function: Callable[..., Any]) -> inspect.Signature:
    signature = inspect.signature(function)
    return signature.replace(
        parameters=[p for p in signature.parameters.values() if p.name != "rules"]
    )
