"""What the layers hold under `torch.compile` gives their eager results."""

import copy
import gc

import pytest
import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

import tfgrad_torch as tg
from tests.running import assert_close
from tfgrad_torch._core.dispatch import eager_ops

layers = tg.layers


def compiled(model, expected="", **options):
    """It fails unless its graph holds `expected`."""

    def backend(graph, inputs):
        assert expected in graph.code
        return torch._dynamo.lookup_backend("aot_eager")(graph, inputs)

    torch.compiler.reset()
    return torch.compile(model, fullgraph=True, backend=backend, **options)


def step(model, call, x):
    x = x.detach().requires_grad_()
    out = call(x)
    out = out[0] if isinstance(out, tuple) else out
    return out, torch.autograd.grad(out.sin().sum(), [x, *model.parameters()]), model.state_dict()


def images(*shape):
    return torch.randn(shape).permute(0, 3, 1, 2)


@pytest.mark.sampled(4)
@pytest.mark.usefixtures("products_of_any_size")
@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize(
    ("make", "x", "op"),
    [
        (lambda: layers.Linear(4, 5), lambda n: torch.randn(n, 3, 4), "_product"),
        (lambda: layers.Conv2d(4, 64, 3, padding="same"), lambda n: images(n, 2, 2, 4), ""),
        (
            lambda: layers.Conv2d(4, 8, 3, 2, "same", groups=4),
            lambda n: images(2, n + 1, n, 4),
            "_depthwise",
        ),
        (lambda: layers.BatchNorm2d(4), lambda n: 9 + images(n, 3, 2, 4), "_column_norm"),
        (lambda: layers.BatchNorm1d(4, scale=False), lambda n: torch.randn(n, 4), "_column_norm"),
        (lambda: layers.Dropout(0.5, noise_shape=(None, 1)), lambda n: torch.randn(n, 4), "_kept"),
        (lambda: layers.LSTM(4, 5), lambda n: torch.randn(2, n, 4), "tfgrad_eager"),
        (lambda: layers.GRU(4, 5, bias=False), lambda n: torch.randn(n, 6, 4), "tfgrad_eager"),
        (
            lambda: layers.RNN(4, 5, activation="relu"),
            lambda n: torch.randn(n, n, 4),
            "tfgrad_eager",
        ),
    ],
)
def test_a_step_is_the_eager_one(make, x, op, dynamic):
    torch.manual_seed(0)
    model = make()
    twin = copy.deepcopy(model)
    call = compiled(twin, op, dynamic=dynamic)
    for batch in (x(5), x(7)):
        assert_close(step(twin, call, batch), step(model, model, batch), rtol=1e-4, atol=1e-4)


def test_batch_norm_has_second_derivatives_where_the_backend_has():
    layer, x = layers.BatchNorm1d(3).double(), torch.randn(5, 3, dtype=torch.float64)
    torch.compiler.reset()
    call = torch.compile(layer, fullgraph=True, backend="eager")
    assert torch.autograd.gradgradcheck(call, x.requires_grad_())


@pytest.mark.parametrize("function", [tg.nn.relu, tg.nn.relu6])
def test_a_rectifier_keeps_its_corners(function):
    values = torch.tensor([-torch.inf, -1, -0.0, 0, 1, 6, 7, torch.inf, torch.nan])
    x, g = torch.cartesian_prod(values, values).t().contiguous()
    x.requires_grad_()
    passes = (x > 0) & (x < 6 if function is tg.nn.relu6 else x == x)
    for call in (function, compiled(function)):
        assert_close(torch.autograd.grad(call(x), x, g)[0], g * passes)


def test_a_recurrent_graph_lives_no_longer_than_its_results():
    layer, x = layers.LSTM(4, 5), torch.randn(2, 6, 4)
    call = compiled(layer)
    out = call(x)
    assert len(eager_ops.GRAPHS) == 1
    del out
    gc.collect()
    assert not eager_ops.GRAPHS
    with torch.inference_mode():
        out = call(x)
    assert not eager_ops.GRAPHS
    assert_close(out, layer(x))


def test_a_recurrent_graph_that_is_gone_is_made_again():
    layer, x = layers.LSTM(4, 5), torch.randn(2, 6, 4)
    expected, call = step(layer, layer, x), compiled(layer)
    assert_close(step(layer, lambda x: checkpoint(call, x, use_reentrant=False), x), expected)
    x.requires_grad_()
    loss = call(x)[0].sin().sum()
    eager_ops.GRAPHS.clear()
    assert_close(torch.autograd.grad(loss, x)[0], expected[1][0])


@pytest.mark.sampled(2)
@pytest.mark.parametrize("activation", ["tanh", "elu", torch.sin])
@pytest.mark.parametrize("autocasts", [False, True])
def test_a_partly_frozen_recurrent_layer_with_masks(activation, autocasts):
    layer = layers.LSTM(4, 5, activation=activation, recurrent_dropout=0.5 * (activation == "elu"))
    layer.weight_ih_l0.requires_grad_(False)
    twin, x, results = copy.deepcopy(layer), torch.randn(2, 6, 4), []
    for model, call in ((twin, compiled(twin)), (layer, layer)):
        with torch.autocast("cpu", enabled=autocasts, cache_enabled=False):
            _, (_, cell) = call(x, mask=x[..., 0] > -0.5)
        results.append([cell, *torch.autograd.grad(cell.sum(), model.weight_hh_l0)])
    assert_close(*results)


@pytest.mark.sampled(1)
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("activation", ["tanh", "relu"])
def test_inductor_takes_a_stack_of_recurrent_layers(activation):
    class Stack(nn.ModuleList):
        def forward(self, x):
            return self[1](2 * self[0](x + 1)[0])[0] + x

    model = Stack([layers.LSTM(4, 4), layers.LSTM(4, 4, activation=activation)])
    x = torch.randn(2, 6, 4)
    torch.compiler.reset()
    assert_close(step(model, torch.compile(model, fullgraph=True), x), step(model, model, x))


@pytest.mark.filterwarnings("ignore")
def test_inductor_does_not_overwrite_the_inputs_of_an_exported_loop():
    layer, x = layers.RNN(4, 4, activation="elu"), torch.randn(2, 6, 4)
    shapes = {"input": {1: torch.export.Dim.DYNAMIC}}
    program = torch.export.export(copy.deepcopy(layer), (x,), dynamic_shapes=shapes).module()
    torch.compiler.reset()
    call = torch.compile(program, fullgraph=True)
    assert_close(step(program, call, x)[:2], step(layer, layer, x)[:2])
