"""Convolutions, with TensorFlow's padding."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .._core.arguments.convert import as_choice
from .._core.dispatch.shortcuts import is_compiled_for_cpu, is_eager
from .._core.torch_internals import is_jit_tracing
from .._kernels.patches import by_patches, suits_patches
from .._kernels.windows import Layout, Pairs
from ..ops.nn.convolution import (
    CONVOLUTIONS,
    TRANSPOSES,
    convolve,
    convolve_transposed,
    overruns_kernel,
)
from ._initializing import Device, Initializer, as_initializer, fill, fill_kernel

Sizes = int | Sequence[int]


def _format(axes: int, is_channels_last: bool) -> str:
    letters = "DHW"[-axes:]
    return f"N{letters}C" if is_channels_last else f"NC{letters}"


def _as_filters(weight: Tensor) -> Tensor:
    return weight.movedim((0, 1), (-1, -2))


class _Windowed(nn.Module):
    """What convolutions and their transposes share."""

    in_channels: int
    out_channels: int
    kernel_size: tuple[int, ...]
    stride: tuple[int, ...]
    padding: Any
    dilation: tuple[int, ...]
    groups: int
    padding_mode: Any
    weight: Tensor
    bias: Tensor | None

    def _choose_initializers(self, weight_init: Initializer, bias_init: Initializer) -> None:
        self.weight_init = as_initializer(self, "weight_init", weight_init)
        self.bias_init = as_initializer(self, "bias_init", bias_init)

    def _spans(self) -> list[int]:
        return [(n - 1) * gap + 1 for n, gap in zip(self.kernel_size, self.dilation, strict=True)]

    def _is_batched(self, input: Tensor) -> bool:
        axes = len(self.kernel_size)
        if input.dim() not in (axes + 1, axes + 2):
            raise ValueError(
                f"{type(self).__name__}: input has shape {list(input.shape)}, but must have "
                f"{axes + 2} axes, or {axes + 1} without a batch"
            )
        if not is_jit_tracing() and input.shape[-1 - axes] != self.in_channels:
            raise ValueError(
                f"{type(self).__name__}: input has shape {list(input.shape)}, but must have "
                f"{self.in_channels} channels before its spatial axes"
            )
        return input.dim() == axes + 2

    def _overruns(self) -> bool:
        return max(self.kernel_size) == 1 < max(self.stride) and overruns_kernel(
            _as_filters(self.weight), list(self.stride)
        )


class _Conv(_Windowed):
    """Keras's convolution, without its activation.

    `padding` may be "same" at any stride, with an odd element at the end, and along one axis
    "causal". With `depthwise`, `weight_init` is called for the shape of Keras's depthwise kernel.
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Sizes | str = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        *,
        depthwise: bool = False,
        weight_init: Initializer = "glorot_uniform",
        bias_init: Initializer = "zeros",
        device: Device = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        name = type(self).__name__
        if depthwise and groups != in_channels:
            raise ValueError(
                f"{name}: groups is {groups}, but with depthwise=True must be in_channels, "
                f"{in_channels}"
            )
        self.depthwise = depthwise
        self._choose_initializers(weight_init, bias_init)
        margins = 0 if isinstance(padding, str) else padding
        window = kernel_size, stride, margins, dilation
        super().__init__(
            in_channels, out_channels, *window, groups, bias, padding_mode, device, dtype
        )
        if isinstance(padding, str):
            causal = ("causal",) if len(self.kernel_size) == 1 else ()
            self.padding = as_choice(name, "padding", padding, ("valid", "same", *causal))

    def reset_parameters(self) -> None:
        by_channel = [*self.kernel_size, self.in_channels, self.out_channels // self.groups]
        fill_kernel(self.weight, self.weight_init, by_channel if self.depthwise else None)
        fill(self.bias, self.bias_init)

    def _pairs(self, layout: Layout, sizes: Sequence[int], spans: list[int]) -> Pairs:
        if not isinstance(self.padding, str):
            return [[margin, margin] for margin in self.padding]
        if self.padding == "causal":
            return [[spans[0] - 1, 0]]
        return layout.padding(self.padding.upper(), sizes, spans, self.stride)

    def forward(self, input: Tensor) -> Tensor:
        if not self._is_batched(input):
            return self.forward(input[None])[0]
        x, weight, spans = input, self.weight, self._spans()
        stride, dilation = self.stride, self.dilation
        is_channels_last = (is_eager(x) or is_compiled_for_cpu(x)) and x.stride(1) == 1
        layout = Layout(type(self).__name__, len(spans), is_channels_last)
        pairs = self._pairs(layout, x.shape[2:], spans)
        if self.padding_mode != "zeros":
            x = F.pad(x, [n for pair in reversed(pairs) for n in pair], self.padding_mode)
            pairs = [[0, 0]] * layout.axes
        is_plain = not (self._overruns() or layout.has_no_window(x.shape[2:], pairs, spans))
        # PyTorch's kernels know channels-last for images only.
        as_image = layout.axes == 1 and layout.is_channels_last
        if as_image:
            x, weight, pairs = x.unsqueeze(2), weight.unsqueeze(2), [[0, 0], *pairs]
            stride, dilation, layout = (1, *stride), (1, *dilation), layout._replace(axes=2)
        margins = [before for before, _ in pairs]
        is_plain = is_plain and margins == [after for _, after in pairs]
        if is_plain and suits_patches(x, weight, self.bias, stride, margins, dilation):
            maps = by_patches(x, weight, self.bias, stride, margins)
        elif is_plain:
            kernel = CONVOLUTIONS[layout.axes]
            maps = kernel(x, weight, self.bias, stride, margins, dilation, self.groups)
        else:
            pairs = [[0, 0], *pairs]
            pairs.insert(len(pairs) if layout.is_channels_last else 0, [0, 0])
            images, filters = layout.from_torch(x), _as_filters(weight)
            options = stride, pairs, _format(layout.axes, layout.is_channels_last), dilation
            maps = layout.to_torch(convolve(layout.op, images, filters, *options, self.bias))
        return maps.squeeze(2) if as_image else maps


class _ConvTranspose(_Windowed):
    """Keras's transposed convolution, without its activation.

    With "same" or "valid", `output_padding` is Keras's: None gives a multiple of the stride, or at
    least that. With numbers for `padding`, both are PyTorch's.
    """

    output_padding: tuple[int, ...]

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Sizes | str = "valid",
        output_padding: Sizes | None = None,
        groups: int = 1,
        bias: bool = True,
        dilation: Sizes = 1,
        *,
        weight_init: Initializer = "glorot_uniform",
        bias_init: Initializer = "zeros",
        device: Device = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        self._choose_initializers(weight_init, bias_init)
        margins = 0 if isinstance(padding, str) else padding
        window = kernel_size, stride, margins, output_padding or 0
        super().__init__(
            in_channels, out_channels, *window, groups, bias, dilation, device=device, dtype=dtype
        )
        if isinstance(padding, str):
            self.padding = as_choice(type(self).__name__, "padding", padding, ("valid", "same"))
            self._settle_output_padding(is_given=output_padding is not None)

    def _settle_output_padding(self, is_given: bool) -> None:
        settled = []
        for span, step, given in zip(self._spans(), self.stride, self.output_padding, strict=True):
            # The output must convolve back to the input's size.
            least = 1 - span % 2 if self.padding == "same" else 0
            if is_given and not least <= given < least + step:
                raise ValueError(
                    f"{type(self).__name__}: output_padding is {self.output_padding}, but with a "
                    f"window of {span} and a stride of {step} must be from {least} to "
                    f"{least + step - 1}"
                )
            usual = step - span % 2 if self.padding == "same" else max(step - span, 0)
            settled.append(given if is_given else usual)
        self.output_padding = tuple(settled)

    def reset_parameters(self) -> None:
        fill_kernel(self.weight, self.weight_init)
        fill(self.bias, self.bias_init)

    def _margins(self) -> tuple[list[int], list[int]]:
        """What is cut from both ends of each axis, and then added to its last: −1 or more."""
        if not isinstance(self.padding, str):
            return list(self.padding), list(self.output_padding)
        if self.padding == "valid":
            return [0] * len(self.stride), list(self.output_padding)
        margins, extras = [], []
        for span, added in zip(self._spans(), self.output_padding, strict=True):
            surplus = span - span % 2 - added
            margins.append(max(surplus, 0) // 2)
            extras.append(2 * margins[-1] - surplus)
        return margins, extras

    def forward(self, input: Tensor, output_size: list[int] | None = None) -> Tensor:
        name = type(self).__name__
        if output_size is not None:
            raise ValueError(f"{name}: output_size is not supported. Set output_padding.")
        if not self._is_batched(input):
            return self.forward(input[None])[0]
        margins, extras = self._margins()
        if self._overruns():
            return self._by_op(input, margins, extras)
        added = [max(extra, 0) for extra in extras]
        maps: Tensor = TRANSPOSES[len(margins)](
            input, self.weight, self.bias, self.stride, margins, added, self.groups, self.dilation
        )
        for dim, extra in enumerate(extras, start=2):
            if extra < 0:
                maps = maps.narrow(dim, 0, maps.shape[dim] + extra)
        return maps

    def _by_op(self, x: Tensor, margins: list[int], extras: list[int]) -> Tensor:
        """For a window of one pixel, which PyTorch's kernel cannot always take."""
        axes, shape = len(margins), [x.shape[0], self.out_channels]
        for size, step, margin, extra in zip(
            x.shape[2:], self.stride, margins, extras, strict=True
        ):
            shape.append((size - 1) * step + 1 - 2 * margin + extra)
        pairs = [[margin, margin] for margin in (0, 0, *margins)]
        options = shape, self.stride, pairs, _format(axes, is_channels_last=False), None
        maps = convolve_transposed(type(self).__name__, axes, x, _as_filters(self.weight), *options)
        return maps if self.bias is None else maps + self.bias.to(maps.dtype).view(-1, *[1] * axes)


class Conv1d(_Conv, nn.Conv1d):
    """Keras's `Conv1D`, with the channels first."""


class Conv2d(_Conv, nn.Conv2d):
    """Keras's `Conv2D`, with the channels first."""


class Conv3d(_Conv, nn.Conv3d):
    """Keras's `Conv3D`, with the channels first."""


class ConvTranspose1d(_ConvTranspose, nn.ConvTranspose1d):
    """Keras's `Conv1DTranspose`, with the channels first."""


class ConvTranspose2d(_ConvTranspose, nn.ConvTranspose2d):
    """Keras's `Conv2DTranspose`, with the channels first."""


class ConvTranspose3d(_ConvTranspose, nn.ConvTranspose3d):
    """Keras's `Conv3DTranspose`, with the channels first."""
