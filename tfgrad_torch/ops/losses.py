"""The softmax cross-entropy."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from .._binding import bind
from .._convert import SizeLike, TensorLike, as_operands, as_tensor
from .._dtypes import FLOATS, REAL, widened
from .arguments import as_dim, check_broadcasts_to, check_has_axes
from .batching import LeadingBatch

_OP = "softmax_cross_entropy_with_logits"


@bind(_OP)
class SoftmaxCrossEntropy(LeadingBatch):
    """The cross-entropy along the last axis, for operands of one shape and dtype.

    The rule takes the labels to sum to 1. PyTorch's own scales the softmax by their sum.
    """

    signature = "(Tensor labels, Tensor logits) -> Tensor"
    fuses = True

    @classmethod
    def portable(cls, labels: Tensor, logits: Tensor) -> Tensor:
        return logits.log_softmax(-1).mul_(labels).sum(-1).neg_().contiguous()

    @classmethod
    def save(cls, ctx: Any, inputs: tuple[Tensor, Tensor], output: Tensor) -> Sequence[Tensor]:
        return inputs

    @classmethod
    def pullback(cls, ctx: Any, saved: Sequence[Tensor], g: Tensor) -> tuple[Tensor | None, ...]:
        (labels, logits), g = saved, g.unsqueeze(-1)
        need_labels, need_logits = ctx.needs_input_grad
        return (
            -g * logits.log_softmax(-1) if need_labels else None,
            g * (logits.softmax(-1) - labels) if need_logits else None,
        )

    @classmethod
    def pushforward(
        cls, ctx: Any, saved: Sequence[Tensor], t_labels: Tensor | None, t_logits: Tensor | None
    ) -> Tensor:
        labels, logits = saved
        terms = []
        if t_labels is not None:
            terms.append(-t_labels * logits.log_softmax(-1))
        if t_logits is not None:
            terms.append(t_logits * (logits.softmax(-1) - labels))
        return sum(terms[1:], terms[0]).sum(-1)


def softmax_cross_entropy_with_logits(
    labels: TensorLike, logits: TensorLike, axis: SizeLike | None = -1, name: str | None = None
) -> Tensor:
    """−sum(labels·log_softmax(logits)) along `axis`, in the dtype of `logits`.

    `labels` may have any real dtype, and must broadcast to the shape of `logits`.

    Gradient: `logits` gets g·(softmax − labels), also where the labels do not sum to 1, and
    `labels` gets −g·log_softmax.
    """
    logits = as_tensor(_OP, "logits", logits, FLOATS, beside=labels)
    check_has_axes(_OP, "logits", logits)
    wide = widened(logits)
    if isinstance(labels, (list, tuple)):
        labels = as_operands(_OP, labels, wide, FLOATS, ("labels", "logits"))[0]
    labels = as_tensor(_OP, "labels", labels, (*REAL, torch.bool), beside=logits)
    check_broadcasts_to(_OP, "labels", labels, "logits", logits)
    dim = as_dim(_OP, "axis", -1 if axis is None else axis, logits.dim())
    labels = labels.to(wide.device, wide.dtype).expand_as(wide)
    if dim != -1:
        labels, wide = labels.movedim(dim, -1), wide.movedim(dim, -1)
    return SoftmaxCrossEntropy.call(labels, wide).to(logits.dtype)
