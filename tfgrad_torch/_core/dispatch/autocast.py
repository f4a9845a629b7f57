"""Where our ops meet autocast. Products follow it, and the others run with it turned off.

Left on, it would give `exp`, `softmax` and many more a float32 result on a GPU, and not on the CPU.
"""

from contextlib import AbstractContextManager
from typing import Any

import torch
from torch import Tensor
from torch.compiler import is_compiling

from .. import torch_internals as internals

_DEVICES = ("cpu", "cuda", "mps", "xpu")
_HAS_MPS = torch.backends.mps.is_built()


def is_autocast(x: Tensor) -> bool:
    """Whether autocast would cast `x` on its way into a product."""
    is_eligible = x.is_floating_point() and x.dtype != torch.float64 and not x.is_meta
    return is_eligible and torch.is_autocast_enabled(x.device.type)


def is_any_autocast_enabled() -> bool:
    if is_compiling():
        return any([torch.is_autocast_enabled(device) for device in _DEVICES])  # noqa: C419
    return internals.autocast_is_enabled_off_mps() or (
        _HAS_MPS and torch.is_autocast_enabled("mps")
    )


def without_autocast() -> AbstractContextManager[Any]:
    """While compiling it turns off one device's, so ask `is_any_autocast_enabled` again."""
    if not is_compiling():
        return internals.autocast_disabled()
    enabled = [device for device in _DEVICES if torch.is_autocast_enabled(device)]
    return torch.autocast(enabled[0], enabled=False)
