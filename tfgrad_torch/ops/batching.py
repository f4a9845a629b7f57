"""The frame of ops that count their axes from the end, and so take any leading batch."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor

from .._binding import Op


def batch_first(info: Any, in_dims: Any, inputs: Sequence[Any]) -> list[Any]:
    """The inputs of a `vmap` rule, with the batch as the first axis of every tensor."""

    def moved(tensor: Tensor, dim: int | None) -> Tensor:
        return (
            tensor.expand(info.batch_size, *tensor.shape) if dim is None else tensor.movedim(dim, 0)
        )

    pairs = zip(inputs, in_dims, strict=True)
    return [moved(value, dim) if isinstance(value, Tensor) else value for value, dim in pairs]


class LeadingBatch(Op):
    """An op with one result, which `vmap` calls once with the batch in front of each tensor."""

    @classmethod
    def vmap(cls, info: Any, in_dims: Any, *inputs: Any) -> tuple[Tensor, int]:
        return cls.call(*batch_first(info, in_dims, inputs)), 0


class IndexOp(LeadingBatch):
    """An op whose result is indices, and so has no gradient rule."""

    @classmethod
    def save(cls, ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> tuple[()]:
        ctx.mark_non_differentiable(output)
        return ()

    @classmethod
    def pushforward(cls, ctx: Any, saved: tuple[()], *tangents: Any) -> None:
        return None
