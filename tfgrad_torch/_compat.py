"""`compat(release)`: the public API with the gradients of one TensorFlow release."""

from torch import Tensor

from . import _config, autodiff, functions, testing
from ._convert import SizeLike, TensorLike
from ._releases import RELEASES, Rules
from .ops import (
    arithmetic,
    encoding,
    gathering,
    guarded,
    losses,
    norms,
    partition,
    reductions,
    scans,
    scattering,
    segment,
    selection,
    stitch,
    unary,
)
from .ops.arguments import AxesLike


def compat(release: str) -> "Namespace":
    """The whole API, following the gradients of a TensorFlow release such as "2.21.0".

    `release` is a `tf.__version__` string. Namespaces hold no global state, so several work side
    by side, across threads and under `torch.compile`.
    """
    # No regular expression, so that Dynamo can trace a call.
    parts = release.split(".") if isinstance(release, str) else []
    if len(parts) >= 2 and all([part.isascii() and part.isdigit() for part in parts[:2]]):  # noqa: C419
        for known, namespace in _NAMESPACES:
            if (int(parts[0]), int(parts[1])) <= known:
                return namespace
    raise ValueError(f"compat: release is {release!r}, but the known ones are {_KNOWN}")


class Namespace:
    """What `compat` returns: every public name of `tfgrad_torch`, for one release.

    The members are spelled out so that type checkers and editors see them.
    """

    def __init__(self, release: str, rules: Rules) -> None:
        self._release, self._rules = release, rules

    def __repr__(self) -> str:
        return f"tfgrad_torch.compat({self._release!r})"

    def __reduce__(self) -> tuple[object, ...]:
        return compat, (self._release,)

    # The ops whose gradients differ between releases.

    def xlogy(self, x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
        """`tfgrad_torch.xlogy`. From 2.22 on, dx is log(y)·g at x = 0 too."""
        return guarded.xlogy_under(self._rules, x, y)

    def xlog1py(self, x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
        """`tfgrad_torch.xlog1py`. From 2.22 on, dx is log1p(y)·g at x = 0 too."""
        return guarded.xlog1py_under(self._rules, x, y)

    def dynamic_stitch(
        self,
        indices: stitch.Parts,
        data: stitch.Parts,
        name: str | None = None,
        *,
        size: SizeLike | None = None,
    ) -> Tensor:
        """`tfgrad_torch.dynamic_stitch`. Up to 2.21, an overwritten row gets g too."""
        return stitch.dynamic_stitch_under(self._rules, indices, data, size)

    parallel_dynamic_stitch = dynamic_stitch

    def reduce_euclidean_norm(
        self,
        input_tensor: TensorLike,
        axis: AxesLike = None,
        keepdims: bool = False,
        name: str | None = None,
    ) -> Tensor:
        """`tfgrad_torch.reduce_euclidean_norm`. From 2.22 on, a norm of 0 has gradient 0."""
        return norms.reduce_euclidean_norm_under(self._rules, input_tensor, axis, keepdims)

    def norm(
        self,
        tensor: TensorLike,
        ord: float | str = "euclidean",
        axis: AxesLike = None,
        keepdims: bool | None = None,
        name: str | None = None,
    ) -> Tensor:
        """`tfgrad_torch.norm`. From 2.22 on, a euclidean norm of 0 has gradient 0."""
        return norms.norm_under(self._rules, tensor, ord, axis, keepdims)

    def clip_by_norm(
        self, t: TensorLike, clip_norm: TensorLike, axes: AxesLike = None, name: str | None = None
    ) -> Tensor:
        """`tfgrad_torch.clip_by_norm`. From 2.22 on, an infinite `clip_norm` clips nothing."""
        return norms.clip_by_norm_under(self._rules, t, clip_norm, axes)

    def cumprod(
        self,
        x: TensorLike,
        axis: SizeLike = 0,
        exclusive: bool = False,
        reverse: bool = False,
        name: str | None = None,
    ) -> Tensor:
        """`tfgrad_torch.cumprod`. Up to 2.21, the gradient at a zero is 0."""
        return scans.cumprod_under(self._rules, x, axis, exclusive, reverse)

    def tensor_scatter_nd_update(
        self, tensor: TensorLike, indices: TensorLike, updates: TensorLike, name: str | None = None
    ) -> Tensor:
        """`tfgrad_torch.tensor_scatter_nd_update`, but an overwritten update gets g too."""
        return scattering.tensor_scatter_nd_update_under(self._rules, tensor, indices, updates)

    # The rest is the same in every release.

    GradientTape = autodiff.GradientTape
    UnconnectedGradients = autodiff.UnconnectedGradients
    default_gradient = autodiff.default_gradient
    functions = functions
    testing = testing
    compat = staticmethod(compat)
    show_config = staticmethod(_config.show_config)
    cond = staticmethod(autodiff.cond)
    gradients = staticmethod(autodiff.gradients)
    stop_gradient = staticmethod(autodiff.stop_gradient)
    while_loop = staticmethod(autodiff.while_loop)
    div_no_nan = divide_no_nan = staticmethod(guarded.div_no_nan)
    mul_no_nan = multiply_no_nan = staticmethod(guarded.mul_no_nan)
    nextafter = staticmethod(guarded.nextafter)
    reciprocal_no_nan = staticmethod(guarded.reciprocal_no_nan)
    xdivy = staticmethod(guarded.xdivy)
    dynamic_partition = staticmethod(partition.dynamic_partition)
    segment_max = staticmethod(segment.segment_max)
    segment_mean = staticmethod(segment.segment_mean)
    segment_min = staticmethod(segment.segment_min)
    segment_prod = staticmethod(segment.segment_prod)
    segment_sum = staticmethod(segment.segment_sum)
    unsorted_segment_max = staticmethod(segment.unsorted_segment_max)
    unsorted_segment_mean = staticmethod(segment.unsorted_segment_mean)
    unsorted_segment_min = staticmethod(segment.unsorted_segment_min)
    unsorted_segment_prod = staticmethod(segment.unsorted_segment_prod)
    unsorted_segment_sqrt_n = staticmethod(segment.unsorted_segment_sqrt_n)
    unsorted_segment_sum = staticmethod(segment.unsorted_segment_sum)
    floormod = mod = staticmethod(arithmetic.floormod)
    maximum = staticmethod(arithmetic.maximum)
    minimum = staticmethod(arithmetic.minimum)
    pow = staticmethod(arithmetic.pow)
    squared_difference = staticmethod(arithmetic.squared_difference)
    softmax_cross_entropy_with_logits = staticmethod(losses.softmax_cross_entropy_with_logits)
    l2_normalize = staticmethod(norms.l2_normalize)
    reduce_max = staticmethod(reductions.reduce_max)
    reduce_mean = staticmethod(reductions.reduce_mean)
    reduce_min = staticmethod(reductions.reduce_min)
    reduce_prod = staticmethod(reductions.reduce_prod)
    reduce_std = staticmethod(reductions.reduce_std)
    reduce_sum = staticmethod(reductions.reduce_sum)
    reduce_variance = staticmethod(reductions.reduce_variance)
    cumsum = staticmethod(scans.cumsum)
    nth_element = staticmethod(selection.nth_element)
    top_k = staticmethod(selection.top_k)
    abs = staticmethod(unary.abs)
    ceil = staticmethod(unary.ceil)
    floor = staticmethod(unary.floor)
    reciprocal = staticmethod(unary.reciprocal)
    round = staticmethod(unary.round)
    rsqrt = staticmethod(unary.rsqrt)
    sqrt = staticmethod(unary.sqrt)
    gather = staticmethod(gathering.gather)
    gather_nd = staticmethod(gathering.gather_nd)
    one_hot = staticmethod(encoding.one_hot)
    scatter_nd = staticmethod(scattering.scatter_nd)
    tensor_scatter_nd_add = staticmethod(scattering.tensor_scatter_nd_add)


_NAMESPACES = tuple(
    (release, Namespace(f"{release[0]}.{release[1]}", rules)) for release, rules in RELEASES.items()
)
_KNOWN = "up to " + ", ".join(namespace._release for _, namespace in _NAMESPACES)
