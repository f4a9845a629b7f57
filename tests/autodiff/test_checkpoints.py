"""The policies around and inside activation checkpoints."""

import contextlib
import gc

import pytest
import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

import tfgrad_torch as tg
from tests.autodiff.helpers import leaf, plain
from tfgrad_torch._core.torch_internals import reentrant_checkpoints_exist


def by_tape(function, sources):
    with tg.GradientTape() as tape:
        loss = function()
    return tape.gradient(loss, sources)


def by_gradients(function, sources):
    return tg.gradients(function(), sources)


@pytest.mark.parametrize("differentiate", [by_tape, by_gradients])
def test_what_a_reentrant_checkpoint_hides_is_refused(differentiate):
    x, body, tied, head, idle = (leaf(2.0) for _ in range(5))

    def loss():
        return head * tied * checkpoint(lambda x: x * body * tied, x, use_reentrant=True)

    for hidden in (body, tied):
        with pytest.raises(RuntimeError, match="checkpoint with use_reentrant=True"):
            differentiate(loss, [head, hidden])
    assert plain(differentiate(loss, [head, idle])) == [16, None]


def test_no_graph_is_searched_unless_a_reentrant_checkpoint_exists():
    gc.collect()
    assert not reentrant_checkpoints_exist()
    y = checkpoint(torch.sin, leaf(1.0), use_reentrant=True)
    assert y.requires_grad and reentrant_checkpoints_exist()


def checkpointed(function, *args):
    return checkpoint(function, *args, use_reentrant=False)


def directly(function, *args):
    return function(*args)


def test_a_watched_tensor_goes_through_a_checkpoint():
    x, w = torch.tensor(3.0), leaf(2.0)
    with tg.GradientTape(persistent=True) as tape:
        tape.watch(x)
        y = checkpointed(lambda x: (x * w) ** 2, x)
    assert plain(tape.gradient(y, [x, w])) == [24, 36]
    assert plain(tape.jacobian(y, x)) == 24
    assert not x.requires_grad


def test_a_gradient_penalty_goes_through_a_checkpoint():
    x, w = torch.tensor(3.0), leaf(2.0)
    with tg.GradientTape() as outer:
        with tg.GradientTape() as inner:
            inner.watch(x)
            y = checkpointed(lambda x: (x * w) ** 2, x)
        slope = inner.gradient(y, x)  # 2·w²·x
    assert plain(outer.gradient(slope, w)) == 24


@pytest.mark.parametrize("asks_in_block", [False, True])
@pytest.mark.parametrize("outer", ["tape", "watching tape", "backward"])
def test_a_tape_inside_a_checkpoint_gives_what_it_gives_outside(outer, asks_in_block):
    torch.manual_seed(0)
    layer, x = nn.Linear(2, 2).double(), torch.rand(3, 2, dtype=torch.float64)

    def slope(x):
        with tg.GradientTape() as tape:
            tape.watch(x)
            y = layer(x).tanh()
            if asks_in_block:
                return tape.gradient(y, x)
        return tape.gradient(y, x)

    def residual(x):
        before = layer(x).sin()
        return (before * slope(x)).exp() * slope(x) * layer(x)

    def gradient(run):
        with contextlib.nullcontext() if outer == "backward" else tg.GradientTape() as tape:
            if outer == "watching tape":
                tape.watch(x)
            loss = run(residual, x).sum()
        if outer == "backward":
            return torch.autograd.grad(loss, layer.weight)
        return tape.gradient(loss, [layer.weight, x])

    torch.testing.assert_close(gradient(checkpointed), gradient(directly))
    assert not x.requires_grad
