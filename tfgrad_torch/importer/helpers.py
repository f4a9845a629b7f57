"""What a port's source may call. Those that it does call are copied into it.

So they use only PyTorch and our public names, and are no promise of their own.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.nn.functional as F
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


# Layers.


def conv2d(
    x: Tensor, kernel: Tensor, bias: Tensor, strides: list[int], margins: list[int]
) -> Tensor:
    """NHWC images and an HWIO kernel, as views that PyTorch takes for channels-last."""
    filters = kernel.permute(3, 0, 1, 2).flatten().view(-1, *kernel.shape[:3]).permute(0, 3, 1, 2)
    groups = int(x.shape[3] // kernel.shape[2])
    maps = F.conv2d(x.permute(0, 3, 1, 2), filters, bias, strides, margins, 1, groups)
    return maps.permute(0, 2, 3, 1)


def batch_norm(
    x: Tensor,
    scale: Tensor | None,
    offset: Tensor | None,
    epsilon: float,
    axis: int,
    moving_mean: Tensor | None = None,
    moving_variance: Tensor | None = None,
    kept: float = 0,
    added: float = 0,
) -> Tensor:
    """By the batch's own statistics. The moving variance follows the biased one, as in Keras."""
    rows = x.flatten(0, -2) if axis == -1 else x.movedim(axis, 1)
    like = x if moving_mean is None else moving_mean
    mean, variance = like.new_zeros(x.shape[axis]), like.new_zeros(x.shape[axis])
    out = torch.batch_norm(rows, scale, offset, mean, variance, True, 1, epsilon, True)
    if moving_mean is not None and moving_variance is not None:
        count = x.numel() // x.shape[axis]
        biased = variance * (count - 1) / count if count > 1 else torch.zeros_like(variance)
        assign(moving_mean, moving_mean * kept + mean * added)
        assign(moving_variance, moving_variance * kept + biased * added)
    return out.view(x.shape) if axis == -1 else out.movedim(1, axis)


def fixed_batch_norm(
    x: Tensor,
    scale: Tensor | None,
    offset: Tensor | None,
    epsilon: float,
    axis: int,
    mean: Tensor,
    variance: Tensor,
) -> Tensor:
    # Copies, since a training step may move the statistics before this is differentiated.
    rows = x.flatten(0, -2) if axis == -1 else x.movedim(axis, 1)
    out = torch.batch_norm(
        rows, scale, offset, mean.clone(), variance.clone(), False, 0, epsilon, True
    )
    return out.view(x.shape) if axis == -1 else out.movedim(1, axis)


def layer_norm(x: Tensor, scale: Tensor | None, offset: Tensor | None, epsilon: float) -> Tensor:
    return F.layer_norm(x, x.shape[-1:], scale, offset, epsilon)


def bin_counts(ids: Tensor, size: Any, weights: Tensor, is_binary: bool) -> Tensor:
    """Along the last axis. No weights count as ones."""
    given, axis = weights.detach() if weights.numel() else None, -1 if ids.dim() == 2 else None
    return tg.math.bincount(ids, given, size, size, weights.dtype, None, axis, is_binary)


def polygamma(order: Tensor, x: Tensor) -> Tensor:
    with torch.no_grad():
        whole = checked(order, order == order.max(), "polygamma takes one order for all").max()
    return torch.special.zeta(whole + 1, x) * (whole + 1).lgamma().exp() * (-1) ** (whole + 1)


# Control flow.


def zero(*tensors: Tensor) -> Tensor:
    """A zero that sends zeros, and not None, back to each of the tensors."""
    return torch.stack([x[None][:0].sum().real.float() for x in tensors]).sum()


def no_rows(table: Tensor) -> Tensor:
    """For `zero`, where the table's gradient has to stay sparse."""
    return tg.nn.embedding_lookup(table, torch.zeros(0, dtype=torch.int64, device=table.device))


def tied(x: Tensor, zero: Tensor) -> Tensor:
    return x - zero.to(x.dtype)


def is_true(x: Tensor) -> bool:
    return bool(x) if x.dim() == 0 else x.numel() > 0


def branch(pred: Tensor, then: Callable[[], Any], otherwise: Callable[[], Any]) -> Any:
    if torch.compiler.is_compiling():
        return tg.cond(pred, then, otherwise)
    return then() if pred else otherwise()


def loop(goes_on: Callable[..., Any], turn: Callable[..., Any], values: Sequence[Tensor]) -> Any:
    if torch.compiler.is_compiling():
        return tg.while_loop(goes_on, turn, values)
    while goes_on(*values):
        values = turn(*values)
    return values


def with_gradient(rule: Callable[..., Any], results: Sequence[Tensor], inputs: list[Tensor]) -> Any:
    return tg.custom_gradient(lambda *_: (results, rule))(*inputs)


# Lists.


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


# Gradients inside the graph.


def pullback(function: Callable[[Tensor], Tensor], x: Tensor, g: Tensor) -> Tensor:
    return torch.func.vjp(function, x)[1](g)[0]


def gated(g: Tensor, x: Tensor, is_open: Tensor, otherwise: Any = 0) -> Tensor:
    return tied(torch.where(is_open, g, otherwise), zero(x))


def broadcast_axes(first: list[int], second: list[int]) -> tuple[list[int], list[int]]:
    """For each shape, the axes that its gradient is summed over."""
    rank = max(len(first), len(second))
    axes = [
        [i for i, n in enumerate([1] * (rank - len(shape)) + shape) if n == 1 and first != second]
        for shape in (first, second)
    ]
    return axes[0], axes[1]


def concat_offsets(axis: Any, shapes: list[list[int]]) -> list[list[int]]:
    axis, start, offsets = int(axis) % len(shapes[0]), 0, []
    for shape in shapes:
        offsets.append([start if i == axis else 0 for i in range(len(shape))])
        start += shape[axis]
    return offsets


# Random numbers.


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
