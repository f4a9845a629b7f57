"""Shorthands for the tests of the gradient policies."""

import contextlib
import gc

import pytest
import torch


def leaf(values):
    return torch.tensor(values, dtype=torch.float64, requires_grad=True)


def plain(tree):
    """Tensors as Python numbers and lists, so that None and zero compare as different."""
    if isinstance(tree, dict):
        return {key: plain(value) for key, value in tree.items()}
    if isinstance(tree, (list, tuple)):
        return type(tree)(map(plain, tree))
    return None if tree is None else tree.tolist()


def through_int(x):
    return x.to(torch.int32).to(x.dtype)


def failure(function, *args, **kwargs):
    """The type and message of the error that the call has to raise."""
    with pytest.raises(Exception) as caught:
        function(*args, **kwargs)
    return f"{caught.type.__name__}: {caught.value}"


@contextlib.contextmanager
def no_cycle_collector():
    """Leaves only reference counting, so that whatever a cycle holds stays alive."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


def lookup_table():
    """A torch.ScriptObject; this class is built into PyTorch."""
    return torch.classes.profiling._ScriptProfile()


class Times(torch.autograd.Function):
    """a * b. Like most custom Functions, it receives zeros in place of a missing gradient."""

    @staticmethod
    def forward(ctx, a, b):
        ctx.save_for_backward(a, b)
        return a * b

    @staticmethod
    def backward(ctx, g):
        a, b = ctx.saved_tensors
        return g * b, g * a


class DoubleAndTriple(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return 2 * x, 3 * x

    @staticmethod
    def backward(ctx, first, second):
        return 2 * first + 3 * second
