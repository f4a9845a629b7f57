"""The `torch.autograd.Function` classes behind the native ops. Only their `apply` is public.

`apply` takes tensors of one dtype, by position, and converts nothing:

    DivNoNan.apply(x, y)
    SegmentProd.apply(data, segment_ids, num_segments_or_none)
    DynamicPartition.apply(data, partitions, num_partitions)
    DynamicStitch.apply(size_or_none, False, *indices, *data)  # True: as in TensorFlow 2.21

Prefer the functions in `tfgrad_torch`, which `torch.compile` and `torch.export` can also trace.
"""

from ._kernels.segment import UnsortedSegmentSum
from .ops.array.partition import DynamicPartition
from .ops.array.stitch import DynamicStitch
from .ops.math.guarded import DivNoNan, MulNoNan, Nextafter, Xdivy, Xlog1py, Xlogy
from .ops.segment import (
    SegmentMax,
    SegmentMean,
    SegmentMin,
    SegmentProd,
    SegmentSum,
    UnsortedSegmentMax,
    UnsortedSegmentMean,
    UnsortedSegmentMin,
    UnsortedSegmentProd,
    UnsortedSegmentSqrtN,
)

__all__ = [
    "DivNoNan",
    "DynamicPartition",
    "DynamicStitch",
    "MulNoNan",
    "Nextafter",
    "SegmentMax",
    "SegmentMean",
    "SegmentMin",
    "SegmentProd",
    "SegmentSum",
    "UnsortedSegmentMax",
    "UnsortedSegmentMean",
    "UnsortedSegmentMin",
    "UnsortedSegmentProd",
    "UnsortedSegmentSqrtN",
    "UnsortedSegmentSum",
    "Xdivy",
    "Xlog1py",
    "Xlogy",
]
