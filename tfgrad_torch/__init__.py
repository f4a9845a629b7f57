"""TensorFlow's ops with TensorFlow's gradients, for PyTorch."""

from . import functions, testing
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
from .ops.arithmetic import floormod, maximum, minimum, pow, squared_difference
from .ops.encoding import one_hot
from .ops.gathering import gather, gather_nd
from .ops.guarded import div_no_nan, mul_no_nan, nextafter, reciprocal_no_nan, xdivy, xlog1py, xlogy
from .ops.losses import softmax_cross_entropy_with_logits
from .ops.norms import clip_by_norm, l2_normalize, norm, reduce_euclidean_norm
from .ops.partition import dynamic_partition
from .ops.reductions import (
    reduce_max,
    reduce_mean,
    reduce_min,
    reduce_prod,
    reduce_std,
    reduce_sum,
    reduce_variance,
)
from .ops.scans import cumprod, cumsum
from .ops.scattering import scatter_nd, tensor_scatter_nd_add, tensor_scatter_nd_update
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
from .ops.selection import nth_element, top_k
from .ops.stitch import dynamic_stitch
from .ops.unary import abs, ceil, floor, reciprocal, round, rsqrt, sqrt

divide_no_nan = div_no_nan
mod = floormod
multiply_no_nan = mul_no_nan
parallel_dynamic_stitch = dynamic_stitch

__all__ = [
    "GradientTape",
    "Namespace",
    "UnconnectedGradients",
    "abs",
    "ceil",
    "clip_by_norm",
    "compat",
    "cond",
    "cumprod",
    "cumsum",
    "default_gradient",
    "div_no_nan",
    "divide_no_nan",
    "dynamic_partition",
    "dynamic_stitch",
    "floor",
    "floormod",
    "functions",
    "gather",
    "gather_nd",
    "gradients",
    "l2_normalize",
    "maximum",
    "minimum",
    "mod",
    "mul_no_nan",
    "multiply_no_nan",
    "nextafter",
    "norm",
    "nth_element",
    "one_hot",
    "parallel_dynamic_stitch",
    "pow",
    "reciprocal",
    "reciprocal_no_nan",
    "reduce_euclidean_norm",
    "reduce_max",
    "reduce_mean",
    "reduce_min",
    "reduce_prod",
    "reduce_std",
    "reduce_sum",
    "reduce_variance",
    "round",
    "rsqrt",
    "scatter_nd",
    "segment_max",
    "segment_mean",
    "segment_min",
    "segment_prod",
    "segment_sum",
    "show_config",
    "softmax_cross_entropy_with_logits",
    "sqrt",
    "squared_difference",
    "stop_gradient",
    "tensor_scatter_nd_add",
    "tensor_scatter_nd_update",
    "testing",
    "top_k",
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
