"""One row for each op. Every test in tests/ops runs on every row."""

import pytest

from . import elementwise, guarded, indexing, reductions, rows
from .row import Maker, OpRow, Sample, Value

OPS: list[OpRow] = [*guarded.OPS, *rows.OPS, *elementwise.OPS, *reductions.OPS, *indexing.OPS]

__all__ = ["OPS", "Maker", "OpRow", "Sample", "Value", "each_op", "each_op_and_dtype"]


def each_op(keep=lambda op: True):
    return pytest.mark.parametrize("op", [op for op in OPS if keep(op)], ids=str)


def each_op_and_dtype(keep=lambda op, dtype: True):
    cases = [(op, dtype) for op in OPS for dtype in op.dtypes if keep(op, dtype)]
    ids = [f"{op}-{str(dtype).removeprefix('torch.')}" for op, dtype in cases]
    return pytest.mark.parametrize(("op", "dtype"), cases, ids=ids)
