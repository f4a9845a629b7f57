"""A quick transpose of large matrices on the CPU."""

import torch
from torch import Tensor

from .._core.dispatch.binding import Context, Derivatives, Saved
from .._core.dispatch.shortcuts import Shortcut, is_quick, shortcut
from .._core.torch_internals import dispatcher_intervenes

# Below this, PyTorch's own copy ends before a call of ours would have begun.
_FEWEST_ELEMENTS = 2**14


def suits_transposed(x: Tensor) -> bool:
    is_plain = is_quick(x) and x.is_cpu and not dispatcher_intervenes()
    return is_plain and x.numel() >= _FEWEST_ELEMENTS and x.is_contiguous()


@shortcut
class _Transposed(Shortcut):
    @staticmethod
    def forward(ctx: Context, x: Tensor) -> tuple[Tensor, Saved]:
        return torch.ops.tfgrad_cpu.transposed.default(x), ()

    @classmethod
    def pullback(cls, ctx: Context, saved: Saved, g: Tensor) -> Derivatives:
        return (transposed(g),)


def transposed(matrix: Tensor) -> Tensor:
    """The contiguous transpose."""
    return _Transposed.apply(matrix) if suits_transposed(matrix) else matrix.t().contiguous()
