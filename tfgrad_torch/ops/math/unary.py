"""Roots, the reciprocal, `abs` and rounding.

A zero g gives 0, so a `where` around a root or a reciprocal is enough to mask bad elements, from
the gradient and from the gradient's own derivative.
"""

import torch
from torch import Tensor

from ..._core.arguments.convert import TensorLike, as_tensor
from ..._core.arguments.dtypes import FLOATS, INEXACT, INTEGERS, REAL, SIGNED
from ..._core.dispatch.binding import (
    Context,
    Derivatives,
    Saved,
    bind,
    is_first_order,
    only_tangent,
)
from ..._core.dispatch.shortcuts import can_fuse
from ..._core.distributed import shards
from ..._core.surface.registry import op
from ..._kernels.batching import LeadingBatch
from ..._kernels.terms import term
from .guarded import DivNoNan, MulNoNan, Xdivy


class _Guarded(LeadingBatch[[Tensor]]):
    """f(x) with a derivative stated in its result y. A zero g gives 0 even where that is NaN.

    The guard is `mul_no_nan`, whose derivative for g is right at g = 0 too.
    """

    signature = "(Tensor x) -> Tensor"
    fuses = True

    @staticmethod
    def dx(g: Tensor, y: Tensor) -> Tensor:
        raise NotImplementedError

    @classmethod
    def save(cls, ctx: Context, out: Tensor, x: Tensor) -> Saved:
        return (out,)

    @classmethod
    def pullback(cls, ctx: Context, saved: Saved, g: Tensor) -> Derivatives:
        if can_fuse(g):
            return (term(f"{cls.op_name}_dx", g, saved[0], saved[0], False),)
        return (cls.pushforward(ctx, [saved[0].conj_physical()], [g]),)

    @classmethod
    def pushforward(cls, ctx: Context, saved: Saved, tangents: Derivatives) -> Tensor:
        y, g = saved[0], only_tangent(tangents)
        if not is_first_order(g):
            # Keeps the NaN that the guard hides out of the higher derivatives as well.
            y = torch.where((g == 0) & ~y.isfinite(), y.detach(), y)
        return cls.dx(g, y)


@bind("sqrt")
class Sqrt(_Guarded):
    """The square root."""

    @classmethod
    def portable(cls, x: Tensor) -> Tensor:
        return x.sqrt()

    @staticmethod
    def dx(g: Tensor, y: Tensor) -> Tensor:
        if is_first_order(g):
            return Xdivy.call(0.5 * g, y)
        return MulNoNan.call(Reciprocal.call(y), 0.5 * g)


@op("math.sqrt", "sqrt", sharding=shards.pointwise)
def sqrt(x: TensorLike, name: str | None = None) -> Tensor:
    """The square root.

    Gradient: g / (2·out), and 0 where g is 0, even if x is 0, negative or NaN.
    """
    return Sqrt.call(as_tensor("sqrt", "x", x, INEXACT))


@bind("rsqrt")
class Rsqrt(_Guarded):
    """One over the square root."""

    @classmethod
    def portable(cls, x: Tensor) -> Tensor:
        return x.rsqrt()

    @staticmethod
    def dx(g: Tensor, y: Tensor) -> Tensor:
        # g comes in early, since y³ can overflow where the gradient does not.
        return MulNoNan.call(-0.5 * y * y, MulNoNan.call(y, g))


@op("math.rsqrt", "rsqrt", sharding=shards.pointwise)
def rsqrt(x: TensorLike, name: str | None = None) -> Tensor:
    """1 / sqrt(x).

    Gradient: −g·out³ / 2, and 0 where g is 0, even if x is 0, negative or NaN.
    """
    return Rsqrt.call(as_tensor("rsqrt", "x", x, INEXACT))


@bind("reciprocal")
class Reciprocal(_Guarded):
    """1 / x."""

    @classmethod
    def portable(cls, x: Tensor) -> Tensor:
        return x.reciprocal()

    @staticmethod
    def dx(g: Tensor, y: Tensor) -> Tensor:
        return MulNoNan.call(-y * y, g)


@op("math.reciprocal", "reciprocal", sharding=shards.pointwise)
def reciprocal(x: TensorLike, name: str | None = None) -> Tensor:
    """1 / x.

    Gradient: −out²·g, and 0 where g is 0, even if x is 0 or NaN.
    """
    return Reciprocal.call(as_tensor("reciprocal", "x", x, INEXACT))


@bind("abs")
class Abs(LeadingBatch[[Tensor]]):
    """The magnitude. PyTorch's own has a gradient of 0 at NaN."""

    signature = "(Tensor x) -> Tensor"
    fuses = True

    @classmethod
    def portable(cls, x: Tensor) -> Tensor:
        return x.abs()

    @classmethod
    def save(cls, ctx: Context, out: Tensor, x: Tensor) -> Saved:
        return (x,)

    @staticmethod
    def _sign(x: Tensor) -> Tensor:
        # The clamp is 0, or NaN at NaN, where PyTorch's sign is 0.
        return x.sign() + x.detach().clamp(0, 0)

    @classmethod
    def pullback(cls, ctx: Context, saved: Saved, g: Tensor) -> Derivatives:
        (x,) = saved
        if x.is_complex():
            return (DivNoNan.call(g * x, cls.call(x).to(x.dtype)),)
        if can_fuse(g):
            return (term("abs_dx", g, x, x, False),)
        return (g * cls._sign(x),)

    @classmethod
    def pushforward(cls, ctx: Context, saved: Saved, tangents: Derivatives) -> Tensor:
        x, tangent = saved[0], only_tangent(tangents)
        if x.is_complex():
            return DivNoNan.call((tangent * x.conj_physical()).real, cls.call(x))
        return tangent * cls._sign(x)


@op("math.abs", "abs", sharding=shards.pointwise)
def abs(x: TensorLike, name: str | None = None) -> Tensor:
    """The magnitude, which is real for complex x.

    Gradient: g·sign(x), so 0 at 0 and NaN at NaN. For complex x it is div_no_nan(g·x, out).
    """
    return Abs.call(as_tensor("abs", "x", x, INEXACT + SIGNED))


@op("math.floor", "floor", sharding=shards.pointwise)
def floor(x: TensorLike, name: str | None = None) -> Tensor:
    """The largest whole number that is not above x.

    Gradient: none. The result is unconnected to x, where PyTorch's gives zeros.
    """
    return as_tensor("floor", "x", x, FLOATS).detach().floor()


@op("math.ceil", "ceil", sharding=shards.pointwise)
def ceil(x: TensorLike, name: str | None = None) -> Tensor:
    """The smallest whole number that is not below x.

    Gradient: none. The result is unconnected to x, where PyTorch's gives zeros.
    """
    return as_tensor("ceil", "x", x, FLOATS).detach().ceil()


@op("math.round", "round", sharding=shards.pointwise)
def round(x: TensorLike, name: str | None = None) -> Tensor:
    """The nearest whole number; a half goes to the even one.

    Gradient: none. The result is unconnected to x, where PyTorch's gives zeros.
    """
    x = as_tensor("round", "x", x, REAL)
    return x.clone() if x.dtype in INTEGERS else x.detach().round()
