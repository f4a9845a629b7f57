"""TensorArrays as Python lists."""

from typing import Any

import torch
from torch import Tensor

from .basics import as_list


def put(items: list[Any], index: Any, value: Any, grows: bool = False) -> None:
    if index < 0 or (index >= len(items) and not grows):
        raise IndexError(f"index {int(index)} is outside a TensorArray of size {len(items)}")
    items += [None] * (int(index) + 1 - len(items))
    items[int(index)] = value


def element_shape(items: list[Any]) -> Any:
    shapes = [list(x.shape) for x in items if isinstance(x, Tensor)]
    return shapes[0] if shapes else -1


def blank(items: list[Any], shape: Any, dtype: torch.dtype, device: torch.device) -> Tensor:
    """The zeros that an element reads as if it was never written."""
    shape = element_shape(items) if shape == -1 or -1 in shape else shape
    if shape == -1:
        raise ValueError("an element of a TensorArray was never written, and has no known shape")
    return torch.zeros(shape, dtype=dtype, device=device)


def item(items: list[Any], index: Any, shape: Any, dtype: torch.dtype, device: torch.device) -> Any:
    if not 0 <= index < len(items):
        raise IndexError(f"index {int(index)} is outside a TensorArray of size {len(items)}")
    return blank(items, shape, dtype, device) if items[int(index)] is None else items[int(index)]


def stacked(items: list[Any], shape: Any, dtype: torch.dtype, device: torch.device) -> Tensor:
    if items and all([x is not None for x in items]):  # noqa: C419
        return torch.stack(items)
    zeros = blank(items, shape, dtype, device)
    return torch.stack([zeros if x is None else x for x in items]) if items else zeros[None][:0]


def scattered(items: list[Any], indices: Any, rows: Tensor) -> list[Any]:
    items = items.copy()
    for index, row in zip(as_list(indices), rows.unbind(), strict=True):
        put(items, index, row, grows=True)
    return items


def zeroed_list(items: Any) -> Any:
    if isinstance(items, list):
        return [zeroed_list(x) for x in items]
    return None if items is None else torch.zeros_like(items)


def summed_lists(terms: list[Any]) -> Any:
    terms = [x for x in terms if x is not None and not (isinstance(x, list) and not x)]
    if terms and isinstance(terms[0], list):
        return [summed_lists(list(column)) for column in zip(*terms, strict=True)]
    return sum(terms[1:], terms[0]) if terms else None
