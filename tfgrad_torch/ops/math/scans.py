"""Scans. `reverse` runs from the end."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..._core.arguments.checks import is_readable
from ..._core.arguments.convert import SizeLike, TensorLike, as_dim, as_tensor
from ..._core.arguments.dtypes import FLOATS, INTEGERS, NUMBERS, as_signed_bits, widened
from ..._core.arguments.unsigned import with_dtype_of
from ..._core.dispatch.binding import (
    Context,
    Derivatives,
    Saved,
    bind,
    define_helper,
    is_first_order,
    only_tangent,
)
from ..._core.dispatch.shortcuts import Shortcut, is_quick, shortcut
from ..._core.distributed import shards
from ..._core.surface.registry import op
from ..._core.surface.releases import DEFAULT, Rules
from ..._kernels.batching import LeadingBatch
from ..._kernels.carrying import CarriedSum, may_hold_two
from ..._kernels.terms import ONE, term
from .guarded import DivNoNan


class Scan(NamedTuple):
    """Which elements each output covers."""

    dim: int
    exclusive: bool
    reverse: bool

    def sum(self, x: Tensor) -> Tensor:
        if not self._is_native(x):
            return self.run(torch.cumsum, 0, x)
        return _Cumsum.apply(x, self) if torch.is_grad_enabled() else _scan(x, *self, False)

    def prod(self, x: Tensor) -> Tensor:
        """Not to be differentiated."""
        return _scan(x, *self, True) if self._is_native(x) else self.run(torch.cumprod, 1, x)

    def _is_native(self, x: Tensor) -> bool:
        # The CUDA kernel has a thread for each line, which suits no last axis.
        return is_quick(x) and (x.is_cpu or x.shape[self.dim :].numel() >= 32 * x.shape[self.dim])

    def logsumexp(self, x: Tensor) -> Tensor:
        """Not to be differentiated."""
        return self.run(lambda x, dim, dtype: x.logcumsumexp(dim), -torch.inf, x)

    def transposed_sum(self, x: Tensor) -> Tensor:
        """For each element, the sum of `x` over the outputs that cover it."""
        return self.transposed().sum(x)

    def transposed(self) -> "Scan":
        return Scan(self.dim, self.exclusive, not self.reverse)

    def run(self, accumulate: Any, identity: float, x: Tensor) -> Tensor:
        if self.reverse:
            x = x.flip(self.dim)
        if self.exclusive:
            shape = list(x.shape)
            length, shape[self.dim] = shape[self.dim], 1
            x = torch.cat([x.new_full(shape, identity), x], self.dim).narrow(self.dim, 0, length)
        out = accumulate(x, self.dim, dtype=x.dtype)
        return out.flip(self.dim) if self.reverse else out


def _portable_scan(x: Tensor, dim: int, exclusive: bool, reverse: bool, multiplies: bool) -> Tensor:
    accumulate = torch.cumprod if multiplies else torch.cumsum
    return Scan(dim, exclusive, reverse).run(accumulate, int(multiplies), x).contiguous()


_scan = define_helper(
    "scan",
    "(Tensor x, int dim, bool exclusive, bool reverse, bool multiplies) -> Tensor",
    _portable_scan,
    lambda x, *_: x.new_empty(x.shape),
)


@shortcut
class _Cumsum(Shortcut):
    @staticmethod
    def forward(ctx: Context, x: Tensor, scan: Scan) -> tuple[Tensor, Saved]:
        ctx.scan = scan
        return _scan(x, *scan, False), ()

    @classmethod
    def pullback(cls, ctx: Context, saved: Saved, g: Tensor) -> Derivatives:
        return (ctx.scan.transposed_sum(g),)


@op("math.cumsum", "cumsum", sharding=shards.along("x", default=0))
def cumsum(
    x: TensorLike,
    axis: SizeLike = 0,
    exclusive: bool = False,
    reverse: bool = False,
    name: str | None = None,
) -> Tensor:
    """The running sum, in x's dtype. `exclusive` leaves each element out of its own sum.

    Gradient: the running sum of g in the other direction.
    """
    x = as_tensor("cumsum", "x", x, NUMBERS)
    scan = Scan(as_dim("cumsum", "axis", axis, x.dim()), bool(exclusive), bool(reverse))
    return with_dtype_of(scan.sum(widened(as_signed_bits(x))), x.dtype)


@bind("cumprod")
class Cumprod(LeadingBatch[[Tensor, int, bool, bool, bool, bool]]):
    """The running product along `dim`, which is negative.

    A non-zero x has the partial out / x. A zero has the product of the other factors with
    `exact_at_zero`, NaN with `nan_at_zero`, and else 0.
    """

    signature = (
        "(Tensor x, int dim, bool exclusive, bool reverse, bool exact_at_zero, "
        "bool nan_at_zero=False) -> Tensor"
    )

    @classmethod
    def portable(
        cls, x: Tensor, dim: int, exclusive: bool, reverse: bool, exact: bool, nan: bool = False
    ) -> Tensor:
        return Scan(dim, exclusive, reverse).prod(x).contiguous()

    @classmethod
    def save(
        cls,
        ctx: Context,
        out: Tensor,
        x: Tensor,
        dim: int,
        exclusive: bool,
        reverse: bool,
        exact: bool,
        nan: bool = False,
    ) -> Saved:
        ctx.scan, ctx.exact_at_zero, ctx.nan_at_zero = Scan(dim, exclusive, reverse), exact, nan
        return x, out

    @classmethod
    def _split_at_zeros(cls, scan: Scan, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Where x is 0; and for each output, its count of zeros and the product of the rest."""
        is_zero = x == 0
        return (
            is_zero,
            scan.sum(is_zero.int()),
            cls.call(torch.where(is_zero, 1, x), *scan, True, False),
        )

    @classmethod
    def _zeros_and_those_before(cls, scan: Scan, x: Tensor) -> tuple[Tensor, Tensor]:
        """x with 1 for all but its zeros, and for each place the product of those before it."""
        zeros = torch.where(x == 0, x, 1)
        return zeros, cls.call(zeros, scan.dim, True, scan.reverse, True, False)

    @classmethod
    def pullback(cls, ctx: Context, saved: Saved, g: Tensor) -> Derivatives:
        x, out = (tensor.conj_physical() for tensor in saved)
        scan, first_order = ctx.scan, is_first_order(g)
        divide = torch.div if ctx.nan_at_zero else DivNoNan.call
        dx = divide(scan.transposed_sum(out * g), x)
        if ctx.exact_at_zero and not (first_order and is_readable(x) and _has_no_zero(x)):
            is_zero, count, rest = cls._split_at_zeros(scan, x)
            terms = rest * g
            at_zero = scan.transposed_sum(torch.where(count == 1, terms, 0))
            if not first_order and may_hold_two(count):
                # 0 in value, but differentiable: each zero's partial holds the other zeros.
                zeros, before = cls._zeros_and_those_before(scan, x)
                shared = torch.where((count > 1) & terms.isfinite(), terms, 0)
                if scan.exclusive:
                    after = CarriedSum.call(shared, zeros, scan.dim, not scan.reverse)
                else:
                    after = (
                        CarriedSum.call(shared * zeros, zeros, scan.dim, not scan.reverse) + shared
                    )
                at_zero = at_zero + before * after
            dx = torch.where(is_zero, at_zero, dx)
        return dx, *[None] * (len(ctx.needs_input_grad) - 1)

    @classmethod
    def pushforward(cls, ctx: Context, saved: Saved, tangents: Derivatives) -> Tensor:
        (x, out), scan, tangent = saved, ctx.scan, only_tangent(tangents)
        total = out * scan.sum(tangent / x if ctx.nan_at_zero else DivNoNan.call(tangent, x))
        if not ctx.exact_at_zero:
            return total
        is_zero, count, rest = cls._split_at_zeros(scan, x)
        moves = torch.where(is_zero, tangent, 0)
        # 0 in value, as in `pullback`: each zero's tangent times the other zeros.
        zeros, before = cls._zeros_and_those_before(scan, x)
        crossed = CarriedSum.call(moves * before, zeros, scan.dim, scan.reverse)
        shared = rest * (crossed if scan.exclusive else crossed * zeros + moves * before)
        shared = torch.where((count > 1) & shared.isfinite(), shared, 0)
        return total + torch.where(count == 1, rest * scan.sum(moves), shared)


