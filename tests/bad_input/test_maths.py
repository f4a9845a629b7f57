"""Bad input to the pointwise ops, reductions, norms, scans, selections and the loss."""

import torch
from expecttest import assert_expected_inline

import tfgrad_torch as tg

from .test_native_ops import errors

X = torch.ones(2, 3)
META = torch.ones(2, 3, device="meta")
loss = tg.softmax_cross_entropy_with_logits


def test_axes_and_ranks_out_of_range():
    actual = errors(
        lambda: tg.reduce_sum(X, 2),
        lambda: tg.reduce_max(X, [0, -3]),
        lambda: tg.reduce_prod(1.0, 0),
        lambda: tg.norm(X, axis=(0, 2)),
        lambda: tg.l2_normalize(X, 5),
        lambda: tg.clip_by_norm(X, 1, [-3]),
        lambda: tg.cumsum(1.0),
        lambda: tg.cumprod(X, 2),
        lambda: loss(X, X, axis=2),
        lambda: tg.nth_element(X, 3),
        lambda: tg.nth_element(X, -1),
    )
    assert_expected_inline(
        actual,
        """\
IndexError: reduce_sum: axis is 2, which is out of range for rank 2
IndexError: reduce_max: axis is -3, which is out of range for rank 2
IndexError: reduce_prod: axis is 0, which is out of range for rank 0
IndexError: norm: axis is 2, which is out of range for rank 2
IndexError: l2_normalize: axis is 5, which is out of range for rank 2
IndexError: clip_by_norm: axes is -3, which is out of range for rank 2
IndexError: cumsum: axis is 0, which is out of range for rank 0
IndexError: cumprod: axis is 2, which is out of range for rank 2
IndexError: softmax_cross_entropy_with_logits: axis is 2, which is out of range for rank 2
IndexError: nth_element: n is 3, but the last axis of input has 3 elements
IndexError: nth_element: n is -1, but the last axis of input has 3 elements""",
    )


def test_shapes_and_values_that_do_not_fit():
    actual = errors(
        lambda: tg.maximum(X, X.T),
        lambda: tg.squared_difference(X, X.T),
        lambda: tg.floormod([1, 2], [3, 0]),
        lambda: tg.floormod(torch.ones(2, dtype=torch.uint64), 0),
        lambda: tg.pow([1, 2], -1),
        lambda: tg.reduce_mean(X, [1, -1]),
        lambda: tg.norm(X, "fro"),
        lambda: tg.norm(X, 0, axis=1),
        lambda: tg.norm(X, 3, axis=[0, 1]),
        lambda: tg.norm(X, axis=[]),
        lambda: tg.l2_normalize(X, axis=0, dim=1),
        lambda: tg.clip_by_norm(X[0], X),
        lambda: tg.top_k(X, 4),
        lambda: tg.top_k(X, -1),
        lambda: tg.top_k(1.0),
        lambda: tg.top_k(torch.ones(40000), index_type=torch.int16),
        lambda: tg.nth_element(1.0, 0),
        lambda: loss([0, 2], X),
        lambda: loss(1.0, 1.0),
    )
    assert_expected_inline(
        actual,
        """\
ValueError: maximum: x of shape [2, 3] and y of shape [3, 2] do not broadcast
ValueError: squared_difference: x of shape [2, 3] and y of shape [3, 2] do not broadcast
ValueError: floormod: y[1] is 0, but an integer divisor must not be 0
ValueError: floormod: y is 0, but an integer divisor must not be 0
ValueError: pow: y is -1, but an integer exponent must not be negative
ValueError: reduce_mean: axis is [1, -1], which repeats an axis
ValueError: norm: ord is 'fro', but for a vector must be 'euclidean' or a positive number
ValueError: norm: ord is 0, but for a vector must be 'euclidean' or a positive number
ValueError: norm: ord is 3, but for a matrix must be 'euclidean', 'fro', 1, 2 or inf
ValueError: norm: axis is [], but must be None, one axis or a pair
ValueError: l2_normalize: axis is 0 and dim is 1, but only one may be given
ValueError: clip_by_norm: clip_norm of shape [2, 3] does not broadcast to the shape of t, [3]
ValueError: top_k: k is 4, but the last axis of input has 3 elements
ValueError: top_k: k is -1, but must be at least 0
ValueError: top_k: input must have at least one axis, but has shape []
ValueError: top_k: index_type is int16, but the last axis of input has 40000 elements
ValueError: nth_element: input must have at least one axis, but has shape []
ValueError: softmax_cross_entropy_with_logits: labels of shape [2] does not broadcast to the shape of logits, [2, 3]
ValueError: softmax_cross_entropy_with_logits: logits must have at least one axis, but has shape []""",
    )


def test_types():
    actual = errors(
        lambda: tg.sqrt([1, 4]),
        lambda: tg.pow(X.int(), 0.5),
        lambda: tg.reduce_sum(X, 1.0),
        lambda: tg.reduce_sum(X, True),
        lambda: tg.reduce_std(X.int()),
        lambda: tg.cumsum(X, [0]),
        lambda: tg.top_k(X, 2.0),
        lambda: tg.top_k(X, index_type=torch.float32),
        lambda: tg.clip_by_norm(X, 1j),
        lambda: loss(X.cfloat(), X),
    )
    assert_expected_inline(
        actual,
        """\
TypeError: sqrt: x has dtype int32, but must be one of float16, bfloat16, float32, float64, complex64, complex128
TypeError: pow: y is 0.5, which does not fit the dtype int32
TypeError: reduce_sum: axis must be an integer, but is 1.0
TypeError: reduce_sum: axis must be an integer, but is True
TypeError: reduce_std: input_tensor has dtype int32, but must be one of float16, bfloat16, float32, float64, complex64, complex128
TypeError: cumsum: axis must be an integer, but is [0]
TypeError: top_k: k must be an integer, but is 2.0
TypeError: top_k: index_type is torch.float32, but must be one of int16, int32, int64
TypeError: clip_by_norm: clip_norm is 1j, which does not fit the dtype float32
TypeError: softmax_cross_entropy_with_logits: labels has dtype complex64, but must be one of float16, bfloat16, float32, float64, int8, int16, int32, int64, uint8, uint16, uint32, uint64, bool""",
    )


def test_mixed_devices():
    actual = errors(
        lambda: tg.pow(X, META),
        lambda: tg.clip_by_norm(META, X),
        lambda: loss(X, META),
    )
    assert_expected_inline(
        actual,
        """\
ValueError: pow: y is on meta, but x is on cpu
ValueError: clip_by_norm: clip_norm is on cpu, but t is on meta
ValueError: softmax_cross_entropy_with_logits: labels is on cpu, but logits is on meta""",
    )
