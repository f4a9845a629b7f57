"""Convolutions and pools, with seeded sizes, strides, dilations, paddings and layouts."""

import numpy as np
import pytest

from .harness import each_op

each_seed = pytest.mark.parametrize("seed", range(24))
CLOSE = {"order": 2, "ulps": 256, "atol": 256}


class Window:
    def __init__(self, draw, axes, most_gap=1, is_square=False):
        self.rng, self.axes = draw.rng, axes
        self.kernel, self.strides = self.each(3), self.each(3, is_square)
        # TensorFlow takes strides or dilations, not both.
        self.gaps = self.each(most_gap) if max(self.strides) == 1 else [1] * axes
        spans = [(k - 1) * gap + 1 for k, gap in zip(self.kernel, self.gaps, strict=True)]
        self.padding = self.choose("SAME", "VALID")
        least = spans if self.padding == "VALID" else [1] * axes
        self.sizes = [n + extra - 1 for n, extra in zip(least, self.each(5), strict=True)]
        self.outputs = [
            (size - n) // step + 1
            for size, n, step in zip(self.sizes, least, self.strides, strict=True)
        ]
        self.is_last = self.choose(True, False)
        self.format = "".join(self.around("N", "DHW"[-axes:], "C"))

    def choose(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def each(self, most, is_square=False):
        numbers = self.rng.integers(1, most + 1, self.axes).tolist()
        return numbers[:1] * self.axes if is_square or self.choose(0, 0, 1) else numbers

    def around(self, batch, spatial, channels):
        return [batch, *spatial, channels] if self.is_last else [batch, channels, *spatial]

    def maybe_pairs(self):
        if self.axes != 2 or self.padding == "SAME" or self.choose(0, 1):
            return self.padding
        return self.around(
            [0, 0], [self.rng.integers(k, size=2).tolist() for k in self.kernel], [0, 0]
        )


def axes_of(op):
    return int(next(filter(str.isdigit, op.name)))


@each_seed
@each_op("nn.conv1d", "nn.conv2d", "nn.conv3d")
def test_convolution(op, seed, draw):
    w = Window(draw, axes_of(op), most_gap=3)
    groups, inputs, outputs, batch = w.rng.integers(1, 3, 4).tolist()
    x = draw.smooth("float64", *w.around(batch, w.sizes, groups * inputs), signed=True)
    filters = draw.smooth("float64", *w.kernel, inputs, groups * outputs)
    steps, gaps = w.around(1, w.strides, 1), w.around(1, w.gaps, 1)
    op.check(x, filters, steps, w.maybe_pairs(), w.format, gaps, **CLOSE)


@pytest.mark.parametrize("span", [1, 3])
@each_op("nn.conv1d", "nn.conv2d", "nn.conv3d")
def test_large_filters(op, span, draw):
    """On the CPU these are put in PyTorch's order by another route."""
    axes = axes_of(op)
    x = draw.smooth("float64", 1, 3, *[1] * (axes - 1), 260, signed=True) / 16
    filters = draw.smooth("float64", span, *[1] * (axes - 1), 260, 270, signed=True) / 16
    op.check(x, filters, [1] * (axes + 2), "SAME", **CLOSE)


@each_seed
@each_op("nn.depthwise_conv2d")
def test_depthwise_convolution(op, seed, draw):
    w = Window(draw, 2, most_gap=3, is_square=True)
    channels, multiplier, batch = w.rng.integers(1, 4, 3).tolist()
    x = draw.smooth("float64", *w.around(batch, w.sizes, channels), signed=True)
    filters = draw.smooth("float64", *w.kernel, channels, multiplier)
    op.check(x, filters, w.around(1, w.strides, 1), w.maybe_pairs(), w.format, w.gaps, **CLOSE)


@each_seed
@each_op("nn.conv1d_transpose", "nn.conv2d_transpose", "nn.conv3d_transpose")
def test_transposed_convolution(op, seed, draw):
    w = Window(draw, axes_of(op), most_gap=2)
    inputs, outputs, batch = w.rng.integers(1, 3, 3).tolist()
    x = draw.smooth("float64", *w.around(batch, w.outputs, inputs), signed=True)
    filters = draw.smooth("float64", *w.kernel, outputs, inputs)
    shape, steps = w.around(batch, w.sizes, outputs), w.around(1, w.strides, 1)
    op.check(x, filters, shape, steps, w.padding, w.format, w.gaps, **CLOSE)


@each_seed
@each_op(*[f"nn.{kind}_pool{axes}d" for kind in ("max", "avg") for axes in (1, 2, 3)])
def test_pool(op, seed, draw):
    w = Window(draw, axes_of(op))
    shape = w.around(w.choose(1, 2), w.sizes, w.choose(1, 3))
    x = w.choose(draw.tied, draw.smooth)("float32" if w.axes == 3 else "float64", *shape)
    padding = w.maybe_pairs() if "max" in op.name else w.padding
    options = CLOSE | {"order": 2 if isinstance(padding, str) else 1}
    op.check(x, w.around(1, w.kernel, 1), w.around(1, w.strides, 1), padding, w.format, **options)


@each_seed
@each_op("image.resize")
def test_resize(op, seed, draw):
    height, width, *size = draw.rng.integers(1, 12, 4).tolist()
    for method in ("bilinear", "nearest", "bicubic"):
        x = draw.smooth("float32", height, width, 2)
        op.check(x, size, method, antialias=bool(seed % 2), ulps=64, atol=64)


@pytest.mark.parametrize("running", [1.0, 0.1])
@pytest.mark.parametrize("is_training", [True, False])
@each_op("v1.nn.fused_batch_norm")
def test_the_statistics_of_fused_batch_norm(op, is_training, running, draw):
    x, vectors = draw.smooth("float32", 2, 3, 1, 4), np.unstack(draw.smooth("float32", 4, 4))
    given = vectors if running != 1 or not is_training else vectors[:2]
    op.check(
        x,
        *given,
        is_training=is_training,
        exponential_avg_factor=running,
        order=0,
        ulps=64,
        atol=64,
    )
