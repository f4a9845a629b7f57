# Written by `make api` from the declarations. Do not edit.
import torch
from collections.abc import (Iterable)
from tfgrad_torch import (functions, keras, linalg, math, nn, testing, v1)
from tfgrad_torch._core.config import (show_config)
from tfgrad_torch._core.convert import (AxesLike, SizeLike, TensorLike)
from tfgrad_torch._namespace import (Namespace, compat)
from tfgrad_torch.autodiff import (default_gradient)
from tfgrad_torch.autodiff._control_flow import (cond, while_loop)
from tfgrad_torch.autodiff._gradients import (gradients, stop_gradient)
from tfgrad_torch.autodiff._tape import (GradientTape)
from tfgrad_torch.autodiff._unconnected import (UnconnectedGradients)
from tfgrad_torch.ops.array.encoding import (one_hot)
from tfgrad_torch.ops.array.partition import (dynamic_partition)
from tfgrad_torch.ops.array.scattering import (scatter_nd, tensor_scatter_nd_add)
from tfgrad_torch.ops.array.stitch import (Parts)
from tfgrad_torch.ops.math.arithmetic import (floormod, floormod as mod, maximum, minimum, pow,
    squared_difference)
from tfgrad_torch.ops.math.clipping import (clip_by_value)
from tfgrad_torch.ops.math.guarded import (div_no_nan, div_no_nan as divide_no_nan, mul_no_nan,
    mul_no_nan as multiply_no_nan, nextafter, reciprocal_no_nan, xdivy)
from tfgrad_torch.ops.math.norms import (l2_normalize)
from tfgrad_torch.ops.math.reductions import (reduce_max, reduce_mean, reduce_min, reduce_prod,
    reduce_std, reduce_sum, reduce_variance)
from tfgrad_torch.ops.math.scans import (cumsum)
from tfgrad_torch.ops.math.selection import (nth_element, top_k)
from tfgrad_torch.ops.math.unary import (abs, ceil, floor, reciprocal, round, rsqrt, sqrt)
from tfgrad_torch.ops.segment import (segment_max, segment_mean, segment_min, segment_prod,
    segment_sum, unsorted_segment_max, unsorted_segment_mean, unsorted_segment_min,
    unsorted_segment_prod, unsorted_segment_sqrt_n, unsorted_segment_sum)
from torch import (Tensor)
from typing import (Any)

__all__ = ["GradientTape", "Namespace", "UnconnectedGradients", "abs", "ceil",
    "clip_by_global_norm", "clip_by_norm", "clip_by_value", "compat", "cond", "cumprod", "cumsum",
    "default_gradient", "div_no_nan", "divide_no_nan", "dynamic_partition", "dynamic_stitch",
    "floor", "floormod", "functions", "gather", "gather_nd", "gradients", "keras", "l2_normalize",
    "linalg", "math", "maximum", "minimum", "mod", "mul_no_nan", "multiply_no_nan", "nextafter",
    "nn", "norm", "nth_element", "one_hot", "parallel_dynamic_stitch", "pow", "reciprocal",
    "reciprocal_no_nan", "reduce_euclidean_norm", "reduce_max", "reduce_mean", "reduce_min",
    "reduce_prod", "reduce_std", "reduce_sum", "reduce_variance", "round", "rsqrt", "scatter_nd",
    "segment_max", "segment_mean", "segment_min", "segment_prod", "segment_sum", "show_config",
    "softmax_cross_entropy_with_logits", "sqrt", "squared_difference", "stop_gradient",
    "tensor_scatter_nd_add", "tensor_scatter_nd_update", "testing", "top_k", "unsorted_segment_max",
    "unsorted_segment_mean", "unsorted_segment_min", "unsorted_segment_prod",
    "unsorted_segment_sqrt_n", "unsorted_segment_sum", "v1", "while_loop", "xdivy", "xlog1py",
    "xlogy"]

__version__: str
def clip_by_global_norm(t_list: Iterable[TensorLike | None], clip_norm: TensorLike, use_norm: TensorLike | None=None, name: str | None=None) -> tuple[list[Tensor | None], Tensor]:
    """Each tensor times clip_norm·minimum(1 / norm, 1 / clip_norm), and that global norm.

    `None` stays `None`. A norm that is not finite makes every result NaN, and so does an infinite
    `clip_norm`, except under `compat("2.22")`.

    Gradient: that of the formula.
    """
def clip_by_norm(t: TensorLike, clip_norm: TensorLike, axes: AxesLike=None, name: str | None=None) -> Tensor:
    """t·clip_norm / maximum(euclidean norm over `axes`, clip_norm). `None` gives `None`.

    `clip_norm` may be a tensor that broadcasts to `t`. A negative one counts as 0, but flips the
    signs under `compat` up to 2.15. An infinite one gives NaN, but clips nothing under 2.22.

    Gradient: that of the formula, for `clip_norm` too. It is g where t is all zeros, and that of
    a clipped t where the norm equals the bound.
    """
