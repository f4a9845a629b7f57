"""Values of the native pointwise ops. Their portable backward is the gradient rule itself."""

import torch
from torch import Tensor

from .._dtypes import NARROW_FLOATS


def div_no_nan(x: Tensor, y: Tensor) -> Tensor:
    return torch.where(y == 0, 0, x / y)


def mul_no_nan(x: Tensor, y: Tensor) -> Tensor:
    return torch.where(y == 0, 0, x * y)


def xlogy(x: Tensor, y: Tensor) -> Tensor:
    return torch.where(x == 0, 0, x * y.log())


def xlog1py(x: Tensor, y: Tensor) -> Tensor:
    return torch.where(x == 0, 0, x * y.log1p())


def xdivy(x: Tensor, y: Tensor) -> Tensor:
    return torch.where(x == 0, 0, x / y)


def nextafter(x: Tensor, y: Tensor) -> Tensor:
    if x.dtype not in NARROW_FLOATS:
        return torch.nextafter(x, y)
    # Inductor computes 16-bit floats in float32, where a step would round back to x.
    bits, target_bits = x.view(torch.int16), y.view(torch.int16)
    stepped = torch.where((x < y) == (x > 0), bits + 1, bits - 1)
    stepped = torch.where(x == 0, (target_bits & -0x8000) + 1, stepped)
    stepped = torch.where(x == y, target_bits, stepped)
    return torch.where(x.isnan() | y.isnan(), torch.nan, stepped.view(x.dtype))
