"""Rows for the native pointwise ops."""

from dataclasses import replace
from math import e, log

import torch

from .row import (
    COMPLEX,
    FLOATS,
    INTEGERS,
    OpRow,
    Sample,
    Value,
    data,
    inf,
    nan,
    true_division_dtype,
)


def binary_samples(make):
    n = 2 + make.scale
    yield Sample(make(n, 2, signed=True), make(n, 2))
    yield Sample(make(2, 1, 2), make(3, 1))
    yield Sample(make(), make(3))
    yield Sample(make(3, 2).t(), make())
    yield Sample(make(3, 2).t()[None], make(2, 3))
    yield Sample(make(0, 2), make(2))


def draw_binary(make):
    shape = [make.rng.randint(1, 3), make.size(5), make.rng.choice((1, 3, 20))]
    make.rng.shuffle(shape)

    def operand():
        if make.rng.random() < 0.5:
            return make.wild(*shape)
        # Long sums would hold a NaN everywhere, and so hide everything else.
        own = [make.rng.choice((1, size)) for size in shape][make.rng.randint(0, 3) :]
        return make.wild(*own, rate=1 / make.scale, calm=(1, 2))

    return Sample(operand(), operand())


def tiled(value, times=347):
    """A 1-D case repeated to a length that no vector width divides."""

    def repeat(values):
        return (
            None if values is None else torch.as_tensor(values, dtype=torch.float64).repeat(times)
        )

    return replace(
        value,
        sample=value.sample.map(repeat),
        out=repeat(value.out),
        grads=value.grads and [repeat(grad) for grad in value.grads],
        upstream=repeat(value.upstream),
    )


def case(x, y, out, dx, dy, g=None, **options):
    return Value(Sample(data(x), data(y)), out, [dx, dy], g, **options)


def binary(name, values, dtypes=FLOATS + COMPLEX, **options):
    return OpRow(name, dtypes, binary_samples, values, [tiled], draw_binary, **options)


def xlogy_values(shift, dx_at_zero):
    """Cases for xlogy, or for xlog1py with a shift of -1."""

    def y(*values):
        return [value + shift for value in values]

    return [
        case([0, 0, 0], y(3.125, 0, nan), [0, 0, 0], dx_at_zero, [0, 0, 0]),
        case([0.1, 1, 2], y(0, -1, inf), [-inf, nan, inf], [-inf, nan, inf], [inf, -1, 0]),
        case([2, 3], y(4, 1), [2 * log(4), 0], [log(4), 0], [0.5, 3], dtypes=FLOATS + COMPLEX),
        case([0, 1], y(1, e), [0, 1], [nan, inf], [nan, inf], g=[inf, inf]),
    ]


def nextafter_values():
    yield case([1, 0, inf], [1, 0, inf], [1, 0, inf], [2, 3, inf], [0, 0, nan], g=[2, 3, inf])
    yield case([nan, 1], [1, nan], [nan, nan], [1, 1], [0, 0])
    for dtype in FLOATS:
        info = torch.finfo(dtype)
        least = info.smallest_normal * info.eps
        x, y = [1, 1, -1, 0, 0, inf, info.max, least], [2, 0, -2, 1, -1, 0, inf, -1]
        out = [1 + info.eps, 1 - info.eps / 2, -1 - info.eps, least, -least, info.max, inf, 0]
        yield case(x, y, out, [1] * 8, [0] * 8, dtypes=[dtype])


def unary_samples(make):
    yield Sample(make(2 + make.scale, 2, signed=True))
    yield Sample(make())
    yield Sample(make(0))


OPS = [
    binary(
        "div_no_nan",
        [
            case([6, 1, 0], [2, 0, 0], [3, 0, 0], [0.5, 0, 0], [-1.5, 0, 0]),
            case([nan, inf, 1], [0, -0.0, inf], [0, 0, 0], [0, 0, 0], [0, 0, 0]),
            case([1, 1], [0, 2], [0, 0.5], [0, inf], [nan, -inf], g=[inf, inf]),
            # y * y underflows to 0, yet dy is finite.
            case([2**-100], [2**-90], [2**-10], [2**90], [-(2**80)], dtypes=FLOATS[1:3]),
        ],
        dtypes=FLOATS + COMPLEX + INTEGERS,
        result_dtype=true_division_dtype,
        with_inductor=True,
    ),
    binary(
        "mul_no_nan",
        [
            case([0, 1, nan, inf, -inf], [0] * 5, [0] * 5, [0] * 5, [0, 1, nan, inf, -inf]),
            case([3, 0], [2, 5], [6, 0], [2, 5], [3, 0]),
            case([inf, 0], [2, inf], [inf, nan], [0, inf], [0, 0], g=[0, 1]),
        ],
    ),
    binary("xlogy", xlogy_values(0, [0, 0, 0]), with_inductor=True),
    binary("xlogy", xlogy_values(0, [log(3.125), -inf, nan]), release="2.22"),
    binary("xlog1py", xlogy_values(-1, [0, 0, 0])),
    binary("xlog1py", xlogy_values(-1, [log(3.125), -inf, nan]), release="2.22"),
    binary(
        "xdivy",
        [
            case([0, 0, 0], [3.1, 0, nan], [0, 0, 0], [0, 0, 0], [0, 0, 0]),
            case([0.1], [0], [inf], [inf], [-inf]),
            case([6, 0], [2, 0], [3, 0], [0.5, 0], [-1.5, 0]),
            case([0], [2], [0], [nan], [nan], g=[inf]),
        ],
    ),
    binary("nextafter", list(nextafter_values()), dtypes=FLOATS),
    OpRow(
        "reciprocal_no_nan",
        FLOATS + COMPLEX,
        unary_samples,
        [
            Value(Sample(data([2, 0, -1])), [0.5, 0, -1], [[-0.25, 0, -1]]),
            Value(Sample(data([inf, nan, 0])), [0, nan, 0], [[0, nan, nan]], [1, 1, inf]),
        ],
        [tiled],
        lambda make: Sample(make.wild(make.size(40))),
    ),
]
