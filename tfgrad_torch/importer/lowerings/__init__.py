"""How each of TensorFlow's raw ops is written in PyTorch, by family."""

from . import arrays, backward, control_flow, layers, lists, maths, randomness, variables  # noqa: F401
from .table import HINTS, LOWERINGS, WAYS_OUT

__all__ = ["HINTS", "LOWERINGS", "WAYS_OUT"]
