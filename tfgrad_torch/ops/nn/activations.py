"""Activations."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from ..._core.arguments.convert import SizeLike, TensorLike, as_dim, as_number, as_single, as_tensor
from ..._core.arguments.dtypes import COMMON_INTEGERS, FLOATS, REAL, widened
from ..._core.dispatch.binding import (
    Context,
    Derivatives,
    Saved,
    bind,
    only_tangent,
)
from ..._core.dispatch.shortcuts import can_fuse, is_eager, is_quick
from ..._core.distributed import shards
from ..._core.surface.registry import op
from ..._core.surface.releases import DEFAULT, Rules
from ..._core.torch_internals import forward_mode_is_active, is_fake
from ..._kernels.batching import LeadingBatch
from ..._kernels.terms import ONE, term
from ..._kernels.unary import Unary

_SELU_SCALE, _SELU_ALPHA = 1.0507009873554805, 1.6732632423543772
_RECTIFIED = FLOATS + COMMON_INTEGERS
# Far beyond where gelu(x) rounds to x.
_HUGE = 1e4


@bind("relu")
class Relu(Unary):
    """PyTorch's own passes g on at NaN."""

    @classmethod
    def portable(cls, x: Tensor) -> Tensor:
        return x.relu()

    @classmethod
    def save(cls, ctx: Context, out: Tensor, x: Tensor) -> Saved:
        return (out,)  # It is positive where x is, and the next layer keeps it anyway.

    @classmethod
    def dx(cls, g: Tensor, x: Tensor) -> Tensor:
        if type(x) is not Tensor and x.is_cpu and is_fake(x):
            # Inductor would keep a comparison as bools, which it is slow to write.
            return g * x.relu().sign()
        return torch.ops.aten.leaky_relu_backward.default(g, x, 0, False)  # g·(x > 0)


@bind("relu6")
class Relu6(Unary):
    @classmethod
    def portable(cls, x: Tensor) -> Tensor:
        return F.hardtanh(x, 0, 6)

    @classmethod
    def dx(cls, g: Tensor, x: Tensor) -> Tensor:
        if can_fuse(g) and is_quick(x):
            return term("relu6_dx", g, x, ONE[x.dtype], False)
        zero_outside = torch.ops.aten.hardtanh_backward.default(x, x, 0, 6)
        return Relu.dx(g, zero_outside)


@op("nn.relu", sharding=shards.pointwise)
def relu(features: TensorLike, name: str | None = None) -> Tensor:
    """maximum(x, 0).

    Gradient: g·(x > 0), so 0 at NaN.
    """
    x = as_tensor("relu", "features", features, _RECTIFIED)
    return Relu.call(x) if x.is_floating_point() else x.relu()


@op("nn.relu6", sharding=shards.pointwise)
def relu6(features: TensorLike, name: str | None = None) -> Tensor:
    """minimum(maximum(x, 0), 6).

    Gradient: g·(0 < x < 6), so 0 at NaN.
    """
    x = as_tensor("relu6", "features", features, _RECTIFIED)
    return Relu6.call(x) if x.is_floating_point() else F.relu6(x)


@op("nn.leaky_relu", thin=True, sharding=shards.pointwise)
def leaky_relu(features: TensorLike, alpha: float = 0.2, name: str | None = None) -> Tensor:
    """x where x > 0, and else alpha·x, with `alpha` rounded to float32. Integers give float32.

    Gradient: g where x > 0, and else alpha·g.
    """
    x = as_tensor("leaky_relu", "features", features, REAL)
    slope = as_single(as_number("leaky_relu", "alpha", alpha))
    return F.leaky_relu(x if x.is_floating_point() else x.float(), slope)


@bind("elu")
class Elu(LeadingBatch[[Tensor, bool, bool, bool]]):
    """At 0, PyTorch's own takes the first derivative from the left, and the second not."""

    signature = "(Tensor x, bool is_scaled, bool curves_at_zero, bool passes_nan=False) -> Tensor"
    fuses = True

    @classmethod
    def portable(
        cls, x: Tensor, is_scaled: bool, curves_at_zero: bool, passes_nan: bool = False
    ) -> Tensor:
        return F.selu(x) if is_scaled else F.elu(x)

    @classmethod
    def save(
        cls,
        ctx: Context,
        out: Tensor,
        x: Tensor,
        is_scaled: bool,
        curves: bool,
        passes_nan: bool = False,
    ) -> Saved:
        ctx.is_scaled, ctx.curves_at_zero, ctx.passes_nan = is_scaled, curves, passes_nan
        return (x,)

    @classmethod
    def pullback(cls, ctx: Context, saved: Saved, g: Tensor) -> Derivatives:
        return cls.pushforward(ctx, saved, [g]), None, None, None

    @classmethod
    def pushforward(cls, ctx: Context, saved: Saved, tangents: Derivatives) -> Tensor:
        x = saved[0]
        is_straight = x > 0 if ctx.curves_at_zero else x >= 0
        if ctx.passes_nan:
            is_straight = is_straight | x.isnan()
        slope = x.masked_fill(is_straight, 0).exp()
        if ctx.is_scaled:
            slope = (slope * (_SELU_SCALE * _SELU_ALPHA)).masked_fill(is_straight, _SELU_SCALE)
        return only_tangent(tangents) * slope


