"""The gradient that a tensor has when none was computed for it.

A handle with no shape of its own (an uninitialised lazy parameter, or a `torch.ScriptObject`
such as a lookup table) has no default gradient.
"""

from typing import Any

import torch
from torch import Tensor

from . import _arguments

__all__ = ["get_zeros_dtype", "ones_like", "shape_and_dtype", "supports_default_grad", "zeros_like"]


def supports_default_grad(t: Any) -> bool:
    """Whether `t` has a default gradient: True for any tensor, False for a handle."""
    if _arguments.is_handle(t):
        return False
    _shaped("supports_default_grad", t)
    return True


def get_zeros_dtype(t: Any) -> torch.dtype:
    """The dtype of the default gradient of `t`. A handle is a `ValueError`."""
    return _shaped("get_zeros_dtype", t).dtype


def shape_and_dtype(t: Any) -> tuple[torch.Size, torch.dtype]:
    """The shape and dtype of the default gradient of `t`. A handle is a `ValueError`."""
    tensor = _shaped("shape_and_dtype", t)
    return tensor.shape, tensor.dtype


def zeros_like(t: Any) -> Tensor:
    """Zeros with the shape, dtype and device of `t`. A handle is a `ValueError`."""
    return torch.zeros_like(_shaped("zeros_like", t))


def ones_like(t: Any) -> Tensor:
    """Ones with the shape, dtype and device of `t`. A handle is a `ValueError`."""
    return torch.ones_like(_shaped("ones_like", t))


def _shaped(function: str, t: Any) -> Tensor:
    op = f"default_gradient.{function}"
    if _arguments.is_handle(t):
        remedy = (
            "Run its module once to initialise it."
            if isinstance(t, Tensor)
            else "Leave it out; supports_default_grad tells which to leave."
        )
        raise ValueError(
            f"{op}: t is {_arguments.describe(t)}, which has no shape and so no default "
            f"gradient. {remedy}"
        )
    return _arguments.as_tensor(op, "t", t)
