"""Convolutions.

Filters have TensorFlow's layout: the spatial axes, then the input and output channels. `padding` is
"SAME", which puts an odd element at the end, "VALID", or a pair for every axis. Under autocast they
run in its dtype, as PyTorch's do. Their gradients are the true derivatives. Along one or two axes
they also take int32, and compute that on the CPU.
"""

import math
import operator
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from ..._core.arguments.checks import check_dtype, check_rank, check_shape
from ..._core.arguments.convert import IntegersLike, TensorLike, as_operands, as_sizes
from ..._core.arguments.dtypes import FLOATS, DTypes
from ..._core.distributed import shards
from ..._core.surface.registry import op
from ..._kernels import compiled_depthwise
from ..._kernels.patches import by_patches, suits_patches
from ..._kernels.transposes import suits_transposed, transposed
from ..._kernels.windows import Layout, Pairs, as_layout
from ..array.slicing import padded

_WITH_INT32 = (*FLOATS, torch.int32)
CONVOLUTIONS: dict[int, Any] = {1: F.conv1d, 2: compiled_depthwise.conv2d, 3: F.conv3d}
TRANSPOSES: dict[int, Any] = {1: F.conv_transpose1d, 2: F.conv_transpose2d, 3: F.conv_transpose3d}


def _operands(
    op: str, x: TensorLike, filters: TensorLike, axes: int | None, dtypes: DTypes = _WITH_INT32
) -> tuple[Tensor, Tensor]:
    x, filters = as_operands(op, x, filters, FLOATS if axes == 3 else dtypes, ("input", "filters"))
    if filters.dim() == 5:
        check_dtype(op, "input", x, FLOATS)
    if axes is not None:
        check_rank(op, "filters", filters, axes + 2)
    if x.dim() < filters.dim():
        raise ValueError(
            f"{op}: input has shape {list(x.shape)}, but filters of shape {list(filters.shape)} "
            f"need at least {filters.dim()} axes"
        )
    return x, filters


def _as_kernel(filters: Tensor, layout: Layout) -> Tensor:
    """In PyTorch's order of axes, and with the channels where the images have theirs in memory."""
    if layout.is_channels_last and suits_transposed(filters):
        *others, last = filters.shape
        return layout.to_torch(transposed(filters.view(-1, last)).view(last, *others))
    spatial = range(layout.axes)
    ordered = (
        filters.permute(-1, *spatial, -2)
        if layout.is_channels_last
        else filters.permute(-1, -2, *spatial)
    )
    # Always copied, since some kernels fail on the free strides that axes of size 1 may have.
    return layout.to_torch(ordered.clone(memory_format=torch.contiguous_format))


def _run(kernel: Any, images: Tensor, filters: Tensor, *options: Any) -> Tensor:
    """PyTorch convolves integers only as int64 on the CPU. TensorFlow also does so on the host."""
    if images.is_floating_point():
        return kernel(images, filters, *options)
    host = images.device if images.is_meta else "cpu"
    return kernel(images.to(host, torch.int64), filters.to(host, torch.int64), *options).to(images)


def _spans(filters: Tensor, dilations: list[int]) -> list[int]:
    return [(size - 1) * gap + 1 for size, gap in zip(filters.shape, dilations, strict=False)]


def overruns_kernel(filters: Tensor, steps: list[int]) -> bool:
    """Whether oneDNN would write past its workspace as it computes the filters' gradient.

    It does for strided 1 × 1 filters with fewer channels than its vectors hold (oneDNN#6035).
    Such a stride only skips pixels, so it is applied outside the kernel.
    """
    is_one_pixel = math.prod(filters.shape[:-2]) == 1
    return max(steps) > 1 and is_one_pixel and filters.shape[-2] < 16


