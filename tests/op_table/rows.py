"""Rows for the ops that move or reduce rows: stitch, partition and the segment reductions."""

from dataclasses import replace
from functools import partial

import torch

from .row import (
    COMPLEX,
    EVERY_DTYPE,
    FLOATS,
    INTEGERS,
    OpRow,
    Sample,
    Value,
    data,
    ids,
    inf,
    nan,
    true_division_dtype,
)

ROW_SHAPES = ((), (), (1,), (3,), (4,), (17,), (2, 5), (64,), (0,))


def widened(value, width=67):
    """The same case in every column of wide rows."""

    def widen(values):
        if values is None or isinstance(values, tuple):
            return values and tuple(map(widen, values))
        values = torch.as_tensor(values, dtype=torch.float64)
        return values.unsqueeze(-1).repeat(*[1] * values.dim(), width)

    return replace(
        value,
        sample=value.sample.map(lambda t: widen(t) if t.is_floating_point() else t),
        out=widen(value.out),
        grads=value.grads and [widen(grad) for grad in value.grads],
        upstream=widen(value.upstream),
    )


def repeated_segments(value, times=131):
    """The same segments again and again, each time under new ids."""
    values, segment_ids, *given = value.sample.args
    size = len(value.out)

    def repeat(rows):
        return (
            None
            if rows is None
            else torch.cat([torch.as_tensor(rows, dtype=torch.float64)] * times)
        )

    shifted = [torch.where(segment_ids < 0, -1, segment_ids + k * size) for k in range(times)]
    kwargs = dict.fromkeys(value.sample.kwargs, size * times)
    return replace(
        value,
        sample=Sample(repeat(values), torch.cat(shifted), *[size * times for _ in given], **kwargs),
        out=repeat(value.out),
        grads=value.grads and [repeat(grad) for grad in value.grads],
        upstream=repeat(value.upstream),
    )


# Stitch and partition.


def stitch_samples(make, overwrites=True):
    n = 2 + make.scale
    yield Sample([2 * torch.arange(n), ids([3, 1])], [make(n, 2), make(2, 2)], size=2 * n)
    yield Sample([ids(4), ids([[2], [0]]).int()], [make(), make(2, 1)])
    yield Sample([ids([]), ids([1])], [make(0, 2), make(1, 2)])
    if overwrites:
        yield Sample([ids([1, 0, 1]), ids([0, 3])], [make(3, 2), make(2, 2)])


