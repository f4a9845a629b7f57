"""Each pitfall in docs/porting.md: the obvious spelling's answer, TensorFlow's and ours."""

import operator
from typing import NamedTuple

import numpy as np
import pytest
import tensorflow as tf
import torch
import torch.nn.functional as F
from numpy import inf, nan

import tfgrad_torch as tg

from .harness import tensorflow_op

LOWEST, LARGEST = np.finfo("float64").min, np.finfo("float64").max
ERROR = "error"
ONES = np.ones((3, 1, 1))


class Pitfall(NamedTuple):
    ops: str
    # `call(op, x)`, for our op and TensorFlow's.
    call: object
    obvious: object
    x: list
    # "value" or "gradient", with an upstream gradient of ones.
    what: str
    wrong: object
    right: object


def ids(*values):
    return torch.tensor(values)


def scattered(reduce, *segments, size=1):
    return lambda x: x.new_zeros(size).scatter_reduce(
        0, ids(*segments), x, reduce, include_self=False
    )


def where(condition, x):
    return (torch if torch.is_tensor(x) else tf).where(condition, x, 0)


def single(x):
    return x.float() if torch.is_tensor(x) else tf.cast(x, tf.float32)


def of_both(op, x):
    return op(x[0], x[1])


def of_itself(op, x):
    return op(x)


