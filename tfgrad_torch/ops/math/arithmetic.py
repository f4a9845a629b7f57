"""Pointwise ops of two operands, with gradient rules of their own."""

import torch
from torch import Tensor
from torch.compiler import is_compiling

from ..._core.arguments.checks import is_readable
from ..._core.arguments.convert import TensorLike, as_operands, is_ready, scalar_like
from ..._core.arguments.devices import on_one_device
from ..._core.arguments.dtypes import FLOATS, INDICES, INEXACT, INTEGERS, REAL, SIGNED, widened
from ..._core.arguments.unsigned import (
    WIDE_UNSIGNED,
    as_sort_keys,
    from_sort_keys,
    unsigned_divmod,
    with_dtype_of,
)
from ..._core.dispatch.binding import Context, Derivatives, Saved, bind
from ..._core.dispatch.onnx import is_exporting_to_onnx
from ..._core.dispatch.shortcuts import Nonlinear, can_fuse, is_quick, shortcut
from ..._core.distributed import shards
from ..._core.surface.registry import op
from ..._core.torch_internals import assert_in_graph
from ..._kernels.pointwise import Gradients, NativePointwise, Pointwise
from ..._kernels.rows import position_name
from ..._kernels.terms import term


class _Choice(NativePointwise):
    """One of the two operands. x gets all of g where it `wins`, and y gets it elsewhere."""

    dtypes = REAL

    @staticmethod
    def wins(x: Tensor, y: Tensor) -> Tensor:
        raise NotImplementedError

    @classmethod
    def dx(cls, g: Tensor, x: Tensor, y: Tensor) -> Tensor:
        return torch.where(cls.wins(x, y), g, 0)

    @classmethod
    def dy(cls, g: Tensor, x: Tensor, y: Tensor) -> Tensor:
        return torch.where(cls.wins(x, y), 0, g)


@bind("maximum")
class Maximum(_Choice):
    """The greater operand."""

    @staticmethod
    def wins(x: Tensor, y: Tensor) -> Tensor:
        return x >= y

    @staticmethod
    def value(x: Tensor, y: Tensor) -> Tensor:
        return from_sort_keys(torch.maximum(as_sort_keys(x), as_sort_keys(y)), x.dtype)


