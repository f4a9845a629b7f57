# Written by `make api` from the declarations. Do not edit.
import torch
from tfgrad_torch._core.convert import (AxesLike, SizeLike, TensorLike)
from tfgrad_torch.ops.math.arithmetic import (floormod, floormod as mod, maximum, minimum, pow,
    squared_difference)
from tfgrad_torch.ops.math.guarded import (div_no_nan as divide_no_nan,
    mul_no_nan as multiply_no_nan, nextafter, reciprocal_no_nan, xdivy)
from tfgrad_torch.ops.math.norms import (l2_normalize)
from tfgrad_torch.ops.math.reductions import (reduce_max, reduce_mean, reduce_min, reduce_prod,
    reduce_std, reduce_sum, reduce_variance)
from tfgrad_torch.ops.math.scans import (cumsum)
from tfgrad_torch.ops.math.selection import (top_k)
from tfgrad_torch.ops.math.unary import (abs, ceil, floor, reciprocal, round, rsqrt, sqrt)
from tfgrad_torch.ops.segment import (segment_max, segment_mean, segment_min, segment_prod,
    segment_sum, unsorted_segment_max, unsorted_segment_mean, unsorted_segment_min,
    unsorted_segment_prod, unsorted_segment_sqrt_n, unsorted_segment_sum)
from torch import (Tensor)

__all__ = ["abs", "ceil", "cumprod", "cumsum", "divide_no_nan", "floor", "floormod", "l2_normalize",
    "maximum", "minimum", "mod", "multiply_no_nan", "nextafter", "pow", "reciprocal",
    "reciprocal_no_nan", "reduce_euclidean_norm", "reduce_max", "reduce_mean", "reduce_min",
    "reduce_prod", "reduce_std", "reduce_sum", "reduce_variance", "round", "rsqrt", "segment_max",
    "segment_mean", "segment_min", "segment_prod", "segment_sum", "sqrt", "squared_difference",
    "top_k", "unsorted_segment_max", "unsorted_segment_mean", "unsorted_segment_min",
    "unsorted_segment_prod", "unsorted_segment_sqrt_n", "unsorted_segment_sum", "xdivy", "xlog1py",
    "xlogy"]

def cumprod(x: TensorLike, axis: SizeLike=0, exclusive: bool=False, reverse: bool=False, name: str | None=None) -> Tensor:
    """The running product, in x's dtype. `exclusive` leaves each element out of its own product.

    Gradient: the sum of g·out over the outputs that hold the element, divided by it. At a zero
    it is the exact derivative, but 0 under `compat` up to 2.21, and NaN up to 2.4. At three or more
    zeros along the axis, the derivatives are exact to the second order.
    """
def reduce_euclidean_norm(input_tensor: TensorLike, axis: AxesLike=None, keepdims: bool=False, name: str | None=None) -> Tensor:
    """The square root of the sum of |x|² over `axis`, in the input's dtype. Integers round down.

    Gradient: x / (out / g), which is NaN where the norm is 0. Under `compat("2.22")` it is
    0 there, and up to 2.0 there is none.
    """
def xlog1py(x: TensorLike, y: TensorLike, name: str | None=None) -> Tensor:
    """x·log(1 + y), and 0 where x is 0, even if y is NaN.

    Gradient: dx = log1p(y)·g and dy = (x / (1 + y))·g, with both partials 0 where x is 0. Under
    `compat("2.22")`, dx is log1p(y)·g there too.
    """
def xlogy(x: TensorLike, y: TensorLike, name: str | None=None) -> Tensor:
    """x·log(y), and 0 where x is 0, even if y is NaN.

    Gradient: dx = log(y)·g and dy = (x / y)·g, with both partials 0 where x is 0. Under
    `compat("2.22")`, dx is log(y)·g there too.
    """
