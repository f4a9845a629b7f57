"""Patches, crops and the other ops of vision models that have no public name here."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

import tfgrad_torch as tg

from .basics import as_list


def response_norm(x: Tensor, radius: int, bias: float, alpha: float, beta: float) -> Tensor:
    sums = F.pad(x * x, (radius, radius)).unfold(-1, 2 * radius + 1, 1).sum(-1)
    return x * (bias + alpha * sums) ** -beta


def patches(
    x: Tensor, sizes: list[int], steps: list[int], gaps: list[int], padding: str, fill: float = 0
) -> Tensor:
    """Of shape [batch, rows, columns, places in a window, channels]."""
    for axis in (1, 2):
        span, step = (sizes[axis] - 1) * gaps[axis] + 1, steps[axis]
        extra = max(span - 1 - (x.shape[axis] - 1) % step, 0) if padding == "SAME" else 0
        x = F.pad(x.movedim(axis, -1), (extra // 2, extra - extra // 2), value=fill)
        x = x.movedim(-1, axis).unfold(axis, span, step)[..., :: gaps[axis]]
    return x.flatten(-2).mT


def max_pool_with_argmax(
    x: Tensor, sizes: list[int], steps: list[int], padding: str, counts_batch: bool
) -> tuple[Tensor, Tensor]:
    counted = x if counts_batch else x[:1]
    places = torch.arange(counted.numel(), device=x.device).view(counted.shape).expand(x.shape)
    values, best = patches(x, sizes, steps, [1] * 4, padding, -torch.inf).max(3, keepdim=True)
    chosen = patches(places, sizes, steps, [1] * 4, padding).gather(3, best)
    return values.squeeze(3), chosen.squeeze(3)


def crop_and_resize(
    images: Tensor, boxes: Tensor, sources: Tensor, size: Any, method: str, fill: float
) -> Tensor:
    """With "nearest", TensorFlow still gives the boxes the bilinear gradient."""

    def grid(low: Tensor, high: Tensor, last: int, count: int) -> tuple[Tensor, Tensor]:
        turns = torch.arange(count, device=boxes.device)
        at = (0.5 * (low + high) * last)[:, None]
        if count > 1:
            at = (low * last)[:, None] + turns * ((high - low) * last / (count - 1))[:, None]
        is_inside = (at >= 0) & (at <= last)
        return at.where(is_inside, 0), is_inside

    def pixels(table: Tensor, row: Tensor, column: Tensor) -> Tensor:
        where = torch.broadcast_tensors(sources[:, None, None], row[:, :, None], column[:, None])
        return tg.gather_nd(table, torch.stack(where, -1).long()).float()

    def blended(table: Tensor) -> Tensor:
        across, down = (x - x.floor())[:, None, :, None], (y - y.floor())[..., None, None]
        top, bottom = (
            torch.lerp(pixels(table, row, x.floor()), pixels(table, row, x.ceil()), across)
            for row in (y.floor(), y.ceil())
        )
        return top.lerp(bottom, down)

    height, width = as_list(size)
    y, has_row = grid(boxes[:, 0], boxes[:, 2], images.shape[1] - 1, height)
    x, has_column = grid(boxes[:, 1], boxes[:, 3], images.shape[2] - 1, width)
    out = blended(images if method == "bilinear" else images.detach())
    if method == "nearest":
        out = pixels(images, (y + 0.5).floor(), (x + 0.5).floor()) + (out - out.detach())
    return out.where((has_row[:, :, None] & has_column[:, None])[..., None], fill)
