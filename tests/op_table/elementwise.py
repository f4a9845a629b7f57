"""Rows for the pointwise ops that run on PyTorch's kernels."""

from math import log

import torch

from .guarded import binary_samples, case, tiled, unary_samples
from .row import COMPLEX, FLOATS, INTEGERS, SIGNED, OpRow, Sample, Value, data, inf, nan, real_dtype


def binary(name, dtypes, values, samples=binary_samples, **options):
    return OpRow(name, dtypes, samples, values, [tiled], **options)


def unary(name, dtypes, values, samples=unary_samples, **options):
    return OpRow(name, dtypes, samples, values, [tiled], **options)


def one(x, out, dx, g=None, **options):
    return Value(Sample(data(x)), out, [dx], g, **options)


def pow_samples(make):
    yield Sample(make(2 + make.scale, 2), make(2 + make.scale, 2, signed=True))
    yield Sample(make(2, 1, 2), make(3, 1))
    yield Sample(make(3, 2).t(), make())
    yield Sample(make(0, 2), make(2))
    yield Sample(make(3, signed=True), 2)
    yield Sample(make(3), 0.5)
    yield Sample(2, make(3, signed=True))


def positive_samples(make):
    yield Sample(make(2 + make.scale, 2))
    yield Sample(make())
    yield Sample(make(0))


def scalar_power(exponent, x, out, dx):
    return Value(Sample(data(x), exponent), out, [dx], dtypes=FLOATS)


def rounding(name, out, dtypes=FLOATS):
    values = [
        one([-1.5, -0.5, 0.25, 0.5, 1.5, 2.5, inf, nan], [*out, inf, nan], None),
        one([0, 3], [0, 3], None),
    ]
    return unary(name, dtypes, values, is_connected=False)


OPS = [
    binary(
        "maximum",
        FLOATS + INTEGERS,
        [
            case([1, 2, 3], [1, 5, 0], [1, 5, 3], [1, 0, 1], [0, 1, 0]),
            case([0, -0.0, inf, -inf], [-0.0, 0, inf, -inf], [0, 0, inf, -inf], [1] * 4, [0] * 4),
            case([nan, 1, nan], [1, nan, nan], [nan] * 3, [0] * 3, [1] * 3),
            case([-1, -3], [-2, 2], [-1, 2], [inf, 0], [0, nan], g=[inf, nan]),
        ],
    ),
    binary(
        "minimum",
        FLOATS + INTEGERS,
        [
            case([1, 2, 3], [1, 5, 0], [1, 2, 0], [1, 1, 0], [0, 0, 1]),
            case([0, -0.0, inf, -inf], [-0.0, 0, inf, -inf], [0, 0, inf, -inf], [1] * 4, [0] * 4),
            case([nan, 1, nan], [1, nan, nan], [nan] * 3, [0] * 3, [1] * 3),
            case([-1, -3], [-2, 2], [-2, -3], [0, nan], [inf, 0], g=[inf, nan]),
        ],
    ),
    binary(
        "floormod",
        FLOATS + INTEGERS,
        [
            case([7, 6, 0], [3, 3, 5], [1, 0, 0], [1, 1, 1], [-2, -2, 0]),
            case([-7, 7, -7], [3, -3, -3], [2, -2, -1], [1, 1, 1], [3, 3, -2]),
            case(
                [1, -1, 1, inf], [inf, inf, 0, 1], [1, inf, nan, nan], [1] * 4, [0, 0, -inf, -inf]
            ),
            # 1 / 0.1 rounds to 10, although 0.1 fits into 1 only nine times.
            case([1], [0.1], [1 % 0.1], [1], [-10], dtypes=[torch.float64]),
        ],
    ),
    binary(
        "pow",
        FLOATS + COMPLEX + SIGNED,
        [
            case([2, 3], [3, 2], [8, 9], [12, 6], [8 * log(2), 9 * log(3)]),
            case(
                [-2, -1, 0, 1],
                [2] * 4,
                [4, 1, 0, 1],
                [-4, -2, 0, 2],
                [0] * 4,
                dtypes=FLOATS + SIGNED,
            ),
            case(
                [-2, -2, 0, 0],
                [3, 0.5, 0, -1],
                [-8, nan, 1, inf],
                [12, nan, nan, -inf],
                [0, nan, 0, nan],
            ),
            case([nan, 1, -inf], [0, nan, 0.5], [1, 1, inf], [nan, nan, 0], [0, 0, nan]),
            scalar_power(0, [0, 2], [1, 1], [nan, 0]),
            scalar_power(2, [-1, 0, 1], [1, 0, 1], [-2, 0, 2]),
            scalar_power(0.5, [-inf, -0.0, 4, -4], [inf, 0, 2, nan], [0, inf, 0.25, nan]),
            scalar_power(-0.5, [-inf, -0.0, 4, inf], [0, inf, 0.5, 0], [0, -inf, -1 / 16, 0]),
        ],
        pow_samples,
        with_inductor=True,
    ),
    binary(
        "squared_difference",
        (*FLOATS, *COMPLEX, torch.int32, torch.int64),
        [
            case([1, 5, 2], [4, 3, 2], [9, 4, 0], [-6, 4, 0], [6, -4, 0]),
            case([inf, 1], [1, 1], [inf, 0], [nan, nan], [nan, nan], g=[0, inf]),
        ],
    ),
    unary(
        "abs",
        FLOATS + COMPLEX + SIGNED,
        [
            one([-2, 0, 3], [2, 0, 3], [-1, 0, 1]),
            one([nan, -inf, 0], [nan, inf, 0], [nan, -1, nan], g=[1, 1, inf]),
        ],
        result_dtype=real_dtype,
    ),
    unary(
        "sqrt",
        FLOATS + COMPLEX,
        [
            one([0, -1, 4, nan], [0, nan, 2, nan], [0, 0, 0.25, 0], g=[0, 0, 1, 0]),
            one([0, -0.0, -1, inf], [0, 0, nan, inf], [inf, -inf, nan, 0]),
            one([0, 16], [0, 4], [0, 0.25], g=[0, 2]),
        ],
        positive_samples,
        with_inductor=True,
    ),
    unary(
        "rsqrt",
        FLOATS + COMPLEX,
        [
            one([0, -1, 4, nan], [inf, nan, 0.5, nan], [0, 0, -1 / 16, 0], g=[0, 0, 1, 0]),
            one([0, -1, inf], [inf, nan, 0], [-inf, nan, 0]),
            one([1, 16], [1, 0.25], [0, -1 / 64], g=[0, 2]),
            # The cube of the result overflows, yet the gradient is finite.
            one([2**-100], [2**50], [-(2**49)], g=[2**-100], dtypes=FLOATS[1:]),
        ],
        positive_samples,
    ),
    unary(
        "reciprocal",
        FLOATS + COMPLEX,
        [
            one([0, -2, nan], [inf, -0.5, nan], [0, -0.25, 0], g=[0, 1, 0]),
            one([0, -0.0, inf], [inf, -inf, 0], [-inf, -inf, 0]),
            one([1, 4], [1, 0.25], [0, -1 / 8], g=[0, 2]),
        ],
    ),
    rounding("floor", [-2, -1, 0, 0, 1, 2]),
    rounding("ceil", [-1, 0, 1, 1, 2, 3]),
    rounding("round", [-2, 0, 0, 0, 2, 2], FLOATS + INTEGERS),
]
