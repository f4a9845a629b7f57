"""Every row of the op table against TensorFlow, which is how no op escapes this suite."""

import inspect

import pytest
import torch

from tests.op_table import OPS, RANDOM_OPS, Maker
from tests.op_table.row import EVERY_DTYPE
from tfgrad_torch.testing._frameworks import as_array

from .harness import parameters

# The installed release chooses the rules, so the rows for other releases add nothing.
ROWS = [row for row in OPS if row.release is None]
each_row = pytest.mark.parametrize("op", ROWS, ids=str, indirect=True)


def arguments(op, sample, is_index=lambda t: t.dtype == torch.int64):
    """NumPy's, with int32 indices and without the options that only we have."""
    sample = sample.map(lambda t: as_array(t.int() if is_index(t) else t))
    ours = inspect.signature(op.ours).parameters
    is_ours = {name for name, p in ours.items() if p.kind == p.KEYWORD_ONLY}
    extra = is_ours - set(parameters(op.theirs))
    return sample.args, {k: v for k, v in sample.kwargs.items() if k not in extra}


@each_row
def test_samples_at_two_orders(op):
    for sample in op.row.samples(Maker(op.row.reference_dtype)):
        args, kwargs = arguments(op, sample)
        op.check(
            *args,
            **kwargs,
            order=2,
            bent=True,
            ulps=op.row.ulps,
            atol=op.row.ulps,
        )


@pytest.mark.sampled(80)
@each_row
def test_planted_zeros_and_ties(op):
    row = op.row
    args, kwargs = arguments(op, row.first_sample(row.reference_dtype))
    op.check_planted(*args, **kwargs, ulps=row.ulps)


@pytest.mark.sampled(400)
@pytest.mark.parametrize(
    ("op", "dtype"),
    [(row, dtype) for row in ROWS for dtype in (row.dtypes if row.around else EVERY_DTYPE)],
    ids=str,
    indirect=["op"],
)
def test_dtypes(op, dtype):
    row = op.row
    sample = row.first_sample().map(lambda t: t.int() if t.dtype == torch.int64 else t)
    own = row.first_sample(dtype if dtype in row.dtypes else torch.float64)
    sample = sample.with_data(own, dtype)
    args, kwargs = arguments(op, sample, is_index=lambda t: False)
    op.check_if_taken(*args, **kwargs, ulps=row.ulps / 32, atol=row.ulps / 32)


@pytest.mark.parametrize("op", ROWS + RANDOM_OPS, ids=str, indirect=True)
def test_arguments_have_tensorflows_names_order_and_defaults(op):
    op.check_signature()
