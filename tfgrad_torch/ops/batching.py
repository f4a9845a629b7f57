"""The frame of ops that count their axes from the end, and so take any leading batch."""

from typing import Any

from torch import Tensor

from .._binding import Op


class LeadingBatch(Op):
    """An op with one result, which `vmap` calls once with the batch in front of each tensor."""

    @classmethod
    def vmap(cls, info: Any, in_dims: Any, *inputs: Any) -> tuple[Tensor, int]:
        def batch_first(value: Any, dim: Any) -> Any:
            if not isinstance(value, Tensor):
                return value
            if dim is None:
                return value.expand(info.batch_size, *value.shape)
            return value.movedim(dim, 0)

        return cls.call(*map(batch_first, inputs, in_dims)), 0


class IndexOp(LeadingBatch):
    """An op whose result is indices, and so has no gradient rule."""

    @classmethod
    def save(cls, ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> tuple[()]:
        ctx.mark_non_differentiable(output)
        return ()

    @classmethod
    def pushforward(cls, ctx: Any, saved: tuple[()], *tangents: Any) -> None:
        return None
