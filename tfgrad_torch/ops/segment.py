"""The public segment reductions.

Sorted ops take 1-D, non-negative, non-decreasing ids and give `last id + 1` rows, or
`num_segments`. Unsorted ops take ids whose shape is any prefix of the data's; a row with a
negative id is dropped and gets zero gradient. 16-bit floats accumulate in float32.
"""

from torch import Tensor

from .._convert import SizeLike, TensorLike, as_indices, as_size, as_tensor
from .._dtypes import FLOATS, NUMBERS, REAL, DTypes, for_true_division
from . import segment_frame as frame
from . import segment_rules as rules


def _convert(op: str, data: TensorLike, ids: TensorLike, dtypes: DTypes) -> tuple[Tensor, Tensor]:
    data = as_tensor(op, "data", data, dtypes, beside=ids)
    return data, as_indices(op, "segment_ids", ids, beside=data)


def _sorted(
    op: str, data: TensorLike, ids: TensorLike, size: SizeLike | None, dtypes: DTypes
) -> tuple[Tensor, Tensor, int | None]:
    data, ids = _convert(op, data, ids, dtypes)
    return data, ids, None if size is None else as_size(op, "num_segments", size)


def _unsorted(
    op: str, data: TensorLike, ids: TensorLike, size: SizeLike, dtypes: DTypes
) -> tuple[Tensor, Tensor, int]:
    data, ids = _convert(op, data, ids, dtypes)
    return data, ids, as_size(op, "num_segments", size)


def segment_sum(
    data: TensorLike,
    segment_ids: TensorLike,
    name: str | None = None,
    *,
    num_segments: SizeLike | None = None,
) -> Tensor:
    """The sum of each run of rows with equal ids; 0 for an empty segment.

    Gradient: each row gets its segment's g.
    """
    return frame.SegmentSum.call(*_sorted("segment_sum", data, segment_ids, num_segments, NUMBERS))


def segment_mean(
    data: TensorLike,
    segment_ids: TensorLike,
    name: str | None = None,
    *,
    num_segments: SizeLike | None = None,
) -> Tensor:
    """The mean of each run of rows with equal ids; 0 for an empty segment.

    Integers round towards zero. Gradient: each row gets its segment's g over the row count.
    """
    return rules.SegmentMean.call(
        *_sorted("segment_mean", data, segment_ids, num_segments, NUMBERS)
    )


def segment_prod(
    data: TensorLike,
    segment_ids: TensorLike,
    name: str | None = None,
    *,
    num_segments: SizeLike | None = None,
) -> Tensor:
    """The product of each run of rows with equal ids; 1 for an empty segment.

    Gradient: a non-zero x gets g·(out / x), and a zero gets g times the product of the non-zeros.
    With two or more zeros in a segment, g counts as 0.
    """
    return rules.SegmentProd.call(
        *_sorted("segment_prod", data, segment_ids, num_segments, NUMBERS)
    )


def segment_min(
    data: TensorLike,
    segment_ids: TensorLike,
    name: str | None = None,
    *,
    num_segments: SizeLike | None = None,
) -> Tensor:
    """The minimum of each run of rows with equal ids; 0 for an empty segment.

    Gradient: the rows that equal the result share g evenly, and the others get exactly 0. NaN
    propagates to the result, with gradient 0.
    """
    return rules.SegmentMin.call(*_sorted("segment_min", data, segment_ids, num_segments, REAL))


def segment_max(
    data: TensorLike,
    segment_ids: TensorLike,
    name: str | None = None,
    *,
    num_segments: SizeLike | None = None,
) -> Tensor:
    """The maximum of each run of rows with equal ids; 0 for an empty segment.

    Gradient: the rows that equal the result share g evenly, and the others get exactly 0. NaN
    propagates to the result, with gradient 0.
    """
    return rules.SegmentMax.call(*_sorted("segment_max", data, segment_ids, num_segments, REAL))


def unsorted_segment_sum(
    data: TensorLike, segment_ids: TensorLike, num_segments: SizeLike, name: str | None = None
) -> Tensor:
    """The sum of the rows of each id; 0 for an empty segment.

    Gradient: each row gets its segment's g; a row with a negative id is dropped and gets 0.
    """
    arguments = _unsorted("unsorted_segment_sum", data, segment_ids, num_segments, NUMBERS)
    return frame.UnsortedSegmentSum.call(*arguments)


def unsorted_segment_mean(
    data: TensorLike, segment_ids: TensorLike, num_segments: SizeLike, name: str | None = None
) -> Tensor:
    """The mean of the rows of each id; 0 for an empty segment. Integers give floats.

    Gradient: each row gets its segment's g over the row count.
    """
    data, ids, size = _unsorted("unsorted_segment_mean", data, segment_ids, num_segments, REAL)
    return rules.UnsortedSegmentMean.call(for_true_division(data), ids, size)


def unsorted_segment_sqrt_n(
    data: TensorLike, segment_ids: TensorLike, num_segments: SizeLike, name: str | None = None
) -> Tensor:
    """The sum of the rows of each id over the square root of their count; 0 if there are none.

    Gradient: each row gets its segment's g over the square root of the row count.
    """
    arguments = _unsorted("unsorted_segment_sqrt_n", data, segment_ids, num_segments, FLOATS)
    return rules.UnsortedSegmentSqrtN.call(*arguments)


def unsorted_segment_prod(
    data: TensorLike, segment_ids: TensorLike, num_segments: SizeLike, name: str | None = None
) -> Tensor:
    """The product of the rows of each id; 1 for an empty segment.

    Gradient: a non-zero x gets g·(out / x), and a zero gets g times the product of the non-zeros.
    With two or more zeros in a segment, g counts as 0.
    """
    arguments = _unsorted("unsorted_segment_prod", data, segment_ids, num_segments, NUMBERS)
    return rules.UnsortedSegmentProd.call(*arguments)


def unsorted_segment_min(
    data: TensorLike, segment_ids: TensorLike, num_segments: SizeLike, name: str | None = None
) -> Tensor:
    """The minimum of the rows of each id and of the dtype's largest finite value.

    Gradient: the rows that equal the result share g evenly, and the others get exactly 0. NaN
    propagates to the result, with gradient 0.
    """
    arguments = _unsorted("unsorted_segment_min", data, segment_ids, num_segments, REAL)
    return rules.UnsortedSegmentMin.call(*arguments)


def unsorted_segment_max(
    data: TensorLike, segment_ids: TensorLike, num_segments: SizeLike, name: str | None = None
) -> Tensor:
    """The maximum of the rows of each id and of the dtype's lowest finite value.

    Gradient: the rows that equal the result share g evenly, and the others get exactly 0. NaN
    propagates to the result, with gradient 0.
    """
    arguments = _unsorted("unsorted_segment_max", data, segment_ids, num_segments, REAL)
    return rules.UnsortedSegmentMax.call(*arguments)
