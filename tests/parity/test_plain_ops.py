"""The ops that docs/porting.md says need nothing from us: PyTorch's own match TensorFlow's."""

import operator
import re
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
import torch
import torch.nn.functional as F

from tfgrad_torch.testing import assert_matches_tf

# By TensorFlow's name: the PyTorch function, and the shapes of the arguments.
ONE, TWO, SQUARES = [(3, 4)], [(3, 4), (4,)], [(3, 3), (3, 3)]
SAME = {
    "add": (torch.add, TWO),
    "subtract": (torch.sub, TWO),
    "multiply": (torch.mul, TWO),
    "divide": (torch.div, TWO),
    "negative": (torch.neg, ONE),
    "square": (torch.square, ONE),
    "sign": (torch.sign, ONE),
    "exp": (torch.exp, ONE),
    "math.expm1": (torch.expm1, ONE),
    "math.log": (torch.log, ONE),
    "math.log1p": (torch.log1p, ONE),
    "sin": (torch.sin, ONE),
    "cos": (torch.cos, ONE),
    "tanh": (torch.tanh, ONE),
    "sigmoid": (torch.sigmoid, ONE),
    "math.erf": (torch.erf, ONE),
    "nn.relu": (F.relu, ONE),
    "nn.elu": (F.elu, ONE),
    "nn.gelu": (F.gelu, ONE),
    "nn.silu": (F.silu, ONE),
    "nn.softplus": (F.softplus, ONE),
    "nn.softmax": (lambda x: torch.softmax(x, -1), ONE),
    "nn.log_softmax": (lambda x: torch.log_softmax(x, -1), ONE),
    "matmul": (torch.matmul, SQUARES),
}
SPELLED_OUT = {
    "einsum": (
        lambda x, y: torch.einsum("ij,j->i", x, y),
        lambda x, y: tf.einsum("ij,j->i", x, y),
        TWO,
    ),
    "where": (lambda x, y: torch.where(x > y, x, y), lambda x, y: tf.where(x > y, x, y), TWO),
    "concat": (lambda *xs: torch.cat(xs, 1), lambda *xs: tf.concat(xs, 1), SQUARES),
    "stack": (lambda *xs: torch.stack(xs, 1), lambda *xs: tf.stack(xs, 1), SQUARES),
    "reshape": (lambda x: torch.reshape(x, [2, -1]), lambda x: tf.reshape(x, [2, -1]), ONE),
    "transpose": (lambda x: torch.permute(x, [1, 0]), lambda x: tf.transpose(x, [1, 0]), ONE),
    "tile": (lambda x: torch.tile(x, [2, 1]), lambda x: tf.tile(x, [2, 1]), ONE),
    "reduce_logsumexp": (lambda x: torch.logsumexp(x, 1), lambda x: tf.reduce_logsumexp(x, 1), ONE),
    "clip_by_value": (lambda x: torch.clamp(x, -1, 1), lambda x: tf.clip_by_value(x, -1, 1), ONE),
    "argmax": (lambda x: torch.argmax(x, 1), lambda x: tf.argmax(x, 1), ONE),
    "nn.leaky_relu": (lambda x: F.leaky_relu(x, 0.25), lambda x: tf.nn.leaky_relu(x, 0.25), ONE),
    "nn.sigmoid_cross_entropy_with_logits": (
        lambda z, x: F.binary_cross_entropy_with_logits(x, z, reduction="none"),
        tf.nn.sigmoid_cross_entropy_with_logits,
        SQUARES,
    ),
    "math.squared_difference": (lambda x, y: (x - y) ** 2, tf.math.squared_difference, TWO),
}
PLAIN = {
    name: (ours, operator.attrgetter(name)(tf), shapes) for name, (ours, shapes) in SAME.items()
} | SPELLED_OUT


# These agree to float32's precision only: see the last test.
ROUGH = ("nn.gelu", "nn.softplus")


@pytest.mark.parametrize("name", PLAIN)
@pytest.mark.parametrize("scale", [1, 15])
def test_pytorch_matches_with_zeros_and_ties(name, scale, draw):
    torch_fn, tf_fn, shapes = PLAIN[name]
    dtype = "float32" if name in ROUGH else "float64"
    inputs = [scale * draw.smooth(dtype, *shape, signed=True) for shape in shapes]
    assert_matches_tf(torch_fn, tf_fn, inputs, trials=16)


def test_the_guide_lists_these_and_no_others():
    page = (Path(__file__).parents[2] / "docs" / "porting.md").read_text(encoding="utf-8")
    section = page.split("\n## Ops that need nothing from us\n")[1].split("\n## ")[0]
    assert set(re.findall(r"`tf\.([\w.]+)`", section)) == set(PLAIN)


def test_the_default_slopes_of_leaky_relu_differ():
    assert F.leaky_relu(torch.tensor(-1.0)) == -0.01
    assert tf.nn.leaky_relu(-1.0) == -0.2


@pytest.mark.parametrize(("name", "x"), [("nn.gelu", 1.0), ("nn.softplus", 20.1)])
def test_two_activations_differ_in_the_ninth_place(name, x):
    torch_fn, tf_fn, _ = PLAIN[name]
    gap = torch_fn(torch.tensor(np.array(x))).item() - float(tf_fn(tf.constant(np.array(x))))
    assert 1e-9 < abs(gap) < 1e-8