def draw_stitch(make):
    rng, row = make.rng, make.rng.choice(ROW_SHAPES)
    size, parts = 1 + make.size(12), rng.choice((1, 2, 5, 40) if make.scale > 1 else (1, 2, 5))
    style = rng.choice(("partition", "sorted", "random", "nearly sorted"))
    if style == "partition":
        owners = make.ids(parts, size)
        indices = [(owners == m).nonzero()[:, 0] for m in range(parts)]
    else:
        indices = [make.ids(size, 1 + make.size(24) // parts) for _ in range(parts)]
        indices = indices if style == "random" else [index.sort().values for index in indices]
    if style == "nearly sorted":
        index = rng.choice(indices)
        index[rng.randrange(len(index))] = rng.randrange(size)
    indices = [rng.choice((i, i, i[None], i[:, None])).to(make.index_dtype()) for i in indices]
    given = {"size": size + rng.randint(0, 2)} if rng.random() < 0.5 else {}
    return Sample(indices, [make.wild(*index.shape, *row) for index in indices], **given)


def stitch_values(feeds_overwritten):
    def lost(g):
        return g if feeds_overwritten else 0

    indices = [ids([0, 1]), ids([1, 2, 3]), ids([3, 4])]
    out = [1, 12, 13, 24, 25]
    parts = [data([1, 2]), data([12, 13, 14]), data([24, 25])]
    return [
        Value(Sample(indices, parts), out, [[1, lost(12)], [12, 13, lost(24)], [24, 25]], out),
        Value(
            Sample([ids([2, 0, 2])], [data([5, 6, 7])]),
            [6, 0, 7],
            [[lost(inf), 1, inf]],
            [1, 2, inf],
        ),
        Value(
            Sample([ids(1), ids([[3], [0]])], [data(7), data([[8], [9]])], size=5),
            [9, 7, 0, 8, 0],
            [2, [[4], [1]]],
            [1, 2, 3, 4, 5],
        ),
        Value(Sample([ids([1, 0])], [data([1, 0])]), [0, 1], [[1, 1]]),
    ]


def partition_samples(make):
    n = 4 + make.scale
    yield Sample(make(n, 2), torch.arange(n) % 3, 3)
    yield Sample(make(3), ids([2, 0, 2]), 3)
    yield Sample(make(2, 2), ids([[1, 0], [0, 1]]).int(), 2)
    yield Sample(make(2), ids(1), 2)


def draw_partition(make):
    parts = make.rng.choice((1, 2, 8, 70) if make.scale > 1 else (1, 2, 8))
    shape = make.rng.choice(((make.size(20),), (2, make.size(10))))
    partitions = make.ids(parts, *shape).to(make.index_dtype())
    return Sample(make.wild(*shape, *make.rng.choice(ROW_SHAPES)), partitions, parts)


PARTITION_VALUES = [
    Value(
        Sample(data([1, 2, 3, 4]), ids([2, 0, 2, 0]), 3),
        ([2, 4], [], [1, 3]),
        [[7, 5, 8, 6]],
        ([5, 6], [], [7, 8]),
    ),
    Value(
        Sample(data([[1, 0], [0, 0]]), ids([[1, 0], [1, 1]]), 2), ([0], [1, 0, 0]), [[[1, 1]] * 2]
    ),
]

# Segments.


def segment_samples(make, is_sorted, with_zeros):
    n = 4 + make.scale
    segment_ids = torch.arange(n) // 2 * 2
    if is_sorted:
        yield Sample(make(n, 2, signed=True), segment_ids, num_segments=n + 1)
        yield Sample(make(4), ids([1, 1, 1, 3]).int())
        yield Sample(make(0, 2), ids([]), num_segments=2)
    else:
        yield Sample(make(n, 2, signed=True), segment_ids.flip(0) - 1, n + 1)
        yield Sample(make(2, 2), ids([[1, 3], [1, 1]]).int(), 4)
        yield Sample(make(2), ids(1), 2)
        yield Sample(make(0, 2), ids([]), 2)
    for zeros in (1, 2, 3) if with_zeros and make.dtype in FLOATS + COMPLEX else ():
        values = make(7)
        values[:zeros] = 0
        yield Sample(values, ids([0, 0, 0, 0, 0, 1, 1]), num_segments=2)


def draw_segments(make, is_sorted, is_product):
    rng, count = make.rng, make.size(40)
    size = max(1, rng.choice((1, 3, count // 40, count // 8, count, 3 * count)))
    segment_ids = make.ids(size, count, low=0 if is_sorted else rng.choice((0, -1, -size)))
    if rng.random() < 0.3:
        segment_ids[::2] = rng.randrange(size)
    segment_ids = (segment_ids.sort().values if is_sorted else segment_ids).to(make.index_dtype())
    # Few enough in a segment that no product overflows, and that some hold no NaN.
    longest = int(segment_ids.clamp(min=-1).add(1).bincount(minlength=2)[1:].max())
    rate = min(1, (2 if is_product else 4) / max(longest, 1))
    values = make.wild(count, *rng.choice(ROW_SHAPES), rate=rate)
    if is_sorted and rng.random() < 0.5:
        return Sample(values, segment_ids)
    if not is_sorted and count % 2 == 0:
        values, segment_ids = (t.unflatten(0, (2, count // 2)) for t in (values, segment_ids))
    return Sample(values, segment_ids, num_segments=size)


def case(values, segment_ids, out, grad, g=None, **options):
    sample = Sample(data(values), ids(segment_ids), num_segments=len(out))
    return Value(sample, out, [grad], g, **options)


def extreme_values(sign, is_sorted):
    """Cases for max, or for min with a sign of -1."""

    def signed(*values):
        return [sign * value for value in values]

    yield case(signed(3, 1, 3, 2), [0, 0, 0, 1], signed(3, 2), [2, 0, 2, 5], [4, 5])
    yield case([4, 4 - sign], [0, 0], [4], [1, 0])
    yield case(signed(0, -1), [0, 0], [0], [1, 0])
    yield case(signed(2, 1), [0, 0], signed(2), [inf, 0], [inf])
    yield case([nan, 1, 1, nan], [0, 0, 1, 1], [nan, nan], [0, 0, 0, 0])
    yield case([1] * 20 + [nan] + [1] * 20, [0] * 41, [nan], [0] * 41)
    yield case([7] * 64, [0] * 64, [7], [1 / 64] * 64)
    if is_sorted:
        yield case([5], [1], [0, 5, 0], [1])
        yield case(signed(-inf), [0], signed(-inf), [1])
        return
    yield case(signed(9, 1), [-1, 0], signed(1), [0, 1])
    for dtype in FLOATS + INTEGERS:
        info = torch.finfo(dtype) if dtype in FLOATS else torch.iinfo(dtype)
        fill = info.min if sign > 0 else info.max
        yield Value(
            Sample(data([1]), ids([1]), 2),
            [fill, 1],
            dtypes=[dtype],
            lengthens=dtype.itemsize < 8 or dtype in FLOATS,
        )
        if dtype in FLOATS:
            yield case(signed(-inf), [0], [fill], [0], dtypes=[dtype])


def segment_values(reduction, is_sorted):
    if reduction in ("min", "max"):
        return list(extreme_values(1 if reduction == "max" else -1, is_sorted))
    narrow = FLOATS[:2]
    values = {
        "sum": [
            case([1, 2, 4], [0, 0, 2], [3, 0, 4, 0], [5, 5, 7], [5, 6, 7, 8]),
            case([1] * 5120, [0] * 5120, [5120], [1] * 5120, dtypes=narrow, lengthens=False),
        ],
        "mean": [
            case([1, 3, 4], [0, 0, 2], [2, 0, 4], [3, 3, 7], [6, 5, 7]),
            case([100] * 256, [0] * 256, [100], [1 / 256] * 256),
        ],
        "sqrt_n": [case([1, 2, 3, 4, 5], [0, 0, 0, 0, 2], [5, 0, 5], [3, 3, 3, 3, 7], [6, 5, 7])],
        "prod": [
            case([2, 3, 4], [0, 0, 2], [6, 1, 4], [15, 10, 7], [5, 6, 7]),
            case([0, 2, 3], [0, 0, 0], [0], [6, 0, 0]),
            case([0, 0, 3], [0, 0, 0], [0], [0, 0, 0]),
            case([0, 0, 3, 0, 2], [0, 0, 0, 1, 1], [0, 0], [0, 0, 0, inf, nan], [inf, inf]),
            case([0, inf], [0, 0], [nan], [inf, nan]),
            case([1] * 40 + [0, 2], [0] * 42, [0], [0] * 40 + [2, 0]),
        ],
    }[reduction]
    if not is_sorted:
        values.append(case([2, 3], [-1, 0], [3], [0, 1]))
        values.append(case([nan, 0, 3], [-1, -7, 0], [3], [0, 0, inf], [inf]))
    return values


def segment(reduction, is_sorted, dtypes, **options):
    is_product = reduction == "prod"
    return OpRow(
        f"{'' if is_sorted else 'unsorted_'}segment_{reduction}",
        dtypes,
        partial(segment_samples, is_sorted=is_sorted, with_zeros=is_product),
        segment_values(reduction, is_sorted),
        [widened, repeated_segments],
        partial(draw_segments, is_sorted=is_sorted, is_product=is_product),
        **options,
    )


REAL, NUMBERS = FLOATS + INTEGERS, FLOATS + COMPLEX + INTEGERS

OPS = [
    OpRow(
        "dynamic_stitch",
        EVERY_DTYPE,
        stitch_samples,
        stitch_values(False),
        [widened],
        draw_stitch,
        with_inductor=True,
    ),
    # Finite differences cannot confirm a gradient for an overwritten row.
    OpRow(
        "dynamic_stitch",
        EVERY_DTYPE,
        partial(stitch_samples, overwrites=False),
        stitch_values(True),
        [widened],
        draw_stitch,
        release="2.21",
    ),
    OpRow(
        "dynamic_partition",
        EVERY_DTYPE,
        partition_samples,
        PARTITION_VALUES,
        [widened],
        draw_partition,
        has_static_shape=False,
        with_inductor=True,
    ),
    segment("sum", True, NUMBERS),
    segment("mean", True, NUMBERS),
    segment("prod", True, NUMBERS, with_inductor=True),
    segment("min", True, REAL),
    segment("max", True, REAL),
    segment("sum", False, NUMBERS),
    segment("mean", False, REAL, result_dtype=true_division_dtype),
    segment("sqrt_n", False, FLOATS),
    segment("prod", False, NUMBERS),
    segment("min", False, REAL),
    segment("max", False, REAL, with_inductor=True),
]
