"""Rows for random numbers."""

import torch

from .row import FLOATS, INDICES, OpRow, Sample, ids, on


def seeded(make):
    yield Sample(make(2 + make.scale, 3), ids([7, -3]), make(), make() + 2)
    yield Sample(make(), ids([0, 2**31 - 1]), make(), make() + 2)


def drawn(op, x, seed, first, second):
    return op(x.shape, seed, first, second, x.dtype)


def dropped(make):
    yield Sample(make(2 + make.scale, 4), 0.3, ids([1, 2]))
    yield Sample(make(3, 4), 0.5, ids([1, 2]), noise_shape=[3, 1])


def fresh(op, x):
    return x * op(x.shape, 1, 3, x.dtype)


OPS = [
    OpRow(
        "random.stateless_uniform",
        FLOATS,
        seeded,
        around=drawn,
        own_dtypes=(*FLOATS, *INDICES, torch.uint32, torch.uint64),
    ),
    OpRow("random.stateless_normal", FLOATS, seeded, around=drawn),
    OpRow("random.stateless_truncated_normal", FLOATS, seeded, around=drawn),
    OpRow("nn.experimental.stateless_dropout", FLOATS, dropped, with_inductor=True),
]
RANDOM_OPS = [
    *[
        OpRow(f"random.{name}", FLOATS, on([("n", 8)]), around=fresh)
        for name in ("uniform", "normal", "truncated_normal")
    ],
    OpRow("nn.dropout", FLOATS, on([("n", 8)], 0.5)),
]
