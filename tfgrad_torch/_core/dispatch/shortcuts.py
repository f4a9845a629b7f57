"""Fused eager passes for ops that are defined by a formula in other ops.

Tracers, transforms, subclasses and other dtypes all get the formula. So a shortcut needs no schema,
no batching rule and no forward mode, and `torch.compile` still fuses what it stands for.
"""

import itertools
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, TypeVar

import torch
from torch import Tensor
from torch.compiler import is_compiling
from torch.overrides import has_torch_function_unary

from .. import torch_internals as internals
from ..torch_internals import is_transformed
from .binding import PLAIN_TYPES, Context, Derivatives, Saved, has_native_kernel, is_first_order

_DTYPES = (torch.float32, torch.float64)


def is_eager(x: Tensor) -> bool:
    """Whether no compiler, subclass, mode or transform stands between `x` and its data."""
    return (
        not is_compiling()
        and type(x) in PLAIN_TYPES
        and not (has_torch_function_unary(x) or is_transformed(x))
    )


def is_quick(x: Tensor) -> bool:
    """Whether `x` holds float32 or float64 data that the native kernels can take at once."""
    return (
        is_eager(x)
        and x.dtype in _DTYPES
        and (x.is_cpu or x.is_cuda)
        and has_native_kernel("term", "CPU" if x.is_cpu else "CUDA")
        and x.numel() > 0
    )


def can_fuse(g: Tensor) -> bool:
    """Whether a backward pass `is_first_order`, and its gradient `is_quick`."""
    return not torch.is_grad_enabled() and is_quick(g)


def is_compiled_for_cpu(x: Tensor) -> bool:
    """Whether `torch.compile` is tracing plain float32 or float64 data, under no transform."""
    return (
        is_compiling()
        and not internals.is_exporting()
        and type(x) in PLAIN_TYPES
        and x.is_cpu
        and x.dtype in _DTYPES
        and not (internals.func_transform_is_active() or internals.forward_mode_is_active())
    )


class Shortcut:
    """A linear function of the first argument. A subclass states all three methods."""

    # Set by `shortcut`. `call` chooses, and `apply` is for a caller that has asked `is_quick`.
    call: ClassVar[Callable[..., Tensor]]
    apply: ClassVar[Callable[..., Tensor]]

    formula: ClassVar[Callable[..., Tensor]]
    # (ctx, *arguments) to the result and the tensors to save. The rest goes on ctx.
    forward: ClassVar[Callable[..., tuple[Tensor, Saved]]]

    @classmethod
    def pullback(cls, ctx: Context, saved: Saved, g: Tensor) -> Derivatives:
        """The gradients of the leading arguments, in ops that can be differentiated."""
        raise NotImplementedError


class Nonlinear(Shortcut):
    """A subclass states `formula`, `value` and `dx`. The first `tensors` arguments are tensors.

    Higher derivatives, and those for any tensor but the first, come from running the formula again.
    """

    tensors: ClassVar[int] = 1
    # If so, the gradient is connected to g alone.
    is_piecewise_linear: ClassVar[bool] = False
    # The arguments, to the result and then the tensors that `dx` wants kept.
    value: ClassVar[Callable[..., tuple[Tensor, ...]]]
    # (g, *tensors, *kept, *options) to the first argument's gradient.
    dx: ClassVar[Callable[..., Tensor]]

    @classmethod
    def forward(cls, ctx: Context, *args: Any) -> tuple[Tensor, Saved]:
        results, ctx.options = cls.value(*args), args[cls.tensors :]
        return results[0], args[: cls.tensors] + results[1:]

    @classmethod
    def pullback(cls, ctx: Context, saved: Saved, g: Tensor) -> Derivatives:
        needs = ctx.needs_input_grad
        is_fused = needs[0] and is_first_order(g)
        dx = cls.dx(g, *saved, *ctx.options) if is_fused else None
        if is_fused and True not in needs[1:]:
            return (dx,)
        tensors, needs = saved[: cls.tensors], needs[: cls.tensors]
        if needs[0] and not is_fused and is_quick(g):
            inputs = [t.detach() for t in tensors] if cls.is_piecewise_linear else tensors
            dx = _Gradient.apply(g, *inputs, (cls, saved[cls.tensors :], ctx.options))
        if dx is not None and True not in needs[1:]:
            return (dx,)
        wanted = needs if dx is None else (False, *needs[1:])
        grads = pulled_back(lambda *inputs: cls.formula(*inputs, *ctx.options), tensors, wanted, g)
        return grads if dx is None else (dx, *grads[1:])


def pulled_back(
    function: Callable[..., Tensor], tensors: Saved, needs: Sequence[bool], g: Tensor | None
) -> Derivatives:
    """The gradients of `function` for the `tensors` that need one, by running it again."""
    is_recorded = torch.is_grad_enabled()
    with torch.enable_grad():
        inputs = [_alias(t) if need else t for t, need in zip(tensors, needs, strict=True)]
        out = function(*inputs)
    if not out.requires_grad:
        return ()
    wanted = list(itertools.compress(inputs, needs))
    grads = iter(torch.autograd.grad(out, wanted, g, create_graph=is_recorded, allow_unused=True))
    return [next(grads) if need else None for need in needs]


def _alias(tensor: Tensor) -> Tensor:
    """To differentiate for, without running its hooks. A tape may have stopped watching it."""
    return tensor.view_as(tensor) if tensor.requires_grad else tensor.detach().requires_grad_()


_Class = TypeVar("_Class", bound=type[Shortcut])


def shortcut(cls: _Class) -> _Class:
    """Class decorator: supplies `call` and `apply`."""

    def forward(ctx: Context, *args: Any) -> Tensor:
        out, ctx.to_save = cls.forward(ctx, *args)
        ctx.materialize_grads = False
        # A view that a Function returns could not be changed in place.
        return out if internals.view_base(out) is None else out.detach()

    def backward(ctx: Context, g: Tensor | None) -> tuple[Tensor | None, ...]:
        if g is not None and g.is_sparse:
            g = g.to_dense()
        grads = () if g is None else cls.pullback(ctx, ctx.saved_tensors, g)
        return (*grads, *(None,) * (len(ctx.needs_input_grad) - len(grads)))

    apply = internals.bare_function(cls.__name__, forward, backward)

    def call(*args: Any) -> Tensor:
        return apply(*args) if is_quick(args[0]) else cls.formula(*args)

    cls.apply, cls.call = staticmethod(apply), staticmethod(call)
    return cls


@shortcut
class _Gradient(Shortcut):
    """A fused first gradient with a graph, which `gradients` builds but seldom differentiates."""

    @staticmethod
    def forward(ctx: Context, *args: Any) -> tuple[Tensor, Saved]:
        tensors, (ctx.op, kept, ctx.options) = args[:-1], args[-1]
        return ctx.op.dx(*tensors, *kept, *ctx.options), tensors

    @classmethod
    def pullback(cls, ctx: Context, saved: Saved, g: Tensor) -> Derivatives:
        def gradient(upstream: Tensor, x: Tensor, *others: Tensor) -> Tensor:
            x = _alias(x)
            out = ctx.op.formula(x, *others, *ctx.options)
            return torch.autograd.grad(out, x, upstream, create_graph=True)[0]

        return pulled_back(gradient, saved, ctx.needs_input_grad[:-1], g)
