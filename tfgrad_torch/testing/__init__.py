"""Checks a port against the TensorFlow code it came from. Importing this imports no TensorFlow."""

from ._parity import assert_matches_tf

__all__ = ["assert_matches_tf"]
