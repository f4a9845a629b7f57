"""TensorFlow's gradient policies, for any PyTorch graph."""

from . import default_gradient
from ._control_flow import cond, while_loop
from ._gradients import gradients, stop_gradient
from ._tape import GradientTape
from ._unconnected import UnconnectedGradients

__all__ = [
    "GradientTape",
    "UnconnectedGradients",
    "cond",
    "default_gradient",
    "gradients",
    "stop_gradient",
    "while_loop",
]
