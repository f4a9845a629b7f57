"""Rows for the special functions, and the root of a matrix."""

from functools import partial

import torch

import tfgrad_torch as tg

from .row import FLOATS, PRECISE, OpRow, Sample, Value, data, nan, on

# TensorFlow lacks most of these in 16 bits.
special = partial(OpRow, dtypes=FLOATS, has_rare_dtypes=True)


def constant_like(x, values):
    """In the framework and the dtype of x."""
    if torch.is_tensor(x):
        return torch.tensor(values, dtype=x.dtype, device=x.device)
    import tensorflow as tf

    return tf.cast(values, x.dtype)


def of_orders(op, orders, x):
    """The orders get no gradient, so finite differences must leave them alone."""
    return op(constant_like(x, orders), x)


def orders(*values):
    return lambda make: [Sample(values[1], make(2 + make.scale)), Sample(list(values), make(2, 3))]


def with_shapes(op, a, b, x):
    return op(constant_like(x, a), constant_like(x, b), x)


def unary(path, signed=False, **bounds):
    samples = lambda make: [Sample(make(2 + make.scale, signed=signed, **bounds))]  # noqa: E731
    return special(f"math.{path}", samples=samples)


def incomplete(name):
    """The second derivative for a is missing on both sides, so a has parity tests of its own."""
    return special(
        f"math.{name}",
        samples=orders(0.5, 1.0, 3.0),
        around=of_orders,
        own_dtypes=FLOATS,
    )


def near_identity(op, x):
    """So that the root is there, and has a derivative, whatever zeros and ties x holds."""
    identity = constant_like(x, [[1.0, 0.0], [0.0, 1.0]])
    # Our sum, unlike PyTorch's, takes a plain tensor beside a sharded one.
    return op(tg.add(x / 8, identity) if torch.is_tensor(x) else x / 8 + identity)


OPS = [
    *[unary(f"bessel_{kind}", signed=True) for kind in ("i0", "i1", "i0e", "i1e")],
    *[
        unary(f"special.bessel_{kind}")
        for kind in ("k0", "k1", "k0e", "k1e", "j0", "j1", "y0", "y1")
    ],
    *[unary(f"special.{name}", signed=True) for name in ("dawsn", "fresnel_cos", "fresnel_sin")],
    unary("special.expint"),
    # At 1 TensorFlow's second derivative is NaN.
    special(
        "math.special.spence",
        samples=on([("n",)], signed=False),
        around=lambda op, x: op(x * 1.1),
        own_dtypes=FLOATS,
    ),
    unary("ndtri", low=0.1, high=0.9),
    incomplete("igamma"),
    incomplete("igammac"),
    special(
        "math.betainc",
        samples=lambda make: [
            Sample(a, b, make(2 + make.scale, low=0.1, high=0.9))
            for a, b in [(0.5, 2.0), (3.0, 0.25)]
        ],
        around=with_shapes,
        own_dtypes=FLOATS,
    ),
    # TensorFlow's complex gradient lacks the conjugate, so complex numbers have tests of their own.
    OpRow("linalg.sqrtm", FLOATS[2:], on([("n", 2, 2)]), around=near_identity, own_dtypes=PRECISE),
    special(
        "math.polygamma",
        samples=orders(0.0, 1.0, 3.0),
        values=[Value(Sample([0.0, 0.5], data(1)), [-0.5772156649015329, nan], ulps=8)],
        around=of_orders,
        own_dtypes=FLOATS,
    ),
    special(
        "math.zeta",
        samples=orders(1.5, 2.0, 5.0),
        around=of_orders,
        own_dtypes=FLOATS,
    ),
]
