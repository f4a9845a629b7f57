"""Rows for the gathers, the scatters and `one_hot`."""

import torch

from .row import EVERY_DTYPE, OpRow, Sample, Value, data, ids, inf, nan

NUMBERS = tuple(dtype for dtype in EVERY_DTYPE if dtype != torch.bool)
GRID = [[1, 2, 3], [4, 5, 6]]


def read(params, indices, out, grad, g=None, **kwargs):
    return Value(Sample(data(params), ids(indices), **kwargs), out, [grad], g)


def scattered(indices, updates, shape, out, grad, g=None, **kwargs):
    return Value(Sample(ids(indices), data(updates), shape, **kwargs), out, [grad], g)


def written(tensor, indices, updates, out, grads, g=None, **kwargs):
    return Value(Sample(data(tensor), ids(indices), data(updates), **kwargs), out, grads, g)


def hot(indices, depth, on, off, out, **kwargs):
    return Value(Sample(ids(indices), depth, data(on), data(off), **kwargs), out, [None, None])


def gather_samples(make):
    n = 2 + make.scale
    yield Sample(make(2, n), make.ids(n, 2, n + 1), axis=1, batch_dims=1)
    yield Sample(make(3, 2), make.ids(3, 2, 2).int())
    yield Sample(make(2, 3, 2), make.ids(3), axis=-2)
    yield Sample(make(2, 2, 3), make.ids(3, 2), axis=2, batch_dims=1)
    yield Sample(make(3, 2), make.ids(3, 0))


def lookup_samples(make):
    yield Sample(make(3, 2), make.ids(3, 2, 3 + make.scale))
    yield Sample(make(3, 2, 2), make.ids(3, 4).int(), None if make.dtype.is_complex else 2.5)
    yield Sample(make(3), make.ids(3))
    yield Sample(make(3, 2), make.ids(3, 0))


def gather_nd_samples(make):
    n = 2 + make.scale
    yield Sample(make(n, 2), make.ids(2, n + 1, 2))
    yield Sample(make(2, 3, 2), make.ids(3, 2, 2, 1).int(), batch_dims=1)
    yield Sample(make(2, 2), make.ids(2, 2))
    yield Sample(make(2), make.ids(2, 2, 0))
    yield Sample(make(2), make.ids(4, 5, 1, low=-1), bad_indices_policy="IGNORE")
    yield Sample(make(2), make.ids(2, 0, 1))


def scatters(make):
    """Indices with repeats, updates, and the shape that they go into."""
    n = 2 + make.scale
    yield make.ids(2, n, 2), make(n), (2, 2)
    yield make.ids(3, 2, 2, 1).int(), make(2, 2, 2), (3, 2)
    yield make.ids(2, 2), make(), (2, 2)
    yield make.ids(2, 2, 0), make(2, 3), (3,)
    yield make.ids(2, 0, 1), make(0), (2,)


def tensor_scatter_samples(make):
    return [Sample(make(*shape), indices, updates) for indices, updates, shape in scatters(make)]


def distinct_scatter_samples(make):
    """TensorFlow's rule is the derivative only where no index repeats."""
    n = 2 + make.scale
    yield Sample(make(n + 1, 2), torch.arange(n).flip(0)[:, None], make(n, 2))


def one_hot_samples(make):
    yield Sample(make.ids(4, 2 + make.scale, low=-1), 3, make(), make())
    yield Sample(make.ids(3, 2, 2).int(), 3, make(), axis=1)
    yield Sample(make.ids(3), 0, make())