@op("nn.elu", thin=True, sharding=shards.pointwise)
def elu(features: TensorLike, name: str | None = None, *, rules: Rules = DEFAULT) -> Tensor:
    """x where x > 0, and else exp(x) − 1.

    Gradient: g·exp(minimum(x, 0)). The second derivative at 0 is 1, or 0 under `compat` up to 2.21.
    """
    x = as_tensor("elu", "features", features, FLOATS)
    return Elu.call(x, False, rules.elu_curves_at_zero, rules.elu_passes_nan)


@op("nn.selu", thin=True, sharding=shards.pointwise)
def selu(features: TensorLike, name: str | None = None, *, rules: Rules = DEFAULT) -> Tensor:
    """1.0507·x where x > 0, and else 1.7581·(exp(x) − 1).

    Gradient: 1.0507·g where x ≥ 0, and else 1.7581·g·exp(x).
    """
    return Elu.call(
        as_tensor("selu", "features", features, FLOATS), True, False, rules.elu_passes_nan
    )


@op("nn.silu", "nn.swish", thin=True, sharding=shards.pointwise)
def silu(features: TensorLike, beta: TensorLike = 1.0) -> Tensor:
    """x·sigmoid(beta·x). A Python `beta` is rounded to float32.

    Gradient: that of the formula, for `beta` too.
    """
    x = as_tensor("silu", "features", features, FLOATS)
    if isinstance(beta, (int, float)) and beta == 1 and not forward_mode_is_active():
        return F.silu(x)
    return x * (as_tensor("silu", "beta", beta, REAL, beside=x).to(x.dtype) * x).sigmoid()


def _gelu(x: Tensor) -> Tensor:
    """On the CPU, oneDNN's overflows for the largest numbers. Looking costs less than mending."""
    is_safe = is_eager(x) and (not x.is_cpu or x.numel() == 0 or x.detach().max().item() < _HUGE)
    return F.gelu(x) if is_safe else torch.where(x > _HUGE, x, F.gelu(x))


@op("nn.gelu", thin=True, sharding=shards.pointwise)
def gelu(features: TensorLike, approximate: bool = False, name: str | None = None) -> Tensor:
    """x·erfc(−x / sqrt(2)) / 2, or its approximation by `tanh`.

    As in TensorFlow, one constant of each form is rounded to float32, which shows in float64.

    Gradient: that of the formula.
    """
    x = as_tensor("gelu", "features", features, FLOATS)
    if x.dtype != torch.float64:
        return F.gelu(x, approximate="tanh") if approximate else _gelu(x)
    if approximate:
        cubic = x + as_single(0.044715) * x * x * x
        return 0.5 * x * (1 + (math.sqrt(2 / math.pi) * cubic).tanh())
    return 0.5 * x * (-x * as_single(math.sqrt(0.5))).erfc()


def soft_plus(x: Tensor) -> Tensor:
    # Beyond the threshold PyTorch gives x, and its default of 20 is too early for float64.
    return F.softplus(x, threshold=40)


@op("math.softplus", "nn.softplus", thin=True, sharding=shards.pointwise)
def softplus(features: TensorLike, name: str | None = None) -> Tensor:
    """log(1 + exp(x)).

    Gradient: g·sigmoid(x).
    """
    return soft_plus(as_tensor("softplus", "features", features, FLOATS))


@op("math.log_sigmoid", thin=True, sharding=shards.pointwise)
def log_sigmoid(x: TensorLike, name: str | None = None) -> Tensor:
    """−softplus(−x).

    Gradient: g·sigmoid(−x).
    """
    return -soft_plus(-as_tensor("log_sigmoid", "x", x, FLOATS))


@bind("softsign")
class Softsign(Unary):
    """PyTorch differentiates the quotient, whose two terms cancel for a large x."""

    @classmethod
    def portable(cls, x: Tensor) -> Tensor:
        return F.softsign(x)

    @classmethod
    def dx(cls, g: Tensor, x: Tensor) -> Tensor:
        return (g / (1 + widened(x).abs()).square()).to(g.dtype)


@op("nn.softsign", "math.softsign", sharding=shards.pointwise)
def softsign(features: TensorLike, name: str | None = None) -> Tensor:
    """x / (1 + |x|).

    Gradient: g / (1 + |x|)².
    """
    return Softsign.call(as_tensor("softsign", "features", features, FLOATS))


@op("nn.softmax", "math.softmax", thin=True, sharding=shards.along("logits", default=-1))
def softmax(logits: TensorLike, axis: SizeLike | None = None, name: str | None = None) -> Tensor:
    """exp(x) over its sum along `axis`, which defaults to the last.

    Gradient: out·(g − the sum of g·out).
    """
    x = as_tensor("softmax", "logits", logits, FLOATS)
    return x.softmax(as_dim("softmax", "axis", -1 if axis is None else axis, x.dim()))


@op("nn.log_softmax", "math.log_softmax", thin=True, sharding=shards.along("logits", default=-1))
def log_softmax(
    logits: TensorLike, axis: SizeLike | None = None, name: str | None = None
) -> Tensor:
    """The logarithm of `softmax`.

    Gradient: g − softmax times the sum of g.
    """
    x = as_tensor("log_softmax", "logits", logits, FLOATS)
    return x.log_softmax(as_dim("log_softmax", "axis", -1 if axis is None else axis, x.dim()))
