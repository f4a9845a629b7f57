"""Ops that models use, and that have a lowering but no public name here."""

import itertools

import numpy as np
import pytest
import tensorflow as tf

from .twins import assert_ports
from .zoo import normal

IMAGES, ROWS = normal(2, 7, 6, 3), normal(5, 4)
TIED = np.round(IMAGES)
# The last two reach outside the image, and the first lies on its pixels.
BOXES = np.float32([[0, 0, 1, 1], [0.1, 0.3, 0.8, 0.7], [0.9, -0.3, 0.2, 0.6], [0.4, 0.4, 1.3, 1]])
# Multiples of half a step, which round either way.
LEVELS = (np.arange(-600, 600, dtype=np.float32) / 510).reshape(-1, 3)
SPARSE_IDS = np.int64([[0, 1], [3, 0], [0, 4], [3, 0]])
CASES = {}


def add(name, function, *arrays, **choices):
    for values in itertools.product(*choices.values()):
        options = dict(zip(choices, values, strict=True))
        label = "-".join(map(str, [name, *values]))
        CASES[label] = lambda *xs, options=options: function(*xs, **options), arrays


def spectrum(transform):
    def parts(x, y):
        z = transform(tf.complex(x, y))
        return tf.math.real(z), tf.math.imag(z), tf.math.angle(z + 0.1j)

    return parts


def sparse_product(values, b, adjoint_a, adjoint_b):
    a = tf.SparseTensor(SPARSE_IDS[:, ::-1] if adjoint_a else SPARSE_IDS, values, [5, 5])
    b = tf.transpose(b) if adjoint_b else b
    return tf.sparse.sparse_dense_matmul(a, b, adjoint_a, adjoint_b)


quantization, signal = tf.quantization, tf.signal
WINDOW = {"strides": [[1, 1, 1, 1], [1, 2, 3, 1]], "padding": ["SAME", "VALID"]}
BITS = {"num_bits": [3, 8], "narrow_range": [False, True]}
add("lrn", tf.nn.lrn, np.float32(IMAGES), depth_radius=[1, 5], alpha=[0.3], beta=[0.75])
add(
    "patches",
    tf.image.extract_patches,
    IMAGES,
    sizes=[[1, 2, 3, 1]],
    rates=[[1, 1, 1, 1], [1, 3, 2, 1]],
    **WINDOW,
)
add(
    "argmax",
    lambda x, **options: tuple(tf.nn.max_pool_with_argmax(x, [1, 2, 3, 1], **options)),
    TIED,
    include_batch_in_index=[False, True],
    **WINDOW,
)
add(
    "crop",
    lambda x, boxes, **options: tf.image.crop_and_resize(x, boxes, [1, 0, 1, 1], **options),
    np.float32(IMAGES),
    BOXES,
    crop_size=[[4, 6], [1, 3]],
    method=["bilinear", "nearest"],
    extrapolation_value=[0.5],
)
add(
    "fixed range",
    quantization.fake_quant_with_min_max_args,
    LEVELS,
    min=[-0.5, 0.2],
    max=[0.5],
    **BITS,
)
for low, high in np.float32([[-0.3, 0.7], [0, 0]]):
    add(
        f"range to {high:.1f}", quantization.fake_quant_with_min_max_vars, LEVELS, low, high, **BITS
    )
add(
    "ranges",
    quantization.fake_quant_with_min_max_vars_per_channel,
    LEVELS,
    *np.float32([[-0.5, 0, -1], [0.5, 0, -0.25]]),
    **BITS,
)
add(
    "in_top_k",
    lambda x, k: tf.nn.in_top_k([0, 1, 2, 7, -1], x, k),
    np.float32([[1, 1, 0], [0, 1, np.inf], [3, 2, 1], [0, 0, 0], [0, 0, 0]]),
    k=[1, 2, 3],
)
add("sparse", sparse_product, normal(4), ROWS, adjoint_a=[False, True], adjoint_b=[False, True])
add("fft2d", spectrum(signal.fft2d), ROWS, ROWS[::-1].copy())
add("ifft2d", spectrum(signal.ifft2d), ROWS, ROWS[::-1].copy())
for name, x in (("odd", IMAGES), ("even", ROWS)):
    add(f"rfft {name}", lambda x: signal.irfft(signal.rfft(x) ** 2, x.shape[-1:]), np.float32(x))
    add(
        f"rfft2d {name}",
        lambda x: signal.irfft2d(signal.rfft2d(x) ** 2, x.shape[-2:]),
        np.float32(x),
    )
add("cross", tf.linalg.cross, IMAGES, TIED)
add("diag", tf.linalg.tensor_diag, ROWS)
add("ndtri", tf.math.ndtri, np.float64([0.01, 0.5, 0.8]))
add(
    "ctc",
    lambda x: tf.keras.losses.CTC()(np.int32([[1, 2], [2, 0]]), x),
    np.float32(normal(2, 6, 4)),
)


@pytest.mark.sampled(16)
@pytest.mark.parametrize("name", CASES)
def test_values_and_gradients(name):
    function, arrays = CASES[name]
    is_single = arrays[0].dtype == np.float32
    assert_ports(function, *arrays, tolerance=1e-4 if is_single else 1e-9)
