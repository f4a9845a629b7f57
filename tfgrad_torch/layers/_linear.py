"""Dense layers and embeddings."""

import math
from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .._core.arguments.checks import common_device
from .._core.arguments.convert import as_indices
from .._core.dispatch.binding import PLAIN_TYPES
from .._kernels.lookup import look_up
from .._kernels.products import may_take_bias, product, suits_product
from .._kernels.row_ids import row_ids
from .._kernels.segment import SegmentGather
from ._initializing import Device, Initializer, as_initializer, fill, fill_kernel


def linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    kernel = weight.t() if type(x) in PLAIN_TYPES and type(weight) in PLAIN_TYPES else None
    if kernel is not None and suits_product(x, kernel) and may_take_bias(bias, kernel.shape[1]):
        return product(x, kernel, bias)
    return F.linear(x, weight, bias)


class Linear(nn.Linear):
    """Keras's `Dense`, without its activation.

    `weight_init` is called for `kernel_shape`, whose leading axes make up the inputs and whose
    others the outputs. By default that is [in_features, out_features].
    """

    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        *,
        kernel_shape: Sequence[int] | None = None,
        weight_init: Initializer = "glorot_uniform",
        bias_init: Initializer = "zeros",
        device: Device = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        if kernel_shape is not None and math.prod(kernel_shape) != in_features * out_features:
            raise ValueError(
                f"Linear: kernel_shape is {kernel_shape}, but must hold {in_features} × "
                f"{out_features} numbers"
            )
        # These come first, since PyTorch's constructor calls `reset_parameters`.
        self.kernel_shape = kernel_shape
        self.weight_init = as_initializer(self, "weight_init", weight_init)
        self.bias_init = as_initializer(self, "bias_init", bias_init)
        super().__init__(in_features, out_features, bias, device, dtype)

    def reset_parameters(self) -> None:
        fill_kernel(self.weight, self.weight_init, self.kernel_shape)
        fill(self.bias, self.bias_init)

    def forward(self, input: Tensor) -> Tensor:
        return linear(input, self.weight, self.bias)


class Embedding(nn.Embedding):
    """Keras's `Embedding`. With `sparse`, the gradient has a row for each id, repeats included.

    With `wraps`, negative ids count from the end, as in Keras 3.
    """

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        sparse: bool = True,
        *,
        wraps: bool = False,
        weight_init: Initializer = "uniform",
        device: Device = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        if not isinstance(sparse, bool):  # PyTorch has `padding_idx` in this place.
            raise TypeError(f"Embedding: sparse is {sparse!r}, but must be True or False")
        self.wraps, self.weight_init = wraps, as_initializer(self, "weight_init", weight_init)
        super().__init__(num_embeddings, embedding_dim, sparse=sparse, device=device, dtype=dtype)

    @classmethod
    def from_pretrained(  # type: ignore[override]
        cls, embeddings: Tensor, freeze: bool = True, **options: Any
    ) -> "Embedding":
        """A layer that shares its table with `embeddings`. It takes the constructor's options."""
        rows, width = embeddings.shape
        layer = cls(rows, width, device="meta", **options)
        layer.weight = nn.Parameter(embeddings, requires_grad=not freeze)
        return layer

    def reset_parameters(self) -> None:
        fill(self.weight, self.weight_init)

    def forward(self, input: Tensor) -> Tensor:
        table = self.weight
        ids, rows = as_indices("Embedding", "input", input, beside=table), table.shape[0]
        common_device("Embedding", {"weight": table, "input": ids})
        if self.wraps:
            ids = torch.where((ids < 0) & (ids >= -rows), ids + rows, ids)
        ids = row_ids("Embedding:input", ids, [rows], False, "")
        return look_up(table, ids) if self.sparse else SegmentGather.call(table, ids)
