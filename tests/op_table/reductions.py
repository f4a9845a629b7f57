"""Rows for the ops that work along axes: reductions, norms, scans, selection and the loss."""

from dataclasses import replace
from math import log

import torch

from .row import COMPLEX, FLOATS, INTEGERS, OpRow, Sample, Value, data, inf, nan, real_dtype

INEXACT, REAL, NUMBERS = FLOATS + COMPLEX, FLOATS + INTEGERS, FLOATS + COMPLEX + INTEGERS


def case(x, *args, out, dx, g=None, dtypes=None, release=None, **kwargs):
    return Value(Sample(data(x), *args, **kwargs), out, [dx], g, dtypes, release)


def batched(value, times=37):
    """The same case in each sample of a batch. Its axes must count from the end."""

    def stack(values):
        if values is None or isinstance(values, tuple):
            return values and tuple(map(stack, values))
        return torch.stack([torch.as_tensor(values, dtype=torch.float64)] * times)

    return replace(
        value,
        sample=value.sample.map(stack),
        out=stack(value.out),
        grads=[stack(grad) for grad in value.grads],
        upstream=stack(value.upstream),
    )


def along_axes(name, dtypes, samples, values, **options):
    return OpRow(name, dtypes, samples, values, [batched], **options)


def spread_samples(make):
    """Every group has several elements, so that none has a variance of 0."""
    yield Sample(make(2 + make.scale, 2, signed=True), 0)
    yield Sample(make(2, 2, signed=True))
    yield Sample(make(2, 2, 2), [2, -3], keepdims=True)
    yield Sample(make(0, 2), 1)


def reduction_samples(make):
    yield from spread_samples(make)
    yield Sample(make(2, signed=True), [])
    yield Sample(make())


def extreme_values(sign):
    """Cases for reduce_max, or for reduce_min with a sign of -1."""
    low, high = 2 - sign, 2 + sign
    yield case([high, low, high], -1, out=high, dx=[0.5, 0, 0.5])
    yield case([[high, high], [low, high]], [-1, -2], out=high, dx=[[1, 1], [0, 1]], g=3)
    yield case([[1, 2], [3, 4]], [], out=[[1, 2], [3, 4]], dx=[[1, 1], [1, 1]])
    yield case([1, nan], [], out=[1, nan], dx=[1, nan])
    yield case([1, nan, 2], -1, out=nan, dx=[nan] * 3)
    yield case([low, high], -1, out=high, dx=[nan, inf], g=inf)
    yield case([-sign * inf] * 2, -1, keepdims=True, out=[-sign * inf], dx=[0.5, 0.5])
    yield case([], -1, out=-sign * inf, dx=[])


def euclidean_values(at_zero, **axis):
    yield case([3, 0, 4], **axis, out=5, dx=[3, 0, 4], g=5)
    yield case([0, 0], **axis, out=0, dx=[at_zero] * 2, dtypes=REAL)
    yield case([inf, 1], **axis, out=inf, dx=[nan, 0])
    # The squares overflow float16.
    yield case([384, -512], **axis, out=640, dx=[3, -4], g=5, dtypes=INEXACT)


def euclidean_norm_values(at_zero):
    yield from euclidean_values(at_zero, axis=-1)
    yield case([-3, 4], [], out=[3, 4], dx=[-1, 1])
    yield case([], -1, out=0, dx=[])


def norm_samples(make):
    yield Sample(make(2 + make.scale, 2, signed=True), axis=0)
    yield Sample(make())
    yield Sample(make(0, 2), axis=1)
    for order in (1, 2, 2.5, inf):
        yield Sample(make(3, signed=True), order, keepdims=True)
    for order in ("fro", 1, 2, inf):
        yield Sample(make(2, 1, 3, signed=True), order, (2, 0))


