"""Checks a port against the TensorFlow code it came from. Importing this imports no TensorFlow."""

from ._parity import assert_matches_tf
from ._training import assert_trains_like_tf

__all__ = ["assert_matches_tf", "assert_trains_like_tf"]
