"""Rewrites what TensorFlow and Keras spell out into one op with the same value and gradient."""

from . import activations, attention, layers, no_ops, normalization, randomness  # noqa: F401
from .rules import fuse
from .statistics import join_moving_averages

__all__ = ["fuse", "join_moving_averages"]
