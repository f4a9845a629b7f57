"""opcheck, torch.compile and torch.export."""

import functools
import io

import pytest
import torch
from torch._dynamo.testing import CompileCounterWithBackend
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map_only

import tfgrad_torch as tg
from tests.backends import CPU_ONLY
from tests.op_table import OPS, Maker, Sample, each_op
from tests.op_table.row import data, ids, inf, is_differentiable
from tests.running import assert_close, gradients_of, value_and_gradients
from tfgrad_torch._core.dispatch.binding import PORTABLE_KERNELS
from tfgrad_torch._core.dispatch.library import LIBRARY_PATH

OF_SHORTCUTS = {"term", "scan", "largest", "softmax_loss", "pick", "put_back"}
OF_SHORTCUTS |= CPU_ONLY - {"suppress"}


@pytest.fixture(autouse=True)
def _fresh_compiler():
    torch.compiler.reset()


class Recorder(TorchDispatchMode):
    """Notes the first call of each of our dispatcher ops."""

    def __init__(self):
        super().__init__()
        self.calls = {}

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        if func.namespace == "tfgrad":
            self.calls.setdefault(func, args)
        return func(*args, **(kwargs or {}))


@functools.cache
def first_calls():
    with Recorder() as recorder:
        tg.top_k(torch.arange(3))  # Floats go straight to `largest`.
        for name in ("acos", "acosh", "asin", "asinh", "expm1"):  # Real numbers go to PyTorch's.
            getattr(tg.math, name)(torch.tensor([0.25 + 0.5j, -0.5 + 0.25j]))
        for op in OPS:
            for sample in op.samples(Maker(torch.float32)):
                value_and_gradients(op.function, sample)
    return {func._opname: (func, args) for func, args in recorder.calls.items()}


# opcheck takes no sparse result or gradient. The others are not reached here, and have their own
# tests.
@pytest.mark.sampled(10)
@pytest.mark.parametrize(
    "name",
    sorted(
        set(PORTABLE_KERNELS)
        - {"slices", "sum_looked_up_rows", "update", "unexported_gradient", "snapshot"}
        - {"gamma_quantile_slope", "carried_sum", "first_order_only", "without_gradient"}
    ),
)
def test_opcheck(name):
    if name in OF_SHORTCUTS and LIBRARY_PATH is None:
        pytest.skip("without the library no shortcut is taken")
    assert name in first_calls(), "no row of the op table reaches this dispatcher op"
    func, args = first_calls()[name]
    has_rule = not name.endswith("_backward") and name not in OF_SHORTCUTS

    def fresh(tensor):
        return tensor.detach().requires_grad_(has_rule and is_differentiable(tensor))

    torch.library.opcheck(func, tree_map_only(torch.Tensor, fresh, args))


@pytest.mark.sampled(80)
@pytest.mark.skipif(not hasattr(torch.jit, "trace"), reason="this torch has no TorchScript")
@pytest.mark.filterwarnings("ignore")
@each_op()
def test_jit_trace(op):
    bound, tensors = op.first_sample().bind(op.function, torch.is_tensor)
    assert_close(torch.jit.trace(bound, tensors, check_trace=False)(*tensors), bound(*tensors))


def compiled_matches_eager(op, backend, scales):
    def call(*args, **kwargs):
        return op.function(*args, **kwargs)

    compiled = torch.compile(call, backend=backend, fullgraph=True, dynamic=True)
    for scale in scales:
        sample = op.first_sample(torch.float32, scale)
        assert_close(
            value_and_gradients(compiled, sample), value_and_gradients(op.function, sample)
        )
        yield


@pytest.mark.sampled(16)
@each_op()
def test_compile_serves_every_size_with_one_graph(op):
    counter = CompileCounterWithBackend("aot_eager")
    # Dynamo may trace the first call twice, to fix the value of a Python float.
    counts = [counter.frame_count for _ in compiled_matches_eager(op, counter, scales=(3, 5))]
    assert counts[0] == counts[1] > 0


@pytest.mark.sampled(1)
@each_op(lambda op: op.with_inductor)
def test_inductor(op):
    assert len([*compiled_matches_eager(op, "inductor", scales=(3, 40))]) == 2


@pytest.mark.sampled(40)
@each_op()
def test_export_keeps_the_gradient_rule(op):
    # The specified cases are those at which another rule would show.
    specified = [v.sample for v in op.values if v.dtypes is None and not v.release]
    for sample in (op.first_sample(), *specified[:1]):
        bound, tensors = sample.bind(op.function, torch.is_tensor)

        class Module(torch.nn.Module):
            def forward(self, *inputs, bound=bound):
                return bound(*inputs)

        saved = io.BytesIO()
        torch.export.save(torch.export.export(Module(), tensors), saved)
        saved.seek(0)
        inputs = [t.requires_grad_() for t in tensors if is_differentiable(t)]
        outputs = torch.export.load(saved).module()(*tensors)
        assert_close(
            [*outputs, *gradients_of(outputs, inputs)], value_and_gradients(op.function, sample)
        )


@pytest.mark.parametrize(
    "op", [tg.reduce_sum, tg.reduce_mean, tg.reduce_prod, tg.reduce_min, tg.reduce_max]
)
def test_a_compiled_reduction_takes_a_part_that_may_be_empty(op):
    def call(x, partitions):
        return op(tg.dynamic_partition(x, partitions, 2)[0], 0)

    compiled = torch.compile(call, backend="aot_eager", fullgraph=True)
    for partitions in ([0, 1, 0], [1, 1, 1]):
        sample = Sample(data([[1, -inf], [3, 4], [2, -inf]]), ids(partitions))
        assert_close(value_and_gradients(compiled, sample), value_and_gradients(call, sample))


def test_a_compiled_one_hot_takes_a_depth_of_zero():
    compiled = torch.compile(tg.one_hot, backend="aot_eager", fullgraph=True, dynamic=True)
    assert compiled(ids([0, 1]), 0).shape == (2, 0)