# fmt: off
PITFALLS = [
    Pitfall("divide_no_nan div_no_nan", of_both, lambda x: torch.where(x[1] == 0, 0, x[0] / x[1]),
            [1, 0], "gradient", [nan, nan], [0, 0]),
    Pitfall("multiply_no_nan mul_no_nan", of_both, lambda x: x[0] * x[1],
            [inf, 0], "value", nan, 0),
    Pitfall("reciprocal_no_nan", of_itself, lambda x: torch.where(x == 0, 0, 1 / x),
            [0], "gradient", [nan], [0]),
    Pitfall("xlogy", of_both, lambda x: torch.xlogy(*x), [0, nan], "value", nan, 0),
    Pitfall("xlogy", lambda op, x: op(np.float64(0), x), lambda x: torch.xlogy(0, x),
            [0], "gradient", [nan], [0]),
    Pitfall("xlog1py", lambda op, x: op(np.float64(0), x), lambda x: torch.special.xlog1py(0, x),
            [-1], "gradient", [nan], [0]),
    Pitfall("xdivy", of_both, lambda x: torch.where(x[0] == 0, 0, x[0] / x[1]),
            [0, 0], "gradient", [nan, nan], [0, 0]),
    Pitfall("nextafter", of_both, lambda x: torch.nextafter(*x),
            [1, 1], "gradient", [0, 0], [1, 0]),
    Pitfall("maximum", of_both, lambda x: torch.maximum(*x), [1, 1], "gradient", [.5, .5], [1, 0]),
    Pitfall("minimum", of_both, lambda x: torch.minimum(*x), [1, 1], "gradient", [.5, .5], [1, 0]),
    Pitfall("floormod mod", of_both, lambda x: torch.remainder(*x),
            [1, 0.1], "gradient", [1, -9], [1, -10]),
    Pitfall("pow", of_both, lambda x: torch.pow(*x), [-2, 2], "gradient", [-4, nan], [-4, 0]),
    Pitfall("abs", of_itself, torch.abs, [nan], "gradient", [0], [nan]),
    Pitfall("sqrt", lambda op, x: where(x > 0, op(x)), lambda x: where(x > 0, x.sqrt()),
            [0, -1, 4], "gradient", [nan, nan, 0.25], [0, 0, 0.25]),
    Pitfall("rsqrt", lambda op, x: where(x > 0, op(x)), lambda x: where(x > 0, x.rsqrt()),
            [0], "gradient", [nan], [0]),
    Pitfall("reciprocal", lambda op, x: where(x > 0, op(x)), lambda x: where(x > 0, 1 / x),
            [0], "gradient", [nan], [0]),
    Pitfall("floor", of_itself, torch.floor, [1.5], "gradient", [0], None),
    Pitfall("ceil", of_itself, torch.ceil, [1.5], "gradient", [0], None),
    Pitfall("round", of_itself, torch.round, [1.5], "gradient", [0], None),

    Pitfall("reduce_sum", lambda op, x: op(x, []), lambda x: x.sum([]), [1, 2], "value", 3, [1, 2]),
    Pitfall("reduce_mean", lambda op, x: op(x, []), lambda x: x.mean([]),
            [1, 2], "value", 1.5, [1, 2]),
    Pitfall("reduce_max", lambda op, x: op(x, 0), lambda x: x.max(0).values,
            [1, 1], "gradient", [1, 0], [.5, .5]),
    Pitfall("reduce_min", lambda op, x: op(x, 0), lambda x: x.min(0).values,
            [1, 1], "gradient", [1, 0], [.5, .5]),
    Pitfall("reduce_max", lambda op, x: op(x, 0), lambda x: x.amax(0), [], "value", ERROR, -inf),
    Pitfall("reduce_min", lambda op, x: op(x, 0), lambda x: x.amin(0), [], "value", ERROR, inf),
    Pitfall("reduce_prod", of_itself, torch.prod,
            [1e-200, 1e-200], "gradient", [0, 0], [1e-200, 1e-200]),
    Pitfall("reduce_variance", of_itself, torch.var, [1, 3], "value", 2, 1),
    Pitfall("reduce_std", of_itself, torch.std, [1, 3], "value", 2**0.5, 1),
    Pitfall("reduce_euclidean_norm norm", of_itself, torch.linalg.vector_norm,
            [0, 0], "gradient", [0, 0], [nan, nan]),
    Pitfall("l2_normalize", of_itself, lambda x: F.normalize(x, dim=0),
            [3e-8, 4e-8], "value", [0.6, 0.8], [0.03, 0.04]),
    Pitfall("clip_by_norm", lambda op, x: op(x, np.float64(1e-7)),
            lambda x: x[None].renorm(2, 0, 1e-7)[0], [3e-7], "value", [7.5e-8], [1e-7]),
    Pitfall("cumsum", lambda op, x: op(x, exclusive=True), lambda x: x.cumsum(0) - x,
            [1, 1e20], "value", [0, 0], [0, 1]),
    Pitfall("cumprod", lambda op, x: op(x, exclusive=True), lambda x: x.cumprod(0) / x,
            [2, 0], "value", [1, nan], [1, 2]),
    Pitfall("top_k", lambda op, x: op(x, 2).indices, lambda x: x.topk(2).indices,
            [0, 0, 0, 0], "value", [2, 3], [0, 1]),
    Pitfall("nth_element", lambda op, x: op(x, 1), lambda x: x.kthvalue(2).values,
            [5, 5, 1], "gradient", [1, 0, 0], [.5, .5, 0]),
    Pitfall("softmax_cross_entropy_with_logits", lambda op, x: op(np.zeros(2), x),
            lambda x: F.cross_entropy(x, torch.zeros_like(x)),
            [0, 0], "gradient", [0, 0], [.5, .5]),

    Pitfall("gather", lambda op, x: op(x, [-1]), lambda x: x[ids(-1)], [1, 2], "value", [2], ERROR),
    Pitfall("gather_nd", lambda op, x: op(x, [[-1]]), lambda x: x[ids([-1]).unbind(-1)],
            [1, 2], "value", [2], ERROR),
    Pitfall("scatter_nd", lambda op, x: op([[1], [0], [1]], x, [2]),
            lambda x: x.new_zeros(2).index_put((ids(1, 0, 1),), x),
            [5, 6, 7], "value", [6, 7], [6, 12]),
    Pitfall("tensor_scatter_nd_add", lambda op, x: op(np.zeros(2), [[1], [0], [1]], x),
            lambda x: x.new_zeros(2).index_put((ids(1, 0, 1),), x.new_zeros(2)[ids(1, 0, 1)] + x),
            [5, 6, 7], "value", [6, 7], [6, 12]),
    Pitfall("tensor_scatter_nd_update", lambda op, x: op(np.zeros(2), [[-1]], x),
            lambda x: x.new_zeros(2).index_put((ids(-1),), x), [5], "value", [0, 5], ERROR),
    Pitfall("one_hot", lambda op, x: op(-1, 2), lambda x: F.one_hot(ids(-1), 2),
            [], "value", ERROR, [0, 0]),
    Pitfall("dynamic_partition", lambda op, x: op(x, [0, 2], 2)[0], lambda x: x[ids(0, 2) == 0],
            [1, 2], "value", [1], ERROR),
    Pitfall("dynamic_stitch parallel_dynamic_stitch", lambda op, x: op([[0, 0]], [x]),
            lambda x: x.new_zeros(1).index_put((ids(0, 0),), x),
            [5, 7], "gradient", [1, 1], [0, 1]),

    Pitfall("segment_sum", lambda op, x: op(x, [1, 0]), scattered("sum", 1, 0, size=2),
            [1, 2], "value", [2, 1], ERROR),
    Pitfall("segment_mean", lambda op, x: op(x, [0, 0]),
            lambda x: x.new_zeros(1).scatter_reduce(0, ids(0, 0), x, "mean"),
            [3, 3], "value", [2], [3]),
    Pitfall("segment_max", lambda op, x: op(x, [0, 0]), scattered("amax", 0, 0),
            [0, -1], "gradient", [.5, 0], [1, 0]),
    Pitfall("segment_min", lambda op, x: op(x, [0, 0]), scattered("amin", 0, 0),
            [0, 1], "gradient", [.5, 0], [1, 0]),
    Pitfall("segment_prod", lambda op, x: op(x, [1]), scattered("prod", 1, size=2),
            [3], "value", [0, 3], [1, 3]),
    Pitfall("unsorted_segment_prod", lambda op, x: op(x, [1], 2), scattered("prod", 1, size=2),
            [3], "value", [0, 3], [1, 3]),
    Pitfall("unsorted_segment_sum unsorted_segment_mean unsorted_segment_sqrt_n",
            lambda op, x: op(x, [0, -1], 1), lambda x: x.new_zeros(1).index_add(0, ids(0, -1), x),
            [1, 2], "value", ERROR, [1]),
    Pitfall("unsorted_segment_max", lambda op, x: op(x, [1], 2), scattered("amax", 1, size=2),
            [3], "value", [0, 3], [LOWEST, 3]),
    Pitfall("unsorted_segment_min", lambda op, x: op(x, [1], 2), scattered("amin", 1, size=2),
            [3], "value", [0, 3], [LARGEST, 3]),
    Pitfall("nn.conv1d", lambda op, x: op(x[None, :, None], ONES, 2, "SAME")[0, :, 0],
            lambda x: F.conv1d(x[None], x.new_ones(1, 1, 3), stride=2, padding=1)[0], [1, 2, 3, 4],
            "value", [3, 9], [6, 7]),
    Pitfall("nn.conv1d_transpose", lambda op, x: op(x[None, :, None], ONES, [1, 4, 1], 2)[0, :, 0],
            lambda x: F.conv_transpose1d(x[None], x.new_ones(1, 1, 3), None, 2, 1, 1)[0], [1, 2],
            "value", [1, 3, 2, 2], [1, 1, 3, 2]),
    Pitfall("nn.max_pool1d", lambda op, x: op(x[None, :, None], 3, 2, "SAME")[0, :, 0],
            lambda x: F.max_pool1d(x[None], 3, 2, 1)[0], [1, 2, 3, 4], "value", [2, 4], [3, 4]),
    Pitfall("nn.avg_pool1d", lambda op, x: op(x[None, :, None], 3, 1, "SAME")[0, :, 0],
            lambda x: F.avg_pool1d(x[None], 3, 1, 1)[0], [3, 3, 3], "value", [2, 3, 2],
            [3, 3, 3]),
    Pitfall("nn.max_pool3d",
            lambda op, x: op(single(x)[None, :, None, None, None], [2, 1, 1], 1, "VALID"),
            lambda x: F.max_pool3d(x.view(1, 2, 1, 1), [2, 1, 1]), [0, 0], "gradient", [1, 0],
            [1, 1]),
    Pitfall("nn.selu", lambda op, x: op(x), F.selu, [0], "gradient", [1.7580993], [1.050701]),
    Pitfall("nn.moments", lambda op, x: op(x, [0])[1], torch.var, [1, 3], "value", 2, 1),
    Pitfall("nn.weighted_cross_entropy_with_logits", lambda op, x: op(np.ones(1), x, 3.0),
            lambda x: F.binary_cross_entropy_with_logits(x, x.new_ones(1),
                                                         pos_weight=x.new_tensor(3)),
            [0], "gradient", [-1.5], [0]),
    Pitfall("keras.losses.binary_crossentropy", lambda op, x: op([1.0], x),
            lambda x: F.binary_cross_entropy(x, x.new_ones(1)), [0], "value", 100, 16.1180957),
    Pitfall("image.resize", lambda op, x: op(x[None, :, None], [1, 2], "nearest")[0, :, 0],
            lambda x: F.interpolate(x[None, None], 2)[0, 0], [0, 1, 2, 3], "value", [0, 2],
            [1, 3]),
    Pitfall("v1.image.resize_bilinear",
            lambda op, x: op(x[None, None, :, None], [1, 4])[0, 0, :, 0],
            lambda x: F.interpolate(x[None, None], 4, mode="linear")[0, 0], [0, 1], "value",
            [0, 0.25, 0.75, 1], [0, 0.5, 1, 1]),
    Pitfall("v1.where", lambda op, x: op([True, False], x, -x),
            lambda x: torch.where(ids(1, 0) > 0, x, -x), [[1, 2], [3, 4]], "value",
            [[1, -2], [3, -4]], [[1, 2], [-3, -4]]),
    Pitfall("unique", lambda op, x: op(x).y, torch.unique, [3, 1, 3, 2], "value", [1, 2, 3],
            [3, 1, 2]),
    Pitfall("split", lambda op, x: op(x, 2)[0], lambda x: x.split(2)[0], [1, 2, 3, 4, 5, 6],
            "value", [1, 2], [1, 2, 3]),
    Pitfall("pad", lambda op, x: op(x, [[1, 0], [0, 0]]), lambda x: F.pad(x, [1, 0, 0, 0]), [[1]],
            "value", [[0, 1]], [[0], [1]]),
    Pitfall("linalg.eigh", lambda op, x: op(x)[1], lambda x: torch.linalg.eigh(x)[1],
            [[1, 0], [0, 1]], "gradient", [[nan, nan], [nan, nan]], [[0, 0], [0, 0]]),
]
# fmt: on

