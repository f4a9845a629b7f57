# Written by `make api` from the declarations. Do not edit.
import torch
from tfgrad_torch._core.convert import (SizeLike, TensorLike)
from tfgrad_torch.ops.math.norms import (l2_normalize)
from tfgrad_torch.ops.math.selection import (top_k)
from torch import (Tensor)

__all__ = ["embedding_lookup", "l2_normalize", "softmax_cross_entropy_with_logits", "top_k"]

def embedding_lookup(params: TensorLike, ids: TensorLike, max_norm: TensorLike | None=None, name: str | None=None) -> Tensor:
    """The rows of `params` at `ids`, each clipped to the norm `max_norm` if that is given.

    Gradient: a sparse row for each id.
    """
def softmax_cross_entropy_with_logits(labels: TensorLike, logits: TensorLike, axis: SizeLike | None=-1, name: str | None=None) -> Tensor:
    """−sum(labels·log_softmax(logits)) along `axis`, in the dtype of `logits`.

    `labels` may have any real or bool dtype, and must broadcast to the shape of `logits`. A logit
    of −inf under a label of 0 gives NaN.

    Gradient: `logits` gets g·(softmax − labels), which is the true derivative only if the labels
    sum to 1: a row of all-zero labels has a loss of 0, yet a gradient of g·softmax. `labels` gets
    −g·log_softmax, or nothing under `compat("1.15")`.
    """
