"""TensorFlow's ops with TensorFlow's gradients, for PyTorch."""

from . import functions
from ._compat import Namespace, compat
from ._config import show_config
from .autodiff import (
    GradientTape,
    UnconnectedGradients,
    cond,
    default_gradient,
    gradients,
    stop_gradient,
    while_loop,
)
from .ops.guarded import div_no_nan, mul_no_nan, nextafter, reciprocal_no_nan, xdivy, xlog1py, xlogy
from .ops.partition import dynamic_partition
from .ops.segment import (
    segment_max,
    segment_mean,
    segment_min,
    segment_prod,
    segment_sum,
    unsorted_segment_max,
    unsorted_segment_mean,
    unsorted_segment_min,
    unsorted_segment_prod,
    unsorted_segment_sqrt_n,
    unsorted_segment_sum,
)
from .ops.stitch import dynamic_stitch

divide_no_nan = div_no_nan
multiply_no_nan = mul_no_nan
parallel_dynamic_stitch = dynamic_stitch

__all__ = [
    "GradientTape",
    "Namespace",
    "UnconnectedGradients",
    "compat",
    "cond",
    "default_gradient",
    "div_no_nan",
    "divide_no_nan",
    "dynamic_partition",
    "dynamic_stitch",
    "functions",
    "gradients",
    "mul_no_nan",
    "multiply_no_nan",
    "nextafter",
    "parallel_dynamic_stitch",
    "reciprocal_no_nan",
    "segment_max",
    "segment_mean",
    "segment_min",
    "segment_prod",
    "segment_sum",
    "show_config",
    "stop_gradient",
    "unsorted_segment_max",
    "unsorted_segment_mean",
    "unsorted_segment_min",
    "unsorted_segment_prod",
    "unsorted_segment_sqrt_n",
    "unsorted_segment_sum",
    "while_loop",
    "xdivy",
    "xlog1py",
    "xlogy",
]