each_pitfall = pytest.mark.parametrize(
    ("name", "pitfall"),
    [pytest.param(name, p, id=name) for p in PITFALLS for name in p.ops.split()],
)


def in_pytorch(function, pitfall):
    x = torch.tensor(pitfall.x, dtype=torch.float64, requires_grad=True)
    y = function(x)
    result = y if pitfall.what == "value" else tg.gradients(y, x)[0]
    return None if result is None else result.detach().numpy()


def in_tensorflow(function, pitfall):
    x = tf.constant(np.array(pitfall.x, "float64"))
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = function(x)
    result = y if pitfall.what == "value" else tape.gradient(y, x)
    return None if result is None else tf.convert_to_tensor(result).numpy()


def assert_gives(run, function, pitfall, expected):
    if expected is ERROR:
        with pytest.raises((IndexError, RuntimeError, ValueError, tf.errors.InvalidArgumentError)):
            run(function, pitfall)
    elif expected is None:
        assert run(function, pitfall) is None
    else:
        expected = np.array(expected, "float64")
        np.testing.assert_allclose(run(function, pitfall).astype("float64"), expected, strict=True)


@each_pitfall
def test_the_obvious_spelling_and_ours(name, pitfall):
    assert pitfall.wrong != pitfall.right
    assert_gives(in_pytorch, pitfall.obvious, pitfall, pitfall.wrong)
    assert_gives(
        in_pytorch, lambda x: pitfall.call(operator.attrgetter(name)(tg), x), pitfall, pitfall.right
    )


@each_pitfall
def test_tensorflow(name, pitfall):
    """It gives the right-hand answer, or in the release table's cases that of `compat`."""
    expected = pitfall.right
    if name in ("norm", "reduce_euclidean_norm", "dynamic_stitch", "parallel_dynamic_stitch"):
        ours = getattr(tg.compat(tf.__version__), name)
        expected = in_pytorch(lambda x: pitfall.call(ours, x), pitfall)
    assert_gives(in_tensorflow, lambda x: pitfall.call(tensorflow_op(name), x), pitfall, expected)
