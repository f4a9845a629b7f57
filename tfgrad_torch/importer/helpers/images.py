"""What Keras's augmentation layers need."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

import tfgrad_torch as tg

from .basics import as_list
from .flow import with_gradient


def folded(at: Tensor, size: int, mode: str) -> Tensor:
    """A coordinate outside the image, brought back as the fill mode says."""
    if mode == "REFLECT":
        below = at + 2 * size * (-at / (2 * size)).trunc()
        above = at - 2 * size * (at / (2 * size)).trunc()
        below = torch.where(below < -size, below + 2 * size, -below - 1)
        above = torch.where(above >= size, 2 * size - above - 1, above)
    elif mode == "WRAP":
        turns = (at.abs() / max(size - 1, 1)).trunc()
        below, above = at + size * (turns + 1), at - size * turns
    else:
        return at if mode == "CONSTANT" else at.clamp(0, size - 1)
    return torch.where(at < 0, below, torch.where(at > size - 1, above, at)).clamp(0, size - 1)


def warped(images: Tensor, maps: Tensor, size: Any, fill: Any, method: str, mode: str) -> Tensor:
    """`maps` holds eight numbers for each image, which take an output pixel to an input one."""
    count, height, width, _ = images.shape
    y, x = (torch.arange(n, dtype=torch.float32, device=images.device) for n in as_list(size))
    y, t = y[:, None], maps.T[..., None, None]
    depth = t[6] * x + t[7] * y + 1
    x, y = (t[0] * x + t[1] * y + t[2]) / depth, (t[3] * x + t[4] * y + t[5]) / depth
    x, y = folded(x, width, mode), folded(y, height, mode)
    batch = torch.arange(count, device=images.device)[:, None, None]

    def pixels(row: Tensor, column: Tensor) -> Tensor:
        is_inside = (row >= 0) & (row < height) & (column >= 0) & (column < width)
        found = images[batch, row.where(is_inside, 0).long(), column.where(is_inside, 0).long()]
        return torch.where(is_inside[..., None], found.float(), fill)

    if method == "NEAREST":
        out = pixels(*[(at + at.sign() / 2).trunc() for at in (y, x)])
    else:
        top, left = y.floor(), x.floor()
        rows = [
            pixels(r, left).lerp(pixels(r, left + 1), (x - left)[..., None]) for r in (top, top + 1)
        ]
        out = rows[0].lerp(rows[1], (y - top)[..., None])
    return torch.where(depth[..., None] == 0, fill, out).to(images.dtype)


def transformed(
    images: Tensor, maps: Tensor, size: Any, fill: Any, method: str, mode: str
) -> Tensor:
    """The gradient is TensorFlow's: g under the inverse map, which only nears the true one."""

    def rule(g: Tensor) -> Tensor:
        inverse = F.pad(maps, [0, 1], value=1).view(-1, 3, 3).inverse().flatten(1)
        return transformed(g, inverse[:, :8] / inverse[:, 8:], images.shape[1:3], 0.0, method, mode)

    out = warped(images.detach(), maps.detach(), size, fill, method, mode).detach()
    return with_gradient(rule, [out], [images])[0] if images.requires_grad else out


def rgb_to_hsv(rgb: Tensor) -> Tensor:
    r, g, b = rgb.unbind(-1)
    is_red, is_green = (r >= g) & (r >= b), (g > r) & (g >= b)
    value = torch.where(is_red, r, torch.where(is_green, g, b))
    spread = value - torch.where((r < g) & (r < b), r, torch.where((g <= r) & (g < b), g, b))
    step = tg.math.divide_no_nan(
        torch.where(is_red, g - b, torch.where(is_green, b - r, r - g)), spread
    )
    hue = torch.where(is_red, step, torch.where(is_green, step + 2, step + 4)) / 6
    saturation = torch.where(value > 0, tg.math.divide_no_nan(spread, value), 0)
    return torch.stack([torch.where(hue < 0, hue + 1, hue), saturation, value], -1)


def hsv_to_rgb(hsv: Tensor) -> Tensor:
    hue, saturation, value = hsv.detach()[..., None].unbind(-2)
    turn = hue * 6
    pure = torch.cat([(turn - 3).abs() - 1, 2 - (turn - 2).abs(), 2 - (turn - 4).abs()], -1)
    return (1 - saturation + saturation * pure.clamp(0, 1)) * value
