# Written by `make api` from the declarations. Do not edit.
import torch
from tfgrad_torch._core.convert import (AxesLike, TensorLike)
from tfgrad_torch.ops.math.clipping import (global_norm)
from tfgrad_torch.ops.math.norms import (l2_normalize)
from torch import (Tensor)
from typing import (Any)

__all__ = ["global_norm", "l2_normalize", "norm"]

def norm(tensor: TensorLike, ord: Any='euclidean', axis: AxesLike=None, keepdims: bool | None=None, name: str | None=None) -> Tensor:
    """A vector norm over one axis or all, or a matrix norm over a pair of axes.

    `ord` is "euclidean" or a positive number, inf included. For matrices it is "euclidean",
    "fro", 1 (the largest sum along the first axis of the pair), inf (along the second) or 2 (the
    largest singular value; NaN if an element is not finite). A complex input gives a real result,
    unless the norm is euclidean.

    Gradient: that of the norm's formula in `abs`, `sqrt`, `pow` and `reduce_max`. At a euclidean
    norm of 0 it is NaN unless g is 0; under `compat("2.22")` it is 0.
    """