def convolve(
    op: str,
    x: Tensor,
    filters: Tensor,
    strides: IntegersLike | None,
    padding: Any,
    data_format: str | None,
    dilations: IntegersLike | None,
    bias: Tensor | None = None,
) -> Tensor:
    layout = as_layout(op, filters.dim() - 2, data_format)
    steps, gaps = layout.per_axis("strides", strides), layout.per_axis("dilations", dilations)
    batch = x.shape[: x.dim() - layout.axes - 1]
    images = layout.to_torch(x.flatten(0, len(batch) - 1))
    if filters.shape[-2] == 0 or images.shape[1] % filters.shape[-2] != 0:
        raise ValueError(
            f"{op}: input has {images.shape[1]} channels, but filters of shape "
            f"{list(filters.shape)} take {filters.shape[-2]}"
        )
    spans = _spans(filters, gaps)
    pairs = layout.padding(padding, images.shape[2:], spans, steps)
    if filters.shape[-1] == 0 or layout.has_no_window(images.shape[2:], pairs, spans):
        counts = layout.counts(images.shape[2:], pairs, spans, steps)
        maps = _zeros([images.shape[0], filters.shape[-1], *counts], x, filters, bias)
    else:
        maps = _on_kernel(layout, images, filters, bias, steps, pairs, gaps)
    maps = layout.from_torch(maps)
    return maps if len(batch) == 1 else maps.unflatten(0, batch)


def _zeros(shape: list[int], x: Tensor, filters: Tensor, bias: Tensor | None) -> Tensor:
    """A sum of no products, which has the dtype and the gradients of any other."""
    zero = _run(torch.mm, x.flatten()[None, :0], filters.flatten()[:0, None])
    maps = zero.view([1] * len(shape)).repeat(shape)
    return maps if bias is None else maps + bias.to(maps.dtype).view(-1, *[1] * (len(shape) - 2))