def _has_no_zero(x: Tensor) -> bool:
    if not is_quick(x):
        return bool(x.all())
    return not term("tie", ONE[x.dtype], x, x.new_zeros(()), True)


@op("math.cumprod", "cumprod", sharding=shards.along("x", default=0))
def cumprod(
    x: TensorLike,
    axis: SizeLike = 0,
    exclusive: bool = False,
    reverse: bool = False,
    name: str | None = None,
    *,
    rules: Rules = DEFAULT,
) -> Tensor:
    """The running product, in x's dtype. `exclusive` leaves each element out of its own product.

    Gradient: the sum of g·out over the outputs that hold the element, divided by it. At a zero
    it is the exact derivative, but 0 under `compat` up to 2.21, and NaN up to 2.4.
    """
    x = as_tensor("cumprod", "x", x, NUMBERS)
    scan = Scan(as_dim("cumprod", "axis", axis, x.dim()), bool(exclusive), bool(reverse))
    if x.dtype in INTEGERS:
        return with_dtype_of(scan.prod(as_signed_bits(x)), x.dtype)
    at_zero = rules.cumprod_at_zero
    out = Cumprod.call(widened(x), *scan, at_zero == "exact", at_zero == "nan")
    return with_dtype_of(out, x.dtype)


@bind("exponential_cumsum")
class ExponentialCumsum(LeadingBatch[[Tensor, Tensor, Tensor, int, bool, bool]]):
    """At each i, the sum of x[j]·exp(inner[j] + outer[i]) over the j that it covers.

    It is the derivative of `CumulativeLogsumexp`, and its own derivatives are of this form too.
    """

    signature = (
        "(Tensor x, Tensor inner, Tensor outer, int dim, bool exclusive, bool reverse) -> Tensor"
    )

    @classmethod
    def portable(
        cls, x: Tensor, inner: Tensor, outer: Tensor, dim: int, exclusive: bool, reverse: bool
    ) -> Tensor:
        def of_positive(part: Tensor) -> Tensor:
            logs = torch.where(part <= 0, -torch.inf, part.log() + inner)
            return (Scan(dim, exclusive, reverse).logsumexp(logs) + outer).exp()

        return (of_positive(x) - of_positive(-x)).contiguous()

    @classmethod
    def save(
        cls,
        ctx: Context,
        out: Tensor,
        x: Tensor,
        inner: Tensor,
        outer: Tensor,
        dim: int,
        exclusive: bool,
        reverse: bool,
    ) -> Saved:
        ctx.scan = Scan(dim, exclusive, reverse)
        return x, inner, outer, out

    @classmethod
    def pullback(cls, ctx: Context, saved: Saved, g: Tensor) -> Derivatives:
        x, inner, outer, out = saved
        dx = cls.call(g, outer, inner, *ctx.scan.transposed())
        return dx, dx * x, g * out, None, None, None

    @classmethod
    def pushforward(cls, ctx: Context, saved: Saved, tangents: Derivatives) -> Tensor:
        x, inner, outer, out = saved
        t_x, t_inner, t_outer = (torch.zeros_like(x) if t is None else t for t in tangents[:3])
        return cls.call(t_x + t_inner * x, inner, outer, *ctx.scan) + t_outer * out


