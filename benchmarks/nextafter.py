"""PyTorch's `nextafter`, with a gradient also in the releases that give it none."""

from typing import Any

import torch
from torch import Tensor


class _Nextafter(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, y: Tensor) -> Tensor:
        return torch.nextafter(x, y)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor, Tensor]:
        return grads[0], 0 * grads[0]


def _has_gradient() -> bool:
    x = torch.ones((), requires_grad=True)
    try:
        torch.autograd.grad(torch.nextafter(x, x), x)
    except NotImplementedError:
        return False
    return True


def _with_gradient(x: Tensor, y: Tensor) -> Tensor:
    out: Tensor = _Nextafter.apply(x, y)
    return out


nextafter = torch.nextafter if _has_gradient() else _with_gradient