def _on_kernel(
    layout: Layout,
    images: Tensor,
    filters: Tensor,
    bias: Tensor | None,
    steps: list[int],
    pairs: Pairs,
    gaps: list[int],
) -> Tensor:
    strides_outside = overruns_kernel(filters, steps)
    # The kernel pads both sides alike, so only the rest costs a copy.
    shared = [0 if strides_outside else min(pair) for pair in pairs]
    rest = [
        [before - both, after - both] for (before, after), both in zip(pairs, shared, strict=True)
    ]
    if rest != [[0, 0]] * layout.axes:
        rest = [*rest, [0, 0]] if layout.is_channels_last else rest
        images = layout.to_torch(padded(layout.from_torch(images), rest))
    if strides_outside:
        images = images[(slice(None), slice(None), *[slice(None, None, step) for step in steps])]
        steps = [1] * layout.axes
    weight = filters.movedim((-1, -2), (0, 1))
    if suits_patches(images, weight, bias, steps, shared, gaps):
        return by_patches(images, weight, bias, steps, shared)
    groups = operator.index(images.shape[1] // filters.shape[-2])
    kernel = _as_kernel(filters, layout)
    return _run(CONVOLUTIONS[layout.axes], images, kernel, bias, steps, shared, gaps, groups)


@op("nn.convolution", thin=True, sharding=shards.batched("input"), autocasts=True)
def convolution(
    input: TensorLike,
    filters: TensorLike,
    strides: IntegersLike | None = None,
    padding: Any = "VALID",
    data_format: str | None = None,
    dilations: IntegersLike | None = None,
    name: str | None = None,
) -> Tensor:
    """`conv1d`, `conv2d` or `conv3d`, by the rank of `filters`.

    If the input has n times the filters' input channels, it is convolved in n groups. Further
    leading axes are a batch.

    Gradient: the transposed convolutions.
    """
    operands = _operands("convolution", input, filters, None)
    return convolve("convolution", *operands, strides, padding, data_format, dilations)


@op("nn.conv1d", thin=True, sharding=shards.batched("input"), autocasts=True)
def conv1d(
    input: TensorLike,
    filters: TensorLike,
    stride: IntegersLike,
    padding: Any,
    data_format: str = "NWC",
    dilations: IntegersLike | None = None,
    name: str | None = None,
) -> Tensor:
    """A convolution along one axis.

    Gradient: as for `convolution`.
    """
    return convolve(
        "conv1d", *_operands("conv1d", input, filters, 1), stride, padding, data_format, dilations
    )


@op("nn.conv2d", thin=True, sharding=shards.batched("input"), autocasts=True)
def conv2d(
    input: TensorLike,
    filters: TensorLike,
    strides: IntegersLike,
    padding: Any,
    data_format: str = "NHWC",
    dilations: IntegersLike | None = None,
    name: str | None = None,
) -> Tensor:
    """A convolution along two axes.

    Gradient: as for `convolution`.
    """
    return convolve(
        "conv2d", *_operands("conv2d", input, filters, 2), strides, padding, data_format, dilations
    )


@op("nn.conv3d", thin=True, sharding=shards.batched("input"), autocasts=True)
def conv3d(
    input: TensorLike,
    filters: TensorLike,
    strides: IntegersLike,
    padding: Any,
    data_format: str = "NDHWC",
    dilations: IntegersLike | None = None,
    name: str | None = None,
) -> Tensor:
    """A convolution along three axes.

    Gradient: as for `convolution`.
    """
    return convolve(
        "conv3d", *_operands("conv3d", input, filters, 3), strides, padding, data_format, dilations
    )


def as_groups(op: str, filters: Tensor, channels: int) -> Tensor:
    """A depthwise filter as that of a convolution with one channel in each group."""
    check_shape(op, "the filter", filters, [*filters.shape[:2], channels, filters.shape[3]])
    return filters.flatten(2).unsqueeze(2)


def _depthwise(
    op: str,
    x: TensorLike,
    filters: TensorLike,
    strides: IntegersLike,
    padding: Any,
    data_format: str | None,
    dilations: IntegersLike | None,
) -> Tensor:
    x, filters = _operands(op, x, filters, 2, FLOATS)
    grouped = as_groups(op, filters, x.shape[-3 if data_format == "NCHW" else -1])
    return convolve(op, x, grouped, strides, padding, data_format, dilations)


@op("nn.depthwise_conv2d", thin=True, sharding=shards.batched("input"), autocasts=True)
def depthwise_conv2d(
    input: TensorLike,
    filter: TensorLike,
    strides: IntegersLike,
    padding: Any,
    data_format: str | None = None,
    dilations: IntegersLike | None = None,
    name: str | None = None,
) -> Tensor:
    """Convolves each channel by itself. `filter` is [height, width, channels, multiplier].

    Gradient: as for `convolution`.
    """
    return _depthwise("depthwise_conv2d", input, filter, strides, padding, data_format, dilations)


@op("nn.separable_conv2d", thin=True, sharding=shards.batched("input"), autocasts=True)
def separable_conv2d(
    input: TensorLike,
    depthwise_filter: TensorLike,
    pointwise_filter: TensorLike,
    strides: IntegersLike,
    padding: Any,
    data_format: str | None = None,
    dilations: IntegersLike | None = None,
    name: str | None = None,
) -> Tensor:
    """`depthwise_conv2d`, then a convolution with a 1 × 1 filter.

    Gradient: as for `convolution`.
    """
    op = "separable_conv2d"
    maps = _depthwise(op, input, depthwise_filter, strides, padding, data_format, dilations)
    return convolve(op, *_operands(op, maps, pointwise_filter, 2), 1, "VALID", data_format, 1)


def convolve_transposed(
    op: str,
    axes: int,
    x: TensorLike,
    filters: TensorLike,
    output_shape: IntegersLike,
    strides: IntegersLike,
    padding: Any,
    data_format: str | None,
    dilations: IntegersLike | None,
) -> Tensor:
    x, filters = _operands(op, x, filters, axes)
    check_rank(op, "input", x, axes + 2)
    layout, shape = as_layout(op, axes, data_format), as_sizes(op, "output_shape", output_shape)
    steps, gaps = layout.per_axis("strides", strides), layout.per_axis("dilations", dilations)
    images, spans = layout.to_torch(x), _spans(filters, gaps)
    sizes, channels = (shape[1:-1], shape[-1]) if layout.is_channels_last else (shape[2:], shape[1])
    if len(sizes) != axes:
        raise ValueError(f"{op}: output_shape is {shape}, but must have {axes + 2} sizes")
    pairs = layout.padding(padding, sizes, spans, steps)
    # How much of the padded output lies beyond the last window.
    spare = [
        size + sum(pair) - ((count - 1) * step + span)
        for size, pair, count, step, span in zip(
            sizes, pairs, images.shape[2:], steps, spans, strict=True
        )
    ]
    fits = [0 <= extra < step for extra, step in zip(spare, steps, strict=True)]
    if not all(fits) or shape[0] != x.shape[0] or channels % filters.shape[-2] != 0:
        raise ValueError(
            f"{op}: output_shape is {shape}, which filters of shape {list(filters.shape)} do not "
            f"convolve to the input's shape, {list(x.shape)}"
        )
    if any([count == 0 for count in images.shape[2:]]):  # noqa: C419
        return layout.from_torch(_zeros([shape[0], channels, *sizes], x, filters, None))
    transpose, kernel = TRANSPOSES[axes], _as_kernel(filters, layout)
    groups = operator.index(channels // filters.shape[-2])
    if overruns_kernel(filters, steps):
        shared = [0] * axes
        maps = _spread(_run(transpose, images, kernel, None, 1, 0, 0, groups), steps)
    else:
        shared, extra = [min(pair) for pair in pairs], [operator.index(n) for n in spare]
        maps = _run(transpose, images, kernel, None, steps, shared, extra, groups, gaps)
    for dim, ((before, _), both) in enumerate(zip(pairs, shared, strict=True), start=2):
        if maps.shape[dim] != sizes[dim - 2]:
            maps = maps.narrow(dim, before - both, sizes[dim - 2])
    return layout.from_torch(maps)


def _spread(maps: Tensor, steps: list[int]) -> Tensor:
    """Each pixel followed by zeros, so that it starts a stride along each axis."""
    for dim, step in enumerate(steps, start=2):
        pairs = [[0, step - 1]] + [[0, 0]] * (maps.dim() - dim - 1)
        maps = padded(maps.unsqueeze(dim + 1), pairs).flatten(dim, dim + 1)
    return maps


@op("nn.conv1d_transpose", thin=True, autocasts=True)
def conv1d_transpose(
    input: TensorLike,
    filters: TensorLike,
    output_shape: IntegersLike,
    strides: IntegersLike,
    padding: Any = "SAME",
    data_format: str = "NWC",
    dilations: IntegersLike | None = None,
    name: str | None = None,
) -> Tensor:
    """The gradient of `conv1d` for an input of `output_shape`. `filters` is [width, out, in].

    Gradient: the convolutions.
    """
    return convolve_transposed(
        "conv1d_transpose",
        1,
        input,
        filters,
        output_shape,
        strides,
        padding,
        data_format,
        dilations,
    )


@op("nn.conv2d_transpose", thin=True, autocasts=True)
def conv2d_transpose(
    input: TensorLike,
    filters: TensorLike,
    output_shape: IntegersLike,
    strides: IntegersLike,
    padding: Any = "SAME",
    data_format: str = "NHWC",
    dilations: IntegersLike | None = None,
    name: str | None = None,
) -> Tensor:
    """`conv1d_transpose` along two axes.

    Gradient: the convolutions.
    """
    return convolve_transposed(
        "conv2d_transpose",
        2,
        input,
        filters,
        output_shape,
        strides,
        padding,
        data_format,
        dilations,
    )


@op("nn.conv3d_transpose", thin=True, autocasts=True)
def conv3d_transpose(
    input: TensorLike,
    filters: TensorLike,
    output_shape: IntegersLike,
    strides: IntegersLike,
    padding: Any = "SAME",
    data_format: str = "NDHWC",
    dilations: IntegersLike | None = None,
    name: str | None = None,
) -> Tensor:
    """`conv1d_transpose` along three axes.

    Gradient: the convolutions.
    """
    return convolve_transposed(
        "conv3d_transpose",
        3,
        input,
        filters,
        output_shape,
        strides,
        padding,
        data_format,
        dilations,
    )