def norm_values(at_zero):
    yield from euclidean_values(at_zero, axis=-1)
    matrix, pair = [[1, -4], [2, 3]], (-2, -1)
    for value in (
        case([0, 0], axis=-1, out=0, dx=[0, 0], g=0),
        case([-1, 0, 2], 1, -1, out=3, dx=[-1, 0, 1]),
        case([-2, 1, 2], inf, -1, out=2, dx=[-0.5, 0, 0.5]),
        case([1, -4], 0.5, -1, out=9, dx=[3, -1.5]),
        case(matrix, 1, pair, out=7, dx=[[0, -1], [0, 1]]),
        case(matrix, inf, pair, out=5, dx=[[0.5, -0.5], [0.5, 0.5]]),
        case([[1, 0], [0, 1]], 2, pair, out=1, dx=[[0.5, 0], [0, 0.5]]),
        case([[1, 0], [0, nan]], 2, pair, out=nan, dx=[[nan, nan], [nan, nan]]),
    ):
        yield replace(value, dtypes=FLOATS)


def clip_samples(make):
    yield Sample(make(2 + make.scale, 2, signed=True), 0.25, 0)
    yield Sample(make(2, 2), make(2, 1) * data([[0.25], [9]]).to(make.dtype), [1])
    yield Sample(make(), 9)
    yield Sample(make(0, 2), 1.0)


def clip_values(unbounded, unbounded_dx):
    yield case([0, 4], 2, -1, out=[0, 2], dx=[0.5, 0])
    yield case([0, 4], 4, -1, out=[0, 4], dx=[1, 0])
    yield case([3, 4], 8, -1, out=[3, 4], dx=[1, 1])
    yield case([0, 0], 2, -1, out=[0, 0], dx=[1, 1])
    yield case([3, 4], -1, -1, out=[0, 0], dx=[0, 0])
    yield case([3, 4], inf, -1, out=unbounded, dx=unbounded_dx)
    yield Value(Sample(data([0, 4]), data([2]), -1), [0, 2], [[0.5, 0], [1]])


def scan_samples(make):
    yield Sample(make(2 + make.scale, 2, signed=True), exclusive=True, reverse=True)
    yield Sample(make(2, 3, signed=True), 1)
    yield Sample(make(3), exclusive=True)
    yield Sample(make(3), -1, reverse=True)
    yield Sample(make(0, 2), exclusive=True)


def cumprod_values(is_exact):
    def at_zero(exact):
        return exact if is_exact else 0

    yield case([2, 0, 3], -1, out=[2, 0, 0], dx=[1, at_zero(8), 0])
    yield case([2, 0, 3, 0, 5], -1, out=[2, 0, 0, 0, 0], dx=[1, at_zero(8), 0, 0, 0])
    yield case([2, 0, 3], -1, True, True, out=[0, 3, 1], dx=[0, at_zero(3), 1])
    yield case([2, 3, 4], -1, True, out=[1, 2, 6], dx=[4, 2, 0])
    yield case([2, 3, 4], -1, reverse=True, out=[24, 12, 4], dx=[12, 12, 10])


def top_k_samples(make):
    yield Sample(make(2 + make.scale, 4, signed=True), 2)
    yield Sample(make(2, 3), 3)
    yield Sample(make(4))
    yield Sample(make(0, 3), 2)
    yield Sample(make(2), 0)


def nth_element_samples(make):
    yield Sample(make(2, 2 + make.scale, signed=True), 1)
    yield Sample(make(4), 0, reverse=True)
    yield Sample(make(0, 3), 2)


def cross_entropy_samples(make):
    """The rule is the true derivative only for labels that sum to 1."""
    n = 2 + make.scale
    yield Sample(make(n, 2).softmax(-1), make(n, 2, signed=True))
    yield Sample(make(2, 3).softmax(0), make(2, 3), axis=0)
    yield Sample(make(3).softmax(0), make(2, 3))
    yield Sample(make(0, 2), make(0, 2))


def cross_entropy(labels, logits, out, d_labels, d_logits):
    return Value(Sample(data(labels), data(logits)), out, [d_labels, d_logits])


