"""Gradient rules of the segment mean, minimum, maximum and product."""

import torch
from torch import Tensor

from .._binding import bind, is_first_order
from .._dtypes import FLOATS, REAL
from .._portable.segment import divide_by_count
from .segment_frame import Segment, SegmentGather, Sorted, UnsortedSegmentSum


def _kept(ids: Tensor, size: int) -> Tensor:
    """The ids with -1 for any that a call on a GPU dropped as too large."""
    return torch.where(ids < size, ids, -1)


def _total(values: Tensor, ids: Tensor, size: int) -> Tensor:
    return UnsortedSegmentSum.call(values, _kept(ids, size), size)


def _count(mask: Tensor, ids: Tensor, size: int) -> Tensor:
    return _total(mask.long(), ids, size)


def _is_kept(ids: Tensor, size: int, data: Tensor) -> Tensor:
    """Which rows take part, shaped to broadcast against `data`."""
    return (_kept(ids, size) >= 0).reshape((*ids.shape, *[1] * (data.dim() - ids.dim())))


class _Mean(Segment):
    """The sum over the count, or over its square root."""

    reduction = "mean"

    @classmethod
    def spread(cls, g: Tensor, ids: Tensor, size: int) -> Tensor:
        counts = _count(torch.ones_like(ids, device=g.device), ids, size).clamp(min=1)
        shares = divide_by_count(g, counts.reshape(size, *[1] * (g.dim() - 1)), cls.reduction)
        return SegmentGather.call(shares, ids)

    @classmethod
    def collect(cls, t: Tensor, ids: Tensor, size: int) -> Tensor:
        return cls.call(t, ids, size)


class _Extreme(Segment):
    """The rows that equal the result share its gradient evenly; the others get exactly 0."""

    reads_data = True
    dtypes = REAL

    @staticmethod
    def _ties(ids: Tensor, size: int, data: Tensor, out: Tensor) -> tuple[Tensor, Tensor]:
        chosen = (data == SegmentGather.call(out, ids)) & _is_kept(ids, size, data)
        return chosen, _count(chosen, ids, size).clamp(min=1)

    @classmethod
    def spread(cls, g: Tensor, ids: Tensor, size: int, data: Tensor, out: Tensor) -> Tensor:
        chosen, count = cls._ties(ids, size, data, out)
        return torch.where(chosen, SegmentGather.call(g / count, ids), 0)

    @classmethod
    def collect(cls, t: Tensor, ids: Tensor, size: int, data: Tensor, out: Tensor) -> Tensor:
        chosen, count = cls._ties(ids, size, data, out)
        return _total(torch.where(chosen, t, 0), ids, size) / count


def _product_of_other_zeros(zeros: Tensor, count: Tensor, ids: Tensor, size: int) -> Tensor:
    """0 in value, but differentiable, for the true second and third derivatives of a product.

    With four or more zeros those are 0, and the higher ones are taken as 0 too.
    """

    def sum_of_others(values: Tensor) -> Tensor:
        return SegmentGather.call(_total(values, ids, size), ids) - values

    one = sum_of_others(zeros)
    two = (one * one - sum_of_others(zeros * zeros)) / 2
    return torch.where(count == 2, one, torch.where(count == 3, two, 0))


class _Prod(Segment):
    """An element's partial is the product of the others in its segment."""

    reduction = "prod"
    reads_data = True

    @classmethod
    def _scaled(cls, g: Tensor, ids: Tensor, size: int, data: Tensor, out: Tensor) -> Tensor:
        """Each row of `g` times the product of the others."""

        def by_row(table: Tensor) -> Tensor:
            return SegmentGather.call(table, ids)

        kept = _is_kept(ids, size, data)
        is_zero = (data == 0) & kept
        zero_count = by_row(_count(is_zero, ids, size))
        nonzeros = torch.where(is_zero | ~kept, 1, data)
        rest = by_row(cls.call(nonzeros, ids, size))
        other_zeros: Tensor | int = 0
        if not is_first_order(g):
            zeros = torch.where(is_zero, data, 0)
            other_zeros = _product_of_other_zeros(zeros, zero_count, ids, size)
        partial = torch.where(zero_count > 1, rest * other_zeros, rest)
        partial = torch.where(is_zero, partial, by_row(out) / nonzeros)
        # With two zeros g counts as 0. A finite g meets a partial of 0 anyway, and has to stay
        # for the Hessian.
        ignored = ~kept | ((zero_count > 1) & ~g.isfinite())
        return torch.where(ignored, 0, g) * partial

    @classmethod
    def spread(cls, g: Tensor, ids: Tensor, size: int, data: Tensor, out: Tensor) -> Tensor:
        return cls._scaled(SegmentGather.call(g, ids), ids, size, data, out)

    @classmethod
    def collect(cls, t: Tensor, ids: Tensor, size: int, data: Tensor, out: Tensor) -> Tensor:
        return _total(cls._scaled(t, ids, size, data, out), ids, size)


@bind("segment_mean")
class SegmentMean(_Mean, Sorted):
    """Averages rows by sorted id."""


@bind("segment_prod")
class SegmentProd(_Prod, Sorted):
    """Multiplies rows by sorted id."""


@bind("segment_min")
class SegmentMin(_Extreme, Sorted):
    """The least of the rows of each sorted id."""

    reduction = "min"


@bind("segment_max")
class SegmentMax(_Extreme, Sorted):
    """The greatest of the rows of each sorted id."""

    reduction = "max"


@bind("unsorted_segment_mean")
class UnsortedSegmentMean(_Mean):
    """Averages rows by id."""

    dtypes = FLOATS


@bind("unsorted_segment_sqrt_n")
class UnsortedSegmentSqrtN(_Mean):
    """Sums rows by id, over the square root of their count."""

    reduction = "sqrt_n"
    dtypes = FLOATS


@bind("unsorted_segment_prod")
class UnsortedSegmentProd(_Prod):
    """Multiplies rows by id."""


@bind("unsorted_segment_min")
class UnsortedSegmentMin(_Extreme):
    """The least of the rows of each id."""

    reduction = "min"


@bind("unsorted_segment_max")
class UnsortedSegmentMax(_Extreme):
    """The greatest of the rows of each id."""

    reduction = "max"
