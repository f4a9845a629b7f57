"""Each fused eager pass against the formula that it stands for."""

import random
import re

import pytest
import torch
from torch.utils._pytree import tree_leaves

import tfgrad_torch as tg
from tests.backends import PORTABLE, needs_library
from tests.op_table import Maker, Sample
from tests.running import (
    assert_close,
    assert_same_bits,
    num_threads,
    scrambled,
    value_and_gradients,
    wild_upstream,
)
from tfgrad_torch._core.dispatch import shortcuts


def ids_like(x, *shape):
    return (torch.arange(torch.Size(shape).numel(), device=x.device) * 7 % x.shape[-1]).view(shape)


def places(x):
    return torch.arange(x.shape[0] - 1, -1, -2, device=x.device)[:, None]


def labels_like(x):
    return (ids_like(x, *x.shape) % 3).to(x.dtype) / 2


def along(op, **options):
    return {
        f"{op.__name__} over {axis}": lambda x, axis=axis: op(x, axis=axis, **options)
        for axis in (-1, 1, [0, 2], None)
    }


CALLS = {
    **{op.__name__: op for op in (tg.abs, tg.sqrt, tg.rsqrt, tg.reciprocal)},
    **{f"pow {y}": lambda x, y=y: tg.pow(x, y) for y in (2.0, 3.0, 1.5)},
    "pow of tensors": lambda x: tg.pow(x, labels_like(x)),
    "maximum": lambda x: tg.maximum(x, x[:1].flip(-1)),
    "minimum": lambda x: tg.minimum(x, 1.0),
    "clip_by_value": lambda x: tg.clip_by_value(x, 0, 1.0),
    "clip_by_norm": lambda x: tg.clip_by_norm(x, 3.0, [-1]),
    **along(tg.reduce_sum),
    **along(tg.reduce_mean, keepdims=True),
    **along(tg.reduce_max),
    **along(tg.reduce_min, keepdims=True),
    **along(tg.math.reduce_variance),
    **along(tg.reduce_logsumexp),
    **along(tg.norm),
    **along(tg.l2_normalize),
    "reduce_prod": lambda x: tg.reduce_prod(x[..., :9], -1),
    "cumsum of rows": lambda x: tg.cumsum(x, -1, exclusive=True),
    "cumsum backwards": lambda x: tg.cumsum(x, 1, reverse=True),
    "cumprod": lambda x: tg.math.cumprod(x, 0, exclusive=True, reverse=True),
    "top_k": lambda x: tg.top_k(x, 3),
    "gather columns": lambda x: tg.gather(x, ids_like(x, 11), axis=-1),
    "gather batched": lambda x: tg.gather(x, ids_like(x, *x.shape[:2], 5), batch_dims=2),
    "gather_nd": lambda x: tg.gather_nd(x, torch.cat([places(x) // 2, places(x) % 2], 1)),
    "scatter update with repeats": lambda x: tg.tensor_scatter_nd_update(x, places(x) // 4, x[::2]),
    "scatter update that feeds all": lambda x: tg.compat("2.22").tensor_scatter_nd_update(
        x, places(x) // 4, x[::2]
    ),
    "scatter sub": lambda x: tg.tensor_scatter_nd_sub(x, places(x) // 4, x[::2]),
    "scatter update": lambda x: tg.tensor_scatter_nd_update(x, places(x), x[::2]),
    "softmax loss": lambda x: tg.nn.softmax_cross_entropy_with_logits(labels_like(x), x),
    "sparse softmax loss": lambda x: tg.nn.sparse_softmax_cross_entropy_with_logits(
        ids_like(x, *x.shape[:-1]), x
    ),
    "sigmoid loss": lambda x: tg.nn.sigmoid_cross_entropy_with_logits(labels_like(x), x),
}
each_call = pytest.mark.parametrize("name", CALLS)


def by_formula(monkeypatch, *args, **options):
    with monkeypatch.context() as patch:
        patch.setattr(shortcuts, "_DTYPES", ())
        return value_and_gradients(*args, **options, backend=PORTABLE)


def assert_agree(actual, expected, dtype):
    """Long sums differ with their order, by a few roundings of the largest."""
    for mine, theirs in zip(actual, expected, strict=True):
        rounding = 64 * torch.finfo(dtype).eps
        largest = float(theirs.double().nan_to_num(0, 0, 0).abs().max())
        assert_close(mine, theirs, rtol=rounding, atol=rounding * min(max(largest, 1), 100))


@pytest.mark.sampled(120)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
@each_call
def test_values_and_gradients_are_the_formulas(name, dtype, backend, monkeypatch):
    make = Maker(dtype)
    awkward = make(5, 6, 4, signed=True).round()
    for row, value in enumerate([torch.nan, torch.inf, -torch.inf]):
        awkward[row, row, row] = value
    awkward[4, 5] = 0
    for x, upstream in [
        (make(3, 2, 1100, signed=True), None),
        (scrambled(make(5, 7, 45), "permuted"), None),
        (awkward, lambda _, out: make.pick([0, 1, -2], *out.shape)),
        (make(5, 6, 4), wild_upstream if "loss" in name else None),
    ]:
        seeds = {}

        def seed(i, out, upstream=upstream, seeds=seeds):
            return seeds.setdefault(i, upstream(i, out) if upstream else make(*out.shape))

        expected = by_formula(monkeypatch, CALLS[name], Sample(x), seed)
        assert_agree(value_and_gradients(CALLS[name], Sample(x), seed, backend), expected, dtype)


# PyTorch cuts its own mean of a whole tensor by the number of threads.
@needs_library
@pytest.mark.parametrize("name", [n for n in CALLS if not re.search("ance.*None", n)])
def test_threads_change_no_bit(name):
    sample = Sample(Maker(torch.float32)(7, 33, 512))
    with num_threads(1):
        expected = value_and_gradients(CALLS[name], sample)
    with num_threads(3):
        assert_same_bits(value_and_gradients(CALLS[name], sample), expected)


@each_call
def test_a_gradient_can_be_differentiated_and_hooks_run_once(name):
    x, seen = Maker(torch.float64)(2, 2, 4).requires_grad_(), []

    def function(x):
        out = CALLS[name](x)
        return out[0] if name == "top_k" else out

    assert torch.autograd.gradgradcheck(function, x, fast_mode=True)
    x.register_hook(seen.append)
    (gradient,) = tg.gradients(function(x), x)
    assert_close(seen, [gradient])


@pytest.mark.sampled(16)
@each_call
def test_higher_derivatives_are_the_formulas_and_as_connected(name, monkeypatch):
    def derivatives():
        x = Maker(torch.float64, random.Random(0))(3, 2, 4).requires_grad_()
        found = [tree_leaves(CALLS[name](x))[0]]
        while len(found) < 4 and found[-1] is not None:
            found += tg.gradients(found[-1], x)
        return found

    actual = derivatives()
    monkeypatch.setattr(shortcuts, "_DTYPES", ())
    expected = derivatives()
    assert_close(actual, expected)
    assert actual[1].requires_grad == expected[1].requires_grad


@pytest.mark.parametrize("name", [n for n in CALLS if re.search("clip|_sum|l2|gath|scat|loss", n)])
def test_a_result_can_be_changed_in_place(name):
    x = Maker(torch.float32)(3, 2, 4).requires_grad_()
    assert_close(tg.gradients(CALLS[name](x).mul_(2), x), tg.gradients(CALLS[name](x) * 2, x))


@needs_library
@pytest.mark.parametrize(
    "name", [n for n in CALLS if re.search("_sum|mean|ance|cumsum|gath|scat|sqrt", n)]
)
def test_an_input_that_the_rule_does_not_read_can_be_changed_in_place(name):
    x = Maker(torch.float32)(3, 2, 4).requires_grad_()
    changed = x.clone()
    out = CALLS[name](changed)
    changed.mul_(2)
    assert_close(tg.gradients(out, x), tg.gradients(CALLS[name](x), x))


@pytest.mark.parametrize("options", [{}, {"axis": 1}, {"batch_dims": 1}], ids=str)
def test_indices_can_be_changed_before_the_backward_pass(options):
    x = torch.ones(2, 2, requires_grad=True)
    indices = torch.zeros((2, 1) if "batch_dims" in options else 1, dtype=torch.int64)
    out = tg.gather(x, indices, **options)
    indices += 1
    assert tg.gradients(out, x)[0].tolist() == ([[1, 0], [1, 0]] if options else [[1, 1], [0, 0]])


@pytest.mark.parametrize("dtype", [torch.int32, torch.int64], ids=str)
@pytest.mark.parametrize("batch_dims", [0, 1])
@pytest.mark.parametrize("length", [5, 2**15, 2**15 + 1])
def test_picks_reach_the_last_column_and_skip_a_miss(length, batch_dims, dtype, backend):
    x = Maker(torch.float32)(2, length)
    # 2**16 would be 0 in the 16 bits that the backward pass keeps.
    indices = torch.tensor([length - 1, -1, 2**16, length - 1, length, 1], dtype=dtype)
    indices = indices.expand(2, -1) if batch_dims else indices
    options = {"axis": 1, "batch_dims": batch_dims}
    picks, dx = torch.zeros(2, 6), torch.zeros(2, length)
    picks[:, [0, 3, 5]], dx[:, 1], dx[:, -1] = x[:, [-1, -1, 1]], 1, 2

    def gather(x, indices):
        return tg.gather(x, indices, **options, bad_indices_policy="IGNORE")

    found = value_and_gradients(gather, Sample(x, indices), lambda _, y: y * 0 + 1, backend)
    assert_same_bits(found, [picks, dx])
    with pytest.raises(IndexError, match=r"gather: indices\[(0, )?1\] is -1"):
        tg.gather(x, indices, **options)


def test_no_picks_give_a_gradient_of_zeros():
    x = torch.ones(2, 3, requires_grad=True)
    picks = tg.gather(x, torch.zeros(0, dtype=torch.int64), axis=1)
    assert picks.shape == (2, 0)
    assert_same_bits(tg.gradients(picks, x), [torch.zeros(2, 3)])


def test_a_class_out_of_range_gives_nan(backend):
    logits = torch.zeros(3, 2, device=backend.device)
    loss, slope = torch.ops.tfgrad.softmax_loss(logits, logits.new_tensor([-1, 1, 2]).long())
    assert loss.isnan().tolist() == slope.isnan().all(-1).tolist() == [True, False, True]
