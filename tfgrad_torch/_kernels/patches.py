"""Convolutions of channels-last images as one matrix product.

oneDNN's convolution copies the filters into its own order in every pass. A product reads them as
they are, which is quicker if the patches take less memory than the filters, or need no copy.
"""

from collections.abc import Sequence

import torch.nn.functional as F
from torch import Tensor

from .products import (
    as_result,
    has_fixed_size,
    is_worth_product,
    may_take_bias,
    may_take_product,
    product,
)


def _counts(x: Tensor, weight: Tensor, steps: Sequence[int], margins: Sequence[int]) -> list[int]:
    along = zip(x.shape[2:], weight.shape[2:], steps, margins, strict=True)
    return [(size + 2 * margin - window) // step + 1 for size, window, step, margin in along]


def suits_patches(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    steps: Sequence[int],
    margins: Sequence[int],
    gaps: Sequence[int],
) -> bool:
    """`x` and `weight` have PyTorch's order of axes."""
    if not (x.dim() == 4 and may_take_product(x, weight) and has_fixed_size(x)):
        return False
    if x.stride(1) != 1 or x.shape[1] != weight.shape[1] or max(gaps) > 1:
        return False
    height, width = _counts(x, weight, steps, margins)
    rows = x.shape[0] * height * width
    is_pointwise = weight.shape[2] == weight.shape[3] == max(steps) == 1 and max(margins) == 0
    is_quicker = (is_pointwise or 2 * rows <= weight.shape[0]) and is_worth_product(rows, weight)
    return is_quicker and may_take_bias(bias, weight.shape[0])


def by_patches(
    x: Tensor, weight: Tensor, bias: Tensor | None, steps: Sequence[int], margins: Sequence[int]
) -> Tensor:
    """`F.conv2d`, with no groups and no dilation."""
    pixels, (height, width) = x.permute(0, 2, 3, 1), weight.shape[2:]
    if max(margins) > 0:
        pixels = F.pad(pixels, (0, 0, margins[1], margins[1], margins[0], margins[0]))
    if height == width == 1:
        patches = pixels if max(steps) == 1 else pixels[:, :: steps[0], :: steps[1]]
    else:
        patches = pixels.unfold(1, height, steps[0]).unfold(2, width, steps[1])
        if not weight.is_contiguous():
            # TensorFlow's filters and channels-last ones have the window before the channels.
            patches, weight = patches.movedim(3, -1), weight.movedim(1, -1)
    return as_result(product(patches.flatten(3), weight.flatten(1).t(), bias).permute(0, 3, 1, 2))
