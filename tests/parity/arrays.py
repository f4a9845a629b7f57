"""Inputs for the parity tests. They are NumPy arrays, since `tf.constant(-0.0)` can give +0."""

import zlib

import numpy as np
import tensorflow as tf  # noqa: F401  It teaches NumPy the name "bfloat16".

NARROW_FLOATS = ("float16", "bfloat16")
FLOATS = (*NARROW_FLOATS, "float32", "float64")
COMPLEX = ("complex64", "complex128")
INEXACT = (*FLOATS, *COMPLEX)
SIGNED = ("int8", "int16", "int32", "int64")
INTEGERS = (*SIGNED, "uint8", "uint16", "uint32", "uint64")
EVERY_DTYPE = (*INEXACT, *INTEGERS, "bool")
INDICES = ("int32", "int64")

# Pairs of shapes that broadcast, with 0-d and empty ones.
BROADCASTS = [
    ((), ()),
    ((), (3,)),
    ((2, 3), ()),
    ((2, 3), (3,)),
    ((4, 1), (1, 3)),
    ((2, 1, 3), (4, 1)),
    ((1, 1), (5,)),
    ((67,), (67,)),
    ((0,), (0,)),
    ((0, 3), (3,)),
    ((2, 1), (2, 0)),
]


def special_values(dtype):
    """0, -0, ±1, small, huge, ±inf and NaN. Small squared is 0, and huge squared is inf."""
    exponent = {"float16": 13, "float64": 700, "complex128": 700}.get(dtype, 90)
    values = [0, -0.0, 1, -1, 1.25 * 2.0**-exponent, 1.5 * 2.0**exponent, np.inf, -np.inf, np.nan]
    if dtype in COMPLEX:
        values += [1j, -2 + 0.5j]
    return np.array(values).astype(dtype)


def grid(dtype, count):
    """`count` rows, whose columns are every combination of the special values."""
    return np.stack(np.meshgrid(*[special_values(dtype)] * count, indexing="ij")).reshape(count, -1)


class Draw:
    """Random arrays. The `draw` fixture seeds one with the name of its test."""

    def __init__(self, name):
        self.rng = np.random.default_rng(zlib.crc32(name.encode()))

    def smooth(self, dtype, *shape, signed=False):
        """Magnitudes in [0.5, 2), away from every kink. Integers are 1 to 3."""
        if dtype not in INEXACT:
            return self.ids(4, *shape, low=1).astype(dtype)
        values = self.rng.uniform(0.5, 2, shape)
        values = values * self.rng.choice([-1, 1], shape) if signed else values
        values = values + 1j * self.rng.uniform(-1, 1, shape) if dtype in COMPLEX else values
        return np.array(values).astype(dtype)

    def tied(self, dtype, *shape):
        """Ties and zeros among small powers of two, whose sums and products are exact."""
        choices = [0, 1, 1, 2, 2, -1, -2] + ([-0.0, 0.5] if dtype in INEXACT else [])
        values = self.rng.choice(choices, shape)
        values = values * self.rng.choice([1, 1j], shape) if dtype in COMPLEX else values
        return np.array(values).astype(dtype)

    def ids(self, limit, *shape, low=0, dtype="int32"):
        return np.array(self.rng.integers(low, limit, shape), dtype)
