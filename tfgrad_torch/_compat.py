"""`compat(release)`: the public API with the gradients of one TensorFlow release."""

from torch import Tensor

from . import _config, autodiff, functions
from ._convert import SizeLike, TensorLike
from ._releases import RELEASES, Rules
from .ops import guarded, partition, segment, stitch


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

    # The rest is the same in every release.

    GradientTape = autodiff.GradientTape
    UnconnectedGradients = autodiff.UnconnectedGradients
    default_gradient = autodiff.default_gradient
    functions = functions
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


_NAMESPACES = tuple(
    (release, Namespace(f"{release[0]}.{release[1]}", rules)) for release, rules in RELEASES.items()
)
_KNOWN = "up to " + ", ".join(namespace._release for _, namespace in _NAMESPACES)
