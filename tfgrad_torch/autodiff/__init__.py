"""TensorFlow's gradient policies, for any PyTorch graph. Importing them declares them."""

from .._core.registry import public
from . import (  # noqa: F401
    _branches,
    _custom_gradient,
    _gradients,
    _loops,
    _tape,
    _tensor_array,
    default_gradient,
)

public("default_gradient")(default_gradient)
