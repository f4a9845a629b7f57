"""The quick routes of products and convolutions against PyTorch's own ops in float64."""

import random

import pytest
import torch
import torch.nn.functional as F
from torch.utils.checkpoint import checkpoint
from torch.utils.flop_counter import FlopCounterMode

import tfgrad_torch as tg
from tests.backends import needs_library
from tests.running import assert_close, num_threads
from tfgrad_torch._kernels.products import Product
from tfgrad_torch._kernels.transposes import transposed

pytestmark = pytest.mark.usefixtures("products_of_any_size")


def laid_out(rng, *shape):
    """Small integers, whose sums are exact, with any order of axes, gaps, or repeats."""
    order = rng.sample(range(len(shape)), len(shape))
    gap = rng.choice([1, 1, 1, 2])
    stored = torch.randint(-3, 4, [shape[axis] * gap for axis in order]).float()
    x = stored[(slice(None, None, gap),) * len(shape)].movedim(list(range(len(shape))), order)
    return x[..., :1].expand(shape) if rng.random() < 0.1 else x


def takes_product(out):
    nodes = [out.grad_fn]
    for node in nodes:
        nodes += [each for each, _ in node.next_functions if each is not None]
    return any(node.name() == "ProductBackward" for node in nodes)


def check(rng, ours, theirs, *operands):
    results = []
    for function, dtype in ((ours, torch.float32), (theirs, torch.float64)):
        inputs = [x.to(dtype).detach().requires_grad_() for x in operands]
        out = function(*inputs)
        if function is ours:
            assert takes_product(out)
            g = laid_out(rng, *out.shape)
        results.append([x.double() for x in (out, *torch.autograd.grad(out, inputs, g.to(dtype)))])
    assert_close(*results, rtol=0, atol=0)


@pytest.mark.parametrize("seed", range(4))
def test_matrices_of_any_shape_and_strides(seed):
    rng = random.Random(seed)
    for _ in range(25):
        m, k, n = rng.choice([2, 7, 64, 130]), rng.choice([1, 5, 64]), rng.choice([1, 9, 70])
        operands = laid_out(rng, m, k), laid_out(rng, k, n), laid_out(rng, n)
        check(rng, tg.fused.dense, lambda a, b, bias: a @ b + bias, *operands)


@needs_library
@pytest.mark.parametrize("seed", range(4))
def test_batches_of_any_shape_and_strides(seed):
    rng = random.Random(seed)
    for _ in range(10):
        m, k, n = rng.choice([16, 35]), rng.choice([16, 37, 129]), rng.choice([32, 64, 67, 130])
        batch = rng.choice([(5,), (2, 3), (4, 1)])
        with num_threads(2):
            check(
                rng,
                tg.matmul,
                torch.matmul,
                laid_out(rng, *batch, m, k),
                laid_out(rng, *batch, k, n),
            )


@needs_library
@pytest.mark.parametrize(
    "equation", ["btnh,bsnh->bnts", "bnts,bsnh->btnh", "bsnh,btnh->nbst", "bth,hns->btns"]
)
def test_einsum(equation):
    rng, sizes = random.Random(0), {"b": 2, "n": 3, "t": 33, "s": 34, "h": 32}
    inputs = equation.partition("->")[0].split(",")
    operands = [laid_out(rng, *[sizes[label] for label in labels]) for labels in inputs]
    check(rng, lambda *x: tg.einsum(equation, *x), lambda *x: torch.einsum(equation, *x), *operands)


@pytest.mark.parametrize("equation", ["ab,cd->ac", "aa,ab->b", "ab,bc", "...b,bc->...c", "ab,ab->"])
def test_other_equations_keep_their_values(equation):
    a, b = torch.randn(2, 4, 4)
    assert_close(tg.einsum(equation, a, b), torch.einsum(equation, a, b))


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last], ids=str)
@pytest.mark.parametrize(
    ("window", "stride", "padding"),
    [(3, 1, 1), ((2, 3), (1, 2), (0, 1)), (1, 1, 0), (1, 2, 1)],
    ids=str,
)
def test_a_convolution_of_small_maps(window, stride, padding, layout):
    rng, layer = random.Random(0), tg.layers.Conv2d(16, 64, window, stride, padding)
    weight = laid_out(rng, *layer.weight.shape).contiguous(memory_format=layout)
    x = laid_out(rng, 2, 16, 3, 4).contiguous(memory_format=torch.channels_last)

    def ours(x, weight, bias):
        return torch.func.functional_call(layer, {"weight": weight, "bias": bias}, x)

    check(rng, ours, lambda *x: F.conv2d(*x, stride, padding), x, weight, laid_out(rng, 64))


