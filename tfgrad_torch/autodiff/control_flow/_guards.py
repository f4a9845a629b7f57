"""Ops that refuse the derivatives that PyTorch's control-flow operators would get wrong.

They are ops, since nothing else is left of us in an exported program.
"""

from typing import Any

import torch
from torch import Tensor

from ..._core import torch_internals as internals
from ..._core.dispatch.binding import Context, Derivatives, Op, Saved, bind


@bind("without_gradient")
class WithoutGradient(Op[[Tensor, str], Tensor]):
    """Copies x. Differentiating it raises with `reason`."""

    signature = "(Tensor x, str reason) -> Tensor"
    fuses = True

    @classmethod
    def portable(cls, x: Tensor, reason: str) -> Tensor:
        return x.clone()

    @classmethod
    def save(cls, ctx: Context, out: Tensor, x: Tensor, reason: str) -> Saved:
        ctx.reason = reason
        return ()

    @classmethod
    def pullback(cls, ctx: Context, saved: Saved, g: Tensor) -> Derivatives:
        raise NotImplementedError(ctx.reason)


@bind("first_order_only")
class FirstOrderOnly(Op[[Tensor], Tensor]):
    """Copies a result of such an operator, whose unrecorded gradient would pass for a constant."""

    signature = "(Tensor x) -> Tensor"
    fuses = True

    @classmethod
    def portable(cls, x: Tensor) -> Tensor:
        return x.clone()

    @classmethod
    def fake(cls, x: Tensor) -> Tensor:
        # Every traced loop and branch ends in this op, in a loaded program too.
        internals.keep_subgraph_inputs()
        return x.clone()

    @classmethod
    def save(cls, ctx: Context, out: Tensor, x: Tensor) -> Saved:
        return (x,)

    @classmethod
    def pullback(cls, ctx: Context, saved: Saved, g: Tensor) -> Derivatives:
        if torch.is_grad_enabled() and saved[0].grad_fn is not None:
            _guard_next_pass(saved[0], g)
        return (g,)

    @classmethod
    def vmap(cls, info: Any, in_dims: Any, x: Tensor) -> tuple[Tensor, int]:
        return cls.call(x), in_dims[0]


def _guard_next_pass(result: Tensor, g: Tensor) -> None:
    """Makes the gradients that the operator behind `result` is about to give refuse their own."""

    def guarded(grads: Derivatives, upstream: Derivatives) -> Derivatives:
        handle.remove()
        # Through `result` they depend on all that the operator took.
        return tuple(None if grad is None else _Refusal.apply(grad, result, g) for grad in grads)

    assert result.grad_fn is not None
    handle = result.grad_fn.register_hook(guarded)


class _Refusal(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Context, grad: Tensor, *sources: Tensor) -> Tensor:
        return grad.clone()

    @staticmethod
    def backward(ctx: Context, g: Tensor) -> None:
        raise NotImplementedError(
            "cond, while_loop: PyTorch has no second derivative for the branches and loops of an "
            "exported or compiled program. Take it through the module itself."
        )