@bind("cumulative_logsumexp")
class CumulativeLogsumexp(LeadingBatch[[Tensor, int, bool, bool]]):
    """PyTorch's own has a tangent of 0 far below the maximum, and a NaN Hessian where g is 0."""

    signature = "(Tensor x, int dim, bool exclusive, bool reverse) -> Tensor"

    @classmethod
    def portable(cls, x: Tensor, dim: int, exclusive: bool, reverse: bool) -> Tensor:
        return Scan(dim, exclusive, reverse).logsumexp(x).contiguous()

    @classmethod
    def save(
        cls, ctx: Context, out: Tensor, x: Tensor, dim: int, exclusive: bool, reverse: bool
    ) -> Saved:
        ctx.scan = Scan(dim, exclusive, reverse)
        return x, out

    @staticmethod
    def _negated(scan: Scan, out: Tensor) -> Tensor:
        """−out, but 0 for the sum of nothing, whose −inf would make a derivative NaN."""
        if not scan.exclusive:
            return -out
        is_empty = scan.sum(torch.ones_like(out, dtype=torch.int32)) == 0
        return torch.where(is_empty, 0, -out)

    @classmethod
    def pullback(cls, ctx: Context, saved: Saved, g: Tensor) -> Derivatives:
        x, out = saved
        dx = ExponentialCumsum.call(g, cls._negated(ctx.scan, out), x, *ctx.scan.transposed())
        return dx, None, None, None

    @classmethod
    def pushforward(cls, ctx: Context, saved: Saved, tangents: Derivatives) -> Tensor:
        (x, out), scan = saved, ctx.scan
        return ExponentialCumsum.call(only_tangent(tangents), x, cls._negated(scan, out), *scan)


@op("math.cumulative_logsumexp", thin=True, sharding=shards.along("x", default=0))
def cumulative_logsumexp(
    x: TensorLike,
    axis: SizeLike = 0,
    exclusive: bool = False,
    reverse: bool = False,
    name: str | None = None,
) -> Tensor:
    """The logarithm of the running sum of exp(x). An empty one is −inf.

    Gradient: the true derivative.
    """
    op, x = "cumulative_logsumexp", as_tensor("cumulative_logsumexp", "x", x, FLOATS)
    scan = Scan(as_dim(op, "axis", axis, x.dim()), bool(exclusive), bool(reverse))
    return with_dtype_of(CumulativeLogsumexp.call(widened(x), *scan), x.dtype)
