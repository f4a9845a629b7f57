"""What our ops trace while `torch.onnx.export` runs.

ONNX lacks some of the PyTorch functions that they call, and gives others another result at NaN or
near 0. Inside our ops, and nowhere else, those are spelled in functions that it has.
"""

import math
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, TypeVar

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.overrides import TorchFunctionMode

_Spelling = TypeVar("_Spelling", bound=Callable[..., Any])
_SPELLINGS: dict[Any, Callable[..., Any]] = {}


def is_exporting_to_onnx() -> bool:
    return torch.compiler.is_exporting() and torch.onnx.is_in_onnx_export()


class OnnxSpellings(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return _SPELLINGS.get(func, func)(*args, **(kwargs or {}))


def _spells(name: str) -> Callable[[_Spelling], _Spelling]:
    """Declares the spelling of a function and its method. Inside one, each means PyTorch's own."""

    def declare(spelling: _Spelling) -> _Spelling:
        owners = [owner for owner in (torch, Tensor, F) if hasattr(owner, name)]
        _SPELLINGS.update({getattr(owner, name): spelling for owner in owners})
        return spelling

    return declare


@_spells("argsort")
def _argsort(x: Tensor, dim: int = -1, descending: bool = False, stable: bool = True) -> Tensor:
    """ONNX's sort is always stable, but has no place for NaN."""
    if not x.is_floating_point():
        return x.long().sort(dim, descending).indices
    order = torch.where(x.isnan(), 0, x).sort(dim, descending).indices
    return order.gather(dim, x.isnan().long().gather(dim, order).sort(dim, descending).indices)


@_spells("sort")
def _sort(x: Tensor, dim: int = -1, descending: bool = False, stable: bool = True) -> Any:
    order = _argsort(x, dim, descending)
    return torch.return_types.sort((x.gather(dim, order), order))


@_spells("kthvalue")
def _kthvalue(x: Tensor, k: int) -> Any:
    values, places = _sort(x)
    return torch.return_types.kthvalue((values.select(-1, k - 1), places.select(-1, k - 1)))


@_spells("searchsorted")
def _searchsorted(rows: Tensor, x: Tensor, right: bool = False) -> Tensor:
    """Sorts the two together, and counts the elements of `rows` before each of `x`."""
    flat = x.reshape(-1) if rows.dim() == 1 else x
    first, count = rows.shape[-1] if right else 0, flat.shape[-1]
    order = _argsort(torch.cat([rows, flat] if right else [flat, rows], -1))
    before = ((order < first) | (order >= first + count)).long().cumsum(-1)
    return before.scatter(-1, order, before).narrow(-1, first, count).view(x.shape)


@_spells("cumprod")
def _cumprod(x: Tensor, dim: int, dtype: torch.dtype | None = None) -> Tensor:
    return _scan(torch.mul, 1, x, dim)


@_spells("cummax")
def _cummax(x: Tensor, dim: int) -> Any:
    return SimpleNamespace(values=_scan(torch.maximum, torch.iinfo(x.dtype).min, x, dim))


@_spells("logcumsumexp")
def _logcumsumexp(x: Tensor, dim: int) -> Tensor:
    def add(a: Tensor, b: Tensor) -> Tensor:
        return torch.maximum(a, b) + _log1p(torch.where(a == b, 0, -(a - b).abs()).exp())

    return _scan(add, -math.inf, x, dim)


def _scan(combine: Callable[..., Tensor], identity: float, x: Tensor, dim: int) -> Tensor:
    """Doubles its reach at each step. An axis of unknown length gets steps for 2³¹ elements."""
    x, length = x.movedim(dim, -1), x.shape[dim]
    for step in range(max(length - 1, 0).bit_length() if isinstance(length, int) else 31):
        places = torch.arange(length, device=x.device) - 2**step
        x = combine(torch.where(places < 0, identity, x.index_select(-1, places.clamp(min=0))), x)
    return x.movedim(-1, dim)


@_spells("view")
def _view(x: Tensor, *shape: Any) -> Tensor:
    """ONNX cannot reinterpret bits, but its casts between integers wrap."""
    dtype = shape[0] if shape else None
    if dtype == x.dtype:
        return x
    if not isinstance(dtype, torch.dtype) or dtype.is_floating_point or x.is_floating_point():
        return x.view(*shape)
    if x.dtype == torch.int32 and dtype.itemsize == 8:
        x = (x[..., ::2].long() & 2**32 - 1) + x[..., 1::2].long() * 2**32
    return x.to(dtype) if x.dtype.itemsize == dtype.itemsize else x.view(dtype)


@_spells("resize_")
def _resize(x: Tensor, shape: list[int]) -> Tensor:
    return x.flatten().narrow(0, 0, math.prod(shape)).view(shape)


@_spells("log1p")
def _log1p(x: Tensor) -> Tensor:
    """The quotient cancels the rounding of 1 + x."""
    u = 1 + x
    return torch.where((u == 1) | (u == math.inf), x, u.log() * (x / (u - 1)))


@_spells("expm1")
def _expm1(x: Tensor) -> Tensor:
    u = x.exp()
    return torch.where(x.abs() > 1, u - 1, torch.where(u == 1, x, (u - 1) * (x / u.log())))


@_spells("logsigmoid")
def _logsigmoid(x: Tensor) -> Tensor:
    return x.clamp(max=0) - _log1p((-x.abs()).exp())


def _is_negative(x: Tensor) -> Tensor:
    return (x < 0) | (1 / x < 0)


@_spells("atan2")
def _atan2(y: Tensor, x: Tensor) -> Tensor:
    slope = torch.where(y == 0, 0, torch.where(y.abs() == x.abs(), 1, (y / x).abs()))
    angle = torch.where(_is_negative(x), math.pi - slope.atan(), slope.atan())
    return torch.where(x.isnan(), x, torch.where(_is_negative(y), -angle, angle))


@_spells("remainder")
def _remainder(x: Tensor, y: Tensor) -> Tensor:
    if not x.is_floating_point():
        # The exporter takes no size that varies as the divisor.
        return x.remainder(y if isinstance(y, Tensor) else x.new_ones(()) * y)
    rest = x.fmod(y)
    return torch.where((rest != 0) & ((rest < 0) != (y < 0)), rest + y, rest)


@_spells("diagonal")
def _diagonal(x: Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Tensor:
    """The exporter's own multiplies by a mask, and so spreads NaN."""
    places = torch.arange(x.diagonal(offset, dim1, dim2).shape[-1], device=x.device)
    x = x.movedim((dim1, dim2), (-2, -1))
    rows, columns = places + max(-offset, 0), places + max(offset, 0)
    return x.flatten(-2).index_select(-1, rows * x.shape[-1] + columns)


@_spells("mean")
def _mean(x: Tensor, dim: int | list[int], keepdim: bool = False) -> Tensor:
    """ONNX leaves the mean of nothing undefined."""
    count = math.prod(x.shape[d] for d in ([dim] if isinstance(dim, int) else dim))
    is_filled = isinstance(count, int) and count > 0
    return x.mean(dim, keepdim) if is_filled else x.sum(dim, keepdim) / count


def _keeping_nan(reduce: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def spelling(x: Tensor, dim: Any, keepdim: bool = False) -> Tensor:
        out = reduce(x, dim, keepdim)
        if not x.is_floating_point():
            return out
        return torch.where(x.isnan().int().sum(dim, keepdim) > 0, math.nan, out)

    return spelling


def _finding_nan(find: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def spelling(x: Tensor, dim: int) -> Tensor:
        if not x.is_floating_point():
            return find(x, dim)
        is_nan = x.isnan().int()
        return torch.where(is_nan.sum(dim) > 0, is_nan.argmax(dim), find(x, dim))

    return spelling


for _name in ("amax", "amin", "logsumexp"):
    _spells(_name)(_keeping_nan(getattr(torch, _name)))
for _name in ("argmax", "argmin"):
    _spells(_name)(_finding_nan(getattr(torch, _name)))


@_spells("scatter_reduce")
def _scatter_reduce(x: Tensor, dim: int, index: Tensor, source: Tensor, reduce: str) -> Tensor:
    out = x.scatter_reduce(dim, index, source, reduce)
    if reduce not in ("amax", "amin") or not x.is_floating_point():
        return out
    nans = x.isnan().int().scatter_add(dim, index, source.isnan().int())
    return torch.where(nans > 0, math.nan, out)


@_spells("scatter_reduce_")
def _scatter_reduce_in_place(x: Tensor, *args: Any) -> Tensor:
    return x.copy_(_scatter_reduce(x, *args))
