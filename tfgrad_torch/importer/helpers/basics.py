"""Checks, assignment and random streams."""

import math
from typing import Any

import torch
from torch import Tensor

import tfgrad_torch as tg


def expect(name: str, x: Any, shape: list[int | None], dtype: torch.dtype | None = None) -> Tensor:
    """x as a tensor. The source relies on the sizes that it was traced with."""
    x = x if isinstance(x, Tensor) else torch.as_tensor(x)
    sizes = zip(shape, x.shape, strict=False)
    if x.dim() != len(shape) or any([n is not None and n != m for n, m in sizes]):  # noqa: C419
        raise ValueError(
            f"{name} has shape {list(x.shape)}, but the model was ported for {shape}. "
            "Port it with a tf.TensorSpec that has None for each size that varies."
        )
    if (
        dtype is not None
        and x.is_floating_point()
        and not (dtype.is_floating_point or dtype.is_complex)
    ):
        raise TypeError(f"{name} has dtype {x.dtype}, but the model was ported for {dtype}")
    return x if dtype is None or x.is_floating_point() else x.to(dtype)


def checked(x: Any, holds: Any, message: str) -> Any:
    """One of the graph's assertions. A compiled program leaves it out."""
    if not torch.compiler.is_compiling() and not torch.as_tensor(holds).all():
        raise ValueError(message)
    return x


def as_list(sizes: Any) -> list[int]:
    return sizes.reshape(-1).tolist() if isinstance(sizes, Tensor) else sizes


def assign(variable: Tensor, value: Tensor) -> None:
    if value.shape != variable.shape:
        raise ValueError(f"a variable of shape {variable.shape} cannot take {value.shape}")
    with torch.no_grad():
        variable.copy_(value)


def key_and_counter(seed: Tensor) -> tuple[Tensor, Tensor]:
    state = tg.random.state_of_seed(seed).view(torch.uint64)
    return state[:1], state[1:]


def reserved(stream: Tensor, shape: Any, counter: int = 1) -> Tensor:
    """The stream's state. Its 128-bit counter then moves on by 256 for each number."""
    before = stream.clone()
    low = before[counter] + 256 * (shape.prod() if isinstance(shape, Tensor) else math.prod(shape))
    high = before[counter + 1] + ((before[counter] < 0) & (low >= 0))
    assign(stream, torch.cat([before[:counter], torch.stack([low, high]), before[counter + 2 :]]))
    return before
