"""Turns a declared function into the one that users call."""

import functools
import inspect
import operator
import re
from collections.abc import Callable
from threading import get_ident
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import BackwardCFunction
from torch.compiler import is_compiling

from ..arguments.convert import brief
from ..dispatch.autocast import is_any_autocast_enabled, without_autocast
from ..dispatch.binding import Context, quickest_apply
from ..dispatch.onnx import OnnxSpellings, is_exporting_to_onnx
from ..distributed.sharding import holds_dtensor, listed, may_hold_dtensor, on_shards
from ..torch_internals import (
    PROCESS_GROUPS,
    forward_mode_is_active,
    func_transform_is_active,
    is_jit_tracing,
)
from .interception import INTERCEPTORS
from .registry import Declaration
from .releases import Rules


def published(declaration: Declaration, rules: Rules, module: str, name: str) -> Callable[..., Any]:
    """The function with `rules` bound and hidden. Pickle finds it as `name` in `module`."""
    function = declaration.member
    is_op, is_thin = declaration.is_op, declaration.is_thin
    keeps_dtypes = is_op and not declaration.autocasts
    bound = {"rules": rules} if declaration.takes_rules else {}
    order = function.__code__.co_varnames[: function.__code__.co_argcount] if is_op else ()

    def on_plain(*args: Any, **kwargs: Any) -> Any:
        return function(*args, **kwargs, **bound)

    def call(*args: Any, **kwargs: Any) -> Any:
        if keeps_dtypes and is_any_autocast_enabled():
            with without_autocast():
                return call(*args, **kwargs)
        if PROCESS_GROUPS and is_op and may_hold_dtensor(args, kwargs):
            args, kwargs = (*map(listed, args),), {k: listed(v) for k, v in kwargs.items()}
            if holds_dtensor((*args, *kwargs.values())):
                try:
                    return on_shards(name, on_plain, declaration.sharding, order, args, kwargs)
                except (RuntimeError, IndexError, ValueError) as error:
                    raise (
                        _explained(error, name, function, args, kwargs) if is_thin else error
                    ) from None
        if is_compiling() or not is_op:
            if is_op and is_exporting_to_onnx():
                with OnnxSpellings():
                    return function(*args, **kwargs, **bound)
            return function(*args, **kwargs, **bound)
        if INTERCEPTORS and get_ident() in INTERCEPTORS:
            return INTERCEPTORS[get_ident()](on_plain, args, kwargs)
        if not is_thin:
            return _taking_sparse_gradients(function(*args, **kwargs, **bound))
        try:
            return function(*args, **kwargs, **bound)
        except (RuntimeError, IndexError, ValueError) as error:
            raise _explained(error, name, function, args, kwargs) from None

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


def _explained(
    error: Exception, op: str, function: Callable[..., Any], args: Any, kwargs: Any
) -> Exception:
    """PyTorch's complaint about a thin op's arguments, with the op and those arguments named."""
    message = str(error)
    is_about_input = type(error) in (RuntimeError, IndexError, ValueError, torch.linalg.LinAlgError)  # type: ignore[attr-defined]
    if (
        not is_about_input
        or message.startswith(f"{op}: ")
        or re.search("CUDA|cuDNN|allocate|no data|INTERNAL|Batching rule", message)
    ):
        return error
    given = inspect.signature(function).bind(*args, **kwargs).arguments
    shown = ", ".join(f"{name} {_sketch(value)}" for name, value in given.items() if name != "name")
    kind = IndexError if isinstance(error, IndexError) else ValueError
    return kind(f"{op}: with {shown}: {message}")


def _sketch(value: Any) -> str:
    if isinstance(value, (Tensor, np.ndarray)) and value.ndim > 0:
        return f"of shape {list(value.shape)}"
    if isinstance(value, (list, tuple)) and any(isinstance(item, Tensor) for item in value):
        return f"of shapes {brief([list(getattr(item, 'shape', ())) for item in value])}"
    return f"= {brief(value)}"


class _Densifies(torch.autograd.Function):
    """The identity. Most of PyTorch's rules refuse a sparse gradient; TensorFlow's take it."""

    @staticmethod
    def forward(x: Tensor) -> Tensor:
        return x.detach()  # Not a view, which could not be changed in place.

    @staticmethod
    def setup_context(ctx: Context, inputs: Any, output: Tensor) -> None:
        ctx.set_materialize_grads(False)

    @staticmethod
    def backward(ctx: Context, g: Tensor | None) -> Tensor | None:
        return g.to_dense() if g is not None and g.is_sparse else g


_densified = quickest_apply(_Densifies, Tensor.detach, lambda *_: ())


def _taking_sparse_gradients(result: Any) -> Any:
    if type(result) is not Tensor:
        if not isinstance(result, (list, tuple)):
            return result
        items = [*map(_taking_sparse_gradients, result)]
        return result if all(map(operator.is_, items, result)) else type(result)(items)
    node = result.grad_fn
    if node is None or isinstance(node, BackwardCFunction) or result.is_sparse:
        return result
    is_plain = not (func_transform_is_active() or forward_mode_is_active() or is_jit_tracing())
    return _densified(result) if is_plain else result