OPS = [
    along_axes(
        "reduce_sum",
        NUMBERS,
        reduction_samples,
        [
            case([[1, 2], [3, 4]], -2, out=[4, 6], dx=[[1, 2], [1, 2]], g=[1, 2]),
            case([1, 2], [], out=[1, 2], dx=[1, 1]),
            case([], -1, keepdims=True, out=[0], dx=[]),
            case([1] * 5120, -1, out=5120, dx=[1] * 5120),
        ],
    ),
    along_axes(
        "reduce_mean",
        NUMBERS,
        reduction_samples,
        [
            case([[100, 2], [120, 4]], -2, out=[110, 3], dx=[[0.5, 1], [0.5, 1]], g=[1, 2]),
            case([1, 2], [], out=[1, 2], dx=[1, 1]),
            case([], -1, out=nan, dx=[]),
            case([], -1, out=0, dx=[], dtypes=INTEGERS),
            case([-1, -2], -1, out=-1, dx=None, dtypes=INTEGERS[:4]),
        ],
    ),
    along_axes(
        "reduce_prod",
        NUMBERS,
        reduction_samples,
        [
            case([0, 2, 3], -1, out=0, dx=[6, 0, 0]),
            case([0, 0, 3], -1, out=0, dx=[0, 0, 0]),
            case([[1, 2], [3, 4]], [-1, -2], out=24, dx=[[24, 12], [8, 6]]),
            case([2, 0], [], out=[2, 0], dx=[1, 1]),
            case([], -1, out=1, dx=[]),
            case([inf, 2], -1, out=inf, dx=[2, inf]),
            case([2**-100] * 2, -1, out=0, dx=[2**-100] * 2, dtypes=FLOATS[1:3]),
        ],
        with_inductor=True,
    ),
    along_axes("reduce_min", REAL, reduction_samples, list(extreme_values(-1))),
    along_axes("reduce_max", REAL, reduction_samples, list(extreme_values(1))),
    along_axes(
        "reduce_variance",
        INEXACT,
        reduction_samples,
        [
            case([1, 5], -1, out=4, dx=[-2, 2]),
            case([1, 5], [], out=[0, 0], dx=[0, 0]),
            case([], -1, out=nan, dx=[]),
        ],
        result_dtype=real_dtype,
    ),
    along_axes(
        "reduce_std",
        INEXACT,
        spread_samples,
        [
            case([1, 5], -1, out=2, dx=[-0.5, 0.5]),
            case([3, 3], -1, out=0, dx=[nan, nan]),
            case([3, 3], -1, out=0, dx=[0, 0], g=0),
        ],
        result_dtype=real_dtype,
    ),
    along_axes(
        "reduce_euclidean_norm", NUMBERS, reduction_samples, list(euclidean_norm_values(nan))
    ),
    along_axes(
        "reduce_euclidean_norm",
        NUMBERS,
        reduction_samples,
        list(euclidean_norm_values(0)),
        release="2.22",
    ),
    along_axes("norm", INEXACT, norm_samples, list(norm_values(nan))),
    along_axes(
        "norm",
        INEXACT,
        lambda make: [next(norm_samples(make))],
        list(norm_values(0)),
        release="2.22",
    ),
    along_axes(
        "l2_normalize",
        INEXACT,
        lambda make: [
            Sample(make(2 + make.scale, 2, signed=True), 0),
            Sample(make(2, 2)),
            Sample(make(2), epsilon=100.0),
            Sample(make(0, 2), 1),
        ],
        [
            case([0, 4], -1, out=[0, 1], dx=[0.25, 0]),
            case([0, 0], -1, 0.25, out=[0, 0], dx=[2, 2]),
            case([3e-8, 4e-8], -1, out=[0.03, 0.04], dx=[1e6, 1e6], dtypes=FLOATS[1:] + COMPLEX),
        ],
    ),
    along_axes("clip_by_norm", FLOATS, clip_samples, list(clip_values([nan] * 2, [nan] * 2))),
    along_axes(
        "clip_by_norm", FLOATS, clip_samples, list(clip_values([3, 4], [1, 1])), release="2.22"
    ),
    OpRow(
        "clip_by_value",
        REAL,
        lambda make: [
            Sample(make(2 + make.scale, 2), make(2, high=1), make(low=1.5)),
            Sample(make(3), 1, 2),
            Sample(make(0, 2), 1, 2),
        ],
        [
            case([0, 1, 2, 3], 1, 2, out=[1, 1, 2, 2], dx=[0, 1, 1, 0]),
            case([0, 0.5, 1, 3], 0, 1, out=[0, 0.5, 1, 1], dx=[1, 1, 1, 0]),
            case([0, 3], 2, 1, out=[2, 2], dx=[0, 0]),
        ],
    ),
    OpRow(
        "linalg.global_norm",
        FLOATS,
        lambda make: [Sample([make(2 + make.scale, 2), None, make()]), Sample([make(0), make(2)])],
        [Value(Sample([data([3]), None, data(4)]), 5, [[3], 4], 5)],
    ),
    OpRow(
        "clip_by_global_norm",
        FLOATS,
        lambda make: [
            Sample([make(2 + make.scale, 2), make()], 0.5),
            Sample([make(2)], make() * 9),
            Sample([make(2)], 0.5, make()),
        ],
        [Value(Sample([data([0]), data(4)], 2), ([0], 2, 4), [[0.5], 1])],
    ),
    along_axes(
        "cumsum",
        NUMBERS,
        scan_samples,
        [
            case([1, 2, 4], -1, out=[1, 3, 7], dx=[3, 2, 1]),
            case([1, 2, 4], -1, exclusive=True, out=[0, 1, 3], dx=[2, 1, 0]),
            case([1, 2, 4], -1, reverse=True, out=[7, 6, 4], dx=[1, 2, 3]),
            case([[1], [2], [4]], -2, True, True, out=[[6], [4], [0]], dx=[[0], [1], [2]]),
            # Subtracting each element from its inclusive sum would give NaN.
            case([1, inf], -1, exclusive=True, out=[0, 1], dx=[1, 0], g=[inf, 1]),
        ],
    ),
    along_axes("cumprod", NUMBERS, scan_samples, list(cumprod_values(is_exact=True))),
    along_axes(
        "cumprod", NUMBERS, scan_samples, list(cumprod_values(is_exact=False)), release="2.21"
    ),
    along_axes(
        "top_k",
        REAL,
        top_k_samples,
        [
            case([0, 0, 0, 0], 2, out=([0, 0], [0, 1]), dx=[1, 1, 0, 0]),
            case([1, 3, 3], out=([3], [1]), dx=[0, 1, 0]),
            case([2, 1, 3, 2], 3, out=([3, 2, 2], [2, 0, 3]), dx=[2, 0, 1, 3], g=[1, 2, 3]),
            case(
                [1, nan, inf, nan, 0, 0], 3, out=([nan, nan, inf], [1, 3, 2]), dx=[0, 1, 1, 1, 0, 0]
            ),
            case([-0.0, 0, -1], out=([0], [0]), dx=[inf, 0, 0], g=[inf]),
        ],
        with_inductor=True,
    ),
    along_axes(
        "nth_element",
        REAL,
        nth_element_samples,
        [
            case([5, 5, 1], 1, out=5, dx=[0.5, 0.5, 0]),
            case([5, 5, 1], 2, True, out=1, dx=[0, 0, 1]),
            case([nan, 2, 1], 1, out=2, dx=[0, 1, 0]),
            case([nan, 2, 1], 2, out=nan, dx=[nan] * 3),
            case([2, 1], 0, out=1, dx=[nan, inf], g=inf),
        ],
    ),
    along_axes(
        "softmax_cross_entropy_with_logits",
        FLOATS,
        cross_entropy_samples,
        [
            cross_entropy([0, 0], [3, 3], 0, [log(2)] * 2, [0.5, 0.5]),
            cross_entropy([0, 1], [3, 3], log(2), [log(2)] * 2, [0.5, -0.5]),
            cross_entropy([2, 1], [3, 3], 3 * log(2), [log(2)] * 2, [-1.5, -0.5]),
            cross_entropy([0, 1], [1024, 0], 1024, [0, 1024], [1, -1]),
            cross_entropy([0, 1], [-inf, 1], nan, [inf, 0], [0, 0]),
        ],
    ),
]