@pytest.mark.parametrize("shapes", [[(3, 4), (4, 5), (5,)], [(2, 1, 3, 4), (2, 1, 4, 5)]], ids=str)
def test_every_kind_of_derivative(shapes):
    inputs = [torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in shapes]

    def call(a, b, bias=None):
        return Product.call(a, b, bias)

    checks = {"check_forward_ad": True, "check_batched_grad": True}
    assert torch.autograd.gradcheck(call, inputs, **checks)
    assert torch.autograd.gradgradcheck(call, inputs, check_fwd_over_rev=True)
    assert_close(torch.func.jacrev(call)(*inputs), torch.func.jacfwd(call)(*inputs))
    torch.library.opcheck(Product.op, (*inputs, None)[:3])


def test_a_frozen_layer_does_not_keep_its_input():
    layer = tg.layers.Linear(4, 5).requires_grad_(False)
    out = layer(torch.randn(3, 4, requires_grad=True))
    assert takes_product(out)
    assert (3, 4) not in [x.shape for x in out.grad_fn.saved_tensors]


def test_a_checkpoint_may_be_recomputed_under_a_dispatch_mode():
    layer, x = tg.layers.Linear(4, 4, bias=False), torch.randn(4, 4, requires_grad=True)
    loss = checkpoint(layer, x, use_reentrant=False).sum()
    with FlopCounterMode(display=False):
        loss.backward()
    ones = torch.ones(4, 4)
    assert_close([x.grad, layer.weight.grad], [ones @ layer.weight, ones @ x])


@pytest.mark.parametrize(
    ("function", "shape"),
    [
        (tg.layers.Linear(4, 5), (3, 4)),
        (tg.layers.Conv2d(4, 5, 1), (2, 3, 3, 4)),
        (lambda x: tg.matmul(x, torch.ones(4, 5)), (2, 3, 4)),
        (lambda x: tg.matmul(x, x), (2, 32, 32)),
    ],
)
def test_a_result_without_a_gradient_can_take_one_in_place(function, shape):
    x, shift = torch.randn(shape), torch.zeros((), requires_grad=True)
    with torch.no_grad():
        out = function(x.permute(0, 3, 1, 2) if x.dim() == 4 else x)
    out += shift
    assert torch.autograd.grad(out.sum(), shift)[0] == out.numel()


@pytest.mark.parametrize("shape", [(1,), (1, 5)], ids=str)
def test_a_bias_may_broadcast_as_in_pytorch(shape):
    layer, x = tg.layers.Linear(4, 5), torch.randn(3, 4)
    layer.bias = torch.nn.Parameter(torch.randn(shape))
    assert_close(layer(x), x @ layer.weight.t() + layer.bias)


def test_bad_operands_get_pytorchs_errors():
    with pytest.raises(TypeError, match="must be Tensor"):
        tg.layers.Linear(4, 5)(torch.randn(3, 4).numpy())
    layer = tg.layers.Conv2d(4, 5, 1)
    layer.bias = torch.nn.Parameter(torch.randn(3))
    with pytest.raises(RuntimeError, match="expected bias to be 1-dimensional with 5 elements"):
        layer(torch.randn(2, 3, 3, 4).permute(0, 3, 1, 2))


def test_other_tools_see_pytorchs_product():
    layer, x = tg.layers.Linear(4, 5), torch.randn(3, 4)
    assert "tfgrad" not in str(torch.export.export(layer, (x,)).graph)
    with torch.autocast("cpu"):
        assert layer(x).dtype == torch.bfloat16
    with FlopCounterMode(display=False) as counter:
        layer(x)
    assert counter.get_total_flops() == 2 * 3 * 4 * 5


@needs_library
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
@pytest.mark.parametrize("shape", [(1, 1), (3, 70), (33, 4), (515, 259)], ids=str)
def test_transposed(shape, dtype):
    x = torch.randn(shape, dtype=dtype, requires_grad=True)
    out, g = transposed(x), torch.randn(shape[::-1], dtype=dtype)
    assert out.is_contiguous()
    assert_close([out, *torch.autograd.grad(out, x, g)], [x.t(), g.t()], rtol=0, atol=0)


@needs_library
def test_the_kernels_refuse_what_they_cannot_take():
    with pytest.raises((ValueError, RuntimeError), match=r"transposed: x has shape \[3\]"):
        torch.ops.tfgrad_cpu.transposed(torch.ones(3))
    with pytest.raises((ValueError, RuntimeError), match="batch_product: a has shape"):
        torch.ops.tfgrad_cpu.batch_product(torch.ones(1, 1, 2, 3), torch.ones(1, 1, 2, 3))