@op("math.maximum", "maximum", sharding=shards.pointwise)
def maximum(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
    """The greater of x and y; NaN if either is.

    Gradient: x gets g where x ≥ y, ties included, and y gets it elsewhere, at NaN too.
    """
    return Maximum.call(*as_operands("maximum", x, y, REAL))


@bind("minimum")
class Minimum(_Choice):
    """The lesser operand."""

    @staticmethod
    def wins(x: Tensor, y: Tensor) -> Tensor:
        return x <= y

    @staticmethod
    def value(x: Tensor, y: Tensor) -> Tensor:
        return from_sort_keys(torch.minimum(as_sort_keys(x), as_sort_keys(y)), x.dtype)


@op("math.minimum", "minimum", sharding=shards.pointwise)
def minimum(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
    """The lesser of x and y; NaN if either is.

    Gradient: x gets g where x ≤ y, ties included, and y gets it elsewhere, at NaN too.
    """
    return Minimum.call(*as_operands("minimum", x, y, REAL))


def _refuse_integers(op: str, y: Tensor, is_bad: Tensor, rule: str) -> None:
    if y.is_cpu and not is_readable(y) and not is_exporting_to_onnx():
        assert_in_graph(~is_bad.any(), f"{op}: y is invalid: {rule}")
    elif is_readable(y) and is_bad.any():
        position = int(is_bad.reshape(-1).nonzero()[0])
        value = y.reshape(-1)[position].item()
        raise ValueError(f"{op}: {position_name('y', y, position)} is {value}, but {rule}")


def _float_remainder(x: Tensor, y: Tensor) -> Tensor:
    out = torch.remainder(x, y)
    if not (is_readable(out) and out.sum().isnan()):
        return out
    # PyTorch's vector loop on the CPU gives NaN where x / y overflows. Taking out multiples of y
    # in stages is exact, and keeps each quotient in range.
    x, y = widened(x), widened(y)
    stage = 2.0 ** (768 if x.dtype == torch.float64 else 96)
    return x.fmod(y * stage * stage).fmod(y * stage).remainder(y).to(out.dtype)


@bind("floormod")
class FloorMod(Pointwise):
    """The remainder of floor division."""

    dtypes = REAL
    # Traced, the kernel could not refuse an integer divisor of 0.
    fuses = False

    @staticmethod
    def value(x: Tensor, y: Tensor) -> Tensor:
        dtype = x.dtype
        if dtype not in INTEGERS:
            return _float_remainder(x, y)
        if dtype in WIDE_UNSIGNED:
            x, y = x.long(), y.long()
        if x.numel():
            _refuse_integers("floormod", y, y == 0, "an integer divisor must not be 0")
        if dtype == torch.uint64:
            return with_dtype_of(unsigned_divmod(x, y)[1], dtype)
        if dtype in INDICES:
            # The processor traps on the lowest integer over -1. The remainder is 0, as over 1.
            y = torch.where(y == -1, 1, y)
        return torch.remainder(x, y).to(dtype)

    @staticmethod
    def dx(g: Tensor, x: Tensor, y: Tensor) -> Tensor:
        return g

    @staticmethod
    def dy(g: Tensor, x: Tensor, y: Tensor) -> Tensor:
        # The floor of the rounded quotient: 10 for 1 over 0.1, where `x // y` is 9.
        return g * -torch.div(*on_one_device(x, y)).detach().floor()


@op("math.floormod", "math.mod", "floormod", "mod", sharding=shards.pointwise)
def floormod(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
    """The remainder of x over y, with the sign of y. An integer y of 0 is a `ValueError`.

    Gradient: dx = g and dy = −floor(x / y)·g.
    """
    return FloorMod.call(*as_operands("floormod", x, y, REAL))


@bind("pow")
class Pow(Pointwise):
    """x to the power y."""

    dtypes = INEXACT + SIGNED

    @staticmethod
    def value(x: Tensor, y: Tensor) -> Tensor:
        if x.dtype in SIGNED:
            if x.numel():
                _refuse_integers("pow", y, y < 0, "an integer exponent must not be negative")
        elif y.dim() == 0 and x.is_floating_point() and is_readable(y):
            # PyTorch has much faster kernels for these exponents, if they are Python numbers.
            exponent = y.item()
            if exponent in (-2, -1, 0, 1, 2, 3):
                return x.pow(exponent)
            if exponent in (-0.5, 0.5):
                # Unlike a root, C's pow ignores the sign of -0 and of -inf.
                return torch.nan_to_num(x, torch.nan, torch.inf, torch.inf).pow_(exponent).abs_()
        return x.pow(y)

    @classmethod
    def dx(cls, g: Tensor, x: Tensor, y: Tensor) -> Tensor:
        return g * y * cls.call(x, y - 1)

    @classmethod
    def dy(cls, g: Tensor, x: Tensor, y: Tensor) -> Tensor:
        return g * cls.call(x, y) * _log_or_zero(x)

    @classmethod
    def save(cls, ctx: Context, out: Tensor, x: Tensor, y: Tensor) -> Saved:
        return (x, y, out) if ctx.needs_input_grad[1] else (x, y)

    @classmethod
    def pullback(cls, ctx: Context, saved: Saved, g: Tensor) -> Derivatives:
        """`dy` with the saved result, which costs more than all the rest to compute again."""
        x, y, *out = saved
        if ctx.needs_input_grad[0] and can_fuse(g) and x.shape == g.shape:
            dx = term("product", cls.value(x, y - 1), g, y, False)
        else:
            dx, _ = cls.gradients(g, x, y, ctx.needs_input_grad[0], False)
        if not out:
            return dx, None
        dy = g * out[0].conj_physical() * _log_or_zero(x.conj_physical())
        return dx, dy.sum_to_size(y.shape)


def _log_or_zero(x: Tensor) -> Tensor:
    return torch.where(x != 0 if x.is_complex() else x > 0, x, 1).log()


@shortcut
class _SquareOrCube(Nonlinear):
    @staticmethod
    def formula(x: Tensor, exponent: float) -> Tensor:
        return Pow.call(x, scalar_like(exponent, x))

    @staticmethod
    def value(x: Tensor, exponent: float) -> tuple[Tensor]:
        return (x.pow(exponent),)

    @staticmethod
    def dx(g: Tensor, x: Tensor, exponent: float) -> Tensor:
        return term("square_dx" if exponent == 2 else "cube_dx", g, x, x, False)


@op("math.pow", "pow", sharding=shards.pointwise)
def pow(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
    """x to the power y, as in C. A negative integer exponent is a `ValueError`.

    Gradient: dx = g·y·x^(y − 1), and dy = g·out·log(x) with the logarithm taken as 0 unless
    x > 0 (for complex x, unless x ≠ 0).
    """
    # Comparing y would fix its value in a compiled program.
    is_square_or_cube = not is_compiling() and type(y) in (int, float) and y in (2, 3)
    if is_square_or_cube and is_ready(x, FLOATS) and is_quick(x):
        return _SquareOrCube.apply(x, y)
    return Pow.call(*as_operands("pow", x, y, INEXACT + SIGNED))


@bind("squared_difference")
class SquaredDifference(Pointwise):
    """(x − y)², for real operands."""

    dtypes = FLOATS + INDICES

    @staticmethod
    def value(x: Tensor, y: Tensor) -> Tensor:
        return (x - y).square_()

    @staticmethod
    def dx(g: Tensor, x: Tensor, y: Tensor) -> Tensor:
        return 2 * g * (x - y)

    @staticmethod
    def dy(g: Tensor, x: Tensor, y: Tensor) -> Tensor:
        return 2 * g * (y - x)

    @classmethod
    def gradients(cls, g: Tensor, x: Tensor, y: Tensor, need_x: bool, need_y: bool) -> Gradients:
        if not (need_x and need_y):
            return super().gradients(g, x, y, need_x, need_y)
        dx = cls.dx(g, x, y)
        return dx.sum_to_size(x.shape), -dx.sum_to_size(y.shape)


@op("math.squared_difference", "squared_difference", sharding=shards.pointwise)
def squared_difference(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
    """(x − y)². For complex operands it is |x − y|², in their dtype.

    Gradient: dx = 2g·(x − y) and dy = −dx. Only the real part of a complex g counts.
    """
    x, y = as_operands("squared_difference", x, y, INEXACT + INDICES)
    if not x.is_complex():
        return SquaredDifference.call(x, y)
    parts = SquaredDifference.call(x.real, y.real) + SquaredDifference.call(x.imag, y.imag)
    return parts.to(x.dtype)
