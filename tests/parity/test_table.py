"""Every row of the op table against TensorFlow, which is how no op escapes this suite."""

import inspect

import pytest
import torch

from tests.op_table import OPS, Maker
from tests.op_table.row import EVERY_DTYPE
from tfgrad_torch.testing._frameworks import as_array

from .harness import parameters

# The installed release chooses the rules, so a row for another release adds only its cases.
ROWS = {row.path: [other for other in OPS if other.path == row.path] for row in OPS}
each_row = pytest.mark.parametrize("op", ROWS, indirect=True)


def arguments(op, sample, is_index=lambda t: t.dtype == torch.int64):
    """NumPy's, with int32 indices and without the options that only we have."""
    sample = sample.map(lambda t: as_array(t.int() if is_index(t) else t))
    ours = inspect.signature(op.ours).parameters
    is_ours = {name for name, p in ours.items() if p.kind == p.KEYWORD_ONLY}
    extra = is_ours - set(parameters(op.theirs))
    return sample.args, {k: v for k, v in sample.kwargs.items() if k not in extra}


@each_row
def test_samples_at_two_orders(op):
    for sample in ROWS[op.path][0].samples(Maker(torch.float64)):
        args, kwargs = arguments(op, sample)
        op.check(
            *args,
            **kwargs,
            order=2,
            bent=True,
            ulps=ROWS[op.path][0].ulps,
            atol=ROWS[op.path][0].ulps,
        )


@each_row
def test_planted_zeros_and_ties(op):
    row = ROWS[op.path][0]
    args, kwargs = arguments(op, row.first_sample())
    op.check_planted(*args, **kwargs, ulps=row.ulps)


@pytest.mark.sampled(400)
@pytest.mark.parametrize("dtype", EVERY_DTYPE, ids=str)
@each_row
def test_dtypes(op, dtype):
    row = ROWS[op.path][0]
    sample = row.first_sample().map(lambda t: t.int() if t.dtype == torch.int64 else t)
    own = row.first_sample(dtype if dtype in row.dtypes else torch.float64)
    sample = sample.with_data(own, dtype)
    args, kwargs = arguments(op, sample, is_index=lambda t: False)
    op.check_if_taken(*args, **kwargs, ulps=16, atol=16)


@each_row
def test_arguments_have_tensorflows_names_order_and_defaults(op):
    op.check_signature()