OPS = [
    OpRow(
        "gather",
        EVERY_DTYPE,
        gather_samples,
        [
            read([0, 1, 1], [2, 0, 2], [1, 0, 1], [2, 0, 4], g=[1, 2, 3]),
            read(GRID, 1, [4, 5, 6], [[0, 0, 0], [1, 1, 1]]),
            read(GRID, [[2, 2]], [[[3, 3]], [[6, 6]]], [[0, 0, 2]] * 2, axis=-1),
            read(GRID, [[2], [0]], [[3], [4]], [[0, 0, 1], [1, 0, 0]], batch_dims=1),
            read(GRID, [[2], [0]], [[3], [4]], [[0, 0, 1], [1, 0, 0]], batch_dims=-1),
            read([nan, inf], [1], [inf], [0, nan], g=[nan]),
            read([1, 2], [-1, 1, 2], [0, 2, 0], [0, 1], bad_indices_policy="IGNORE"),
            read(GRID, [-1, 3], [[0, 0]] * 2, [[0] * 3] * 2, axis=1, bad_indices_policy="IGNORE"),
            read([1], [0] * 5120, [1] * 5120, [5120]),
        ],
        with_inductor=True,
    ),
    OpRow(
        "nn.embedding_lookup",
        EVERY_DTYPE,
        lookup_samples,
        [read([0, 1, 1], [2, 0, 2], [1, 0, 1], [2, 0, 4], g=[1, 2, 3])],
    ),
    OpRow(
        "gather_nd",
        EVERY_DTYPE,
        gather_nd_samples,
        [
            read([[0, 1], [1, 0]], [[0, 1], [1, 1], [0, 1]], [1, 0, 1], [[0, 2], [0, 1]]),
            read(GRID, [[1]], [[4, 5, 6]], [[0, 0, 0], [1, 1, 1]]),
            read(GRID, [[2], [0]], [3, 4], [[0, 0, 1], [1, 0, 0]], batch_dims=1),
            # [0, 3] is outside the grid, although its row-major position is not.
            read(
                GRID,
                [[0, 3], [1, -1], [1, 0]],
                [0, 0, 4],
                [[0, 0, 0], [1, 0, 0]],
                bad_indices_policy="IGNORE",
            ),
            read(
                GRID, [[3], [-1]], [0, 0], [[0] * 3] * 2, batch_dims=1, bad_indices_policy="IGNORE"
            ),
        ],
    ),
    OpRow(
        "scatter_nd",
        EVERY_DTYPE,
        lambda make: [Sample(*arguments) for arguments in scatters(make)],
        [
            scattered([[1], [0], [1]], [5, 6, 7], [2], [6, 12], [3, 2, 3], g=[2, 3]),
            scattered([[1, 0]], [1], [2, 2], [[0, 0], [1, 0]], [1]),
            scattered(
                [[-1], [1], [2]], [nan, 1, 2], [2], [0, 1], [0, 1, 0], bad_indices_policy="IGNORE"
            ),
            Value(Sample(ids([[0], [0]]), data([1, 1]), [2]), [1, 0], dtypes=[torch.bool]),
        ],
    ),
    OpRow(
        "tensor_scatter_nd_add",
        NUMBERS,
        tensor_scatter_samples,
        [
            written([1, 2], [[1], [1]], [5, 7], [1, 14], [[2, 3], [3, 3]], g=[2, 3]),
            written(
                [1, 2], [[2], [0]], [5, 7], [8, 2], [[1, 1], [0, 1]], bad_indices_policy="IGNORE"
            ),
        ],
    ),
    OpRow(
        "tensor_scatter_nd_update",
        EVERY_DTYPE,
        tensor_scatter_samples,
        [
            written([1, 2], [[1], [1]], [5, 7], [1, 7], [[2, 0], [0, 3]], g=[2, 3]),
            written(
                [[0, 0], [1, 1]], [[1]], [[0, 1]], [[0, 0], [0, 1]], [[[1, 1], [0, 0]], [[1, 1]]]
            ),
            written([nan, 2], [[0]], [5], [5, 2], [[0, 1], [inf]], g=[inf, 1]),
        ],
    ),
    OpRow(
        "tensor_scatter_nd_update",
        EVERY_DTYPE,
        distinct_scatter_samples,
        [
            written([1, 2], [[1], [1]], [5, 7], [1, 7], [[2, 0], [3, 3]], g=[2, 3]),
            written([0, 0], [[1], [1]], [0, 1], [0, 1], [[1, 0], [1, 1]]),
        ],
        release="2.22",
    ),
    OpRow(
        "one_hot",
        EVERY_DTYPE,
        one_hot_samples,
        [
            hot([1, -1, 2, 0], 2, 1, 0, [[0, 1], [0, 0], [0, 0], [1, 0]]),
            hot([2, 0], 3, 5, 3, [[3, 5], [3, 3], [5, 3]], axis=0),
            hot(1, 2, nan, -inf, [-inf, nan]),
        ],
        is_connected=False,
    ),
]
