"""The whole op table on a real GPU, under PyTorch's other features and on the portable kernels."""

import pytest
import torch

import tfgrad_torch as tg
from tests.backends import CUDA, PORTABLE, Backend
from tests.op_table import OPS, Maker, Sample, each_op, each_op_and_dtype
from tests.op_table.guarded import draw_binary
from tests.op_table.row import FLOATS, inf, nan
from tests.ops import test_values
from tests.running import (
    assert_close,
    assert_same_bits,
    float_outputs,
    gradients_of,
    smooth_upstream,
    value_and_gradients,
)

from .helpers import deterministic

PORTABLE_ON_CUDA = Backend("portable on cuda", "cuda", PORTABLE.context)
each_gpu_backend = pytest.mark.parametrize("on", [CUDA, PORTABLE_ON_CUDA], ids=lambda b: b.name)


@each_op_and_dtype(lambda op, dtype: op.draw)
def test_portable_kernels_give_the_specified_values(op, dtype):
    test_values.test_specified_values(op, dtype, PORTABLE_ON_CUDA)


@each_gpu_backend
# PyTorch's own kernels refuse this mode where they cannot keep to it.
@each_op(lambda op: not op.declaration.is_thin or "segment" in op.name)
def test_deterministic_mode_gives_what_the_cpu_does(op, on):
    for sample in op.samples(Maker(torch.float64)):
        expected = value_and_gradients(op.function, sample)
        with deterministic():
            assert_close(value_and_gradients(op.function, sample, backend=on), expected)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("length", [4, 40, 300, 6000])
def test_a_nan_of_either_sign_ranks_highest(length, dtype):
    x = Maker(dtype).pick([nan, inf, 0, -0.0, 1], 5, length).to(dtype)
    bits = x.view(getattr(torch, f"int{8 * dtype.itemsize}"))
    bits[:, ::2] ^= torch.iinfo(bits.dtype).min
    for k in (1, 2, length // 2, length):
        assert tg.top_k(x.cuda(), k).indices.tolist() == tg.top_k(x, k).indices.tolist()
        assert_same_bits(tg.nth_element(x.cuda(), length - k).cpu(), tg.nth_element(x, length - k))


@each_op(lambda op: op.declaration.is_thin)
def test_a_thin_op_gives_what_the_cpu_does(op):
    for sample in op.samples(Maker(torch.float32 if op.is_single else torch.float64)):
        expected = value_and_gradients(op.function, sample)
        assert_close(value_and_gradients(op.function, sample, backend=CUDA), expected)


@each_op(lambda op: op.is_connected)
def test_forward_mode_and_second_order_give_what_the_cpu_does(op):
    def derivatives(device):
        sample = op.first_sample(torch.float32 if op.is_single else torch.float64)
        bound, inputs = sample.map(lambda t: t.to(device)).bind(op.function)
        _, tangents = torch.func.jvp(float_outputs(bound), inputs, inputs)
        first = gradients_of(bound(*[t.requires_grad_() for t in inputs]), inputs, None, True)
        second = gradients_of([g for g in first if g is not None], inputs)
        return [t.cpu() for t in (*tangents, *second) if t is not None]

    assert_close(derivatives("cuda"), derivatives("cpu"))


@each_op(lambda op: op.with_inductor)
def test_inductor_gives_what_the_cpu_does(op):
    def call(*args, **kwargs):
        return op.function(*args, **kwargs)

    torch.compiler.reset()
    compiled = torch.compile(call, fullgraph=True, dynamic=True)
    sample = op.first_sample(torch.float32, 40)
    expected = value_and_gradients(op.function, sample)
    assert_close(value_and_gradients(compiled, sample, backend=CUDA), expected)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_inductor_keeps_every_guard(dtype):
    grid = torch.tensor([0, -0.0, 1, -1, 0.5, 4, torch.inf, -torch.inf, torch.nan], dtype=dtype)
    x, y, g = torch.cartesian_prod(grid, grid, grid).t().contiguous()
    functions = [op.function for op in OPS if op.draw is draw_binary]

    def every_op(*operands):
        return [f(a, b) for f, a, b in zip(functions, operands[::2], operands[1::2], strict=True)]

    torch.compiler.reset()
    sample = Sample(*[t.clone() for t in [x, y] * len(functions)])
    compiled = torch.compile(every_op, fullgraph=True)
    expected = value_and_gradients(every_op, sample, lambda *_: g)
    assert_close(value_and_gradients(compiled, sample, lambda *_: g, CUDA), expected)


@each_gpu_backend
@each_op(lambda op: op.has_static_shape and (not op.declaration.is_thin or "segment" in op.name))
def test_a_graph_captures_any_call_whose_size_is_known(op, on):
    sample = op.first_sample(torch.float32)
    expected = value_and_gradients(op.function, sample)
    bound, inputs = sample.map(torch.Tensor.cuda).bind(op.function)
    upstream = [smooth_upstream(i, out).cuda() for i, out in enumerate(bound(*inputs))]

    def step():
        leaves = [t.detach().requires_grad_() for t in inputs]
        with on.context():
            outputs = bound(*leaves)
            return [*outputs, *gradients_of(outputs, leaves, lambda i, _: upstream[i])]

    # A wait is better found here: one during capture leaves the stream unusable.
    torch.cuda.set_sync_debug_mode("error")
    try:
        step()
    finally:
        torch.cuda.set_sync_debug_mode("default")
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        results = step()
    graph.replay()
    assert_close([None if t is None else t.cpu() for t in results], expected)
