"""TensorFlow's gradient policies, for any PyTorch graph. Importing them declares them."""

from .._core.registry import public
from . import _control_flow, _gradients, _tape, default_gradient  # noqa: F401

public("default_gradient")(default_gradient)