def cumprod(x: TensorLike, axis: SizeLike=0, exclusive: bool=False, reverse: bool=False, name: str | None=None) -> Tensor:
    """The running product, in x's dtype. `exclusive` leaves each element out of its own product.

    Gradient: the sum of g·out over the outputs that hold the element, divided by it. At a zero
    it is the exact derivative, but 0 under `compat` up to 2.21, and NaN up to 2.4. At three or more
    zeros along the axis, the derivatives are exact to the second order.
    """
def dynamic_stitch(indices: Parts, data: Parts, name: str | None=None, *, size: SizeLike | None=None) -> Tensor:
    """Interleave rows: `out[indices[m][i, ...]] = data[m][i, ...]`.

    The result has `max index + 1` rows, or `size`. Rows that nobody writes are zero, and the
    last write to a row wins, on every device and thread count. Each index tensor has any rank, and
    its shape is a prefix of its data's.

    Gradient: the winning row gets g, and an overwritten row exactly 0. Under `compat("2.21")`
    an overwritten row gets g too.
    """
def gather(params: TensorLike, indices: TensorLike, validate_indices: bool | None=None, axis: SizeLike | None=None, batch_dims: SizeLike | None=0, name: str | None=None, *, bad_indices_policy: str='') -> Tensor:
    """The slices of `params` at `indices` along `axis`, which defaults to `batch_dims`.

    The shape is `params.shape[:axis] + indices.shape[batch_dims:] + params.shape[axis + 1:]`,
    and the first `batch_dims` axes of the two go in step. `validate_indices` is ignored. With
    `bad_indices_policy="IGNORE"`, an index out of range reads zeros, as it does in TensorFlow on a
    GPU, where models may pad with −1.

    Gradient: each slice gets the sum of g over its copies. Under
    `compat(release, sparse_gradients=True)` it is sparse if `axis` is 0.
    """
def gather_nd(params: TensorLike, indices: TensorLike, batch_dims: SizeLike=0, name: str | None=None, bad_indices_policy: str='') -> Tensor:
    """The slices of `params` at the coordinates that the last axis of `indices` holds.

    The first `batch_dims` axes of the two go in step. With `bad_indices_policy="IGNORE"`, an
    index out of range gives zeros instead of an error.

    Gradient: each slice gets the sum of g over its copies. Under
    `compat(release, sparse_gradients=True)` it is sparse if `indices` has shape [n, 1].
    """
def norm(tensor: TensorLike, ord: Any='euclidean', axis: AxesLike=None, keepdims: bool | None=None, name: str | None=None) -> Tensor:
    """A vector norm over one axis or all, or a matrix norm over a pair of axes.

    `ord` is "euclidean" or a positive number, inf included. For matrices it is "euclidean",
    "fro", 1 (the largest sum along the first axis of the pair), inf (along the second) or 2 (the
    largest singular value; NaN if an element is not finite). A complex input gives a real result,
    unless the norm is euclidean.

    Gradient: that of the norm's formula in `abs`, `sqrt`, `pow` and `reduce_max`. At a euclidean
    norm of 0 it is NaN unless g is 0; under `compat("2.22")` it is 0.
    """
def parallel_dynamic_stitch(indices: Parts, data: Parts, name: str | None=None, *, size: SizeLike | None=None) -> Tensor:
    """Interleave rows: `out[indices[m][i, ...]] = data[m][i, ...]`.

    The result has `max index + 1` rows, or `size`. Rows that nobody writes are zero, and the
    last write to a row wins, on every device and thread count. Each index tensor has any rank, and
    its shape is a prefix of its data's.

    Gradient: the winning row gets g, and an overwritten row exactly 0. Under `compat("2.21")`
    an overwritten row gets g too.
    """
def reduce_euclidean_norm(input_tensor: TensorLike, axis: AxesLike=None, keepdims: bool=False, name: str | None=None) -> Tensor:
    """The square root of the sum of |x|² over `axis`, in the input's dtype. Integers round down.

    Gradient: x / (out / g), which is NaN where the norm is 0. Under `compat("2.22")` it is
    0 there, and up to 2.0 there is none.
    """
def softmax_cross_entropy_with_logits(labels: TensorLike, logits: TensorLike, axis: SizeLike | None=-1, name: str | None=None) -> Tensor:
    """−sum(labels·log_softmax(logits)) along `axis`, in the dtype of `logits`.

    `labels` may have any real or bool dtype, and must broadcast to the shape of `logits`. A logit
    of −inf under a label of 0 gives NaN.

    Gradient: `logits` gets g·(softmax − labels), which is the true derivative only if the labels
    sum to 1: a row of all-zero labels has a loss of 0, yet a gradient of g·softmax. `labels` gets
    −g·log_softmax, or nothing under `compat("1.15")`.
    """
def tensor_scatter_nd_update(tensor: TensorLike, indices: TensorLike, updates: TensorLike, name: str | None=None) -> Tensor:
    """A copy of `tensor` with each slice of `updates` written at its coordinates.

    The last write to a place wins, on every device.

    Gradient: whatever ends up in the result gets its g, and whatever was overwritten exactly 0.
    Under `compat`, as in TensorFlow, an update that a later one overwrites gets g too.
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
