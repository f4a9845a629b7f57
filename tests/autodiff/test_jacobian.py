import pytest
import torch

import tfgrad_torch as tg
from tests.autodiff.helpers import Times, leaf, plain

schedules = pytest.mark.parametrize(
    "options", [{}, {"parallel_iterations": 2}, {"experimental_use_pfor": False}], ids=str
)


@schedules
def test_jacobian(options):
    w, idle = leaf([[1.0, 2.0], [3.0, 4.0], [5.0, 6.0]]), leaf([1.0])
    x = torch.tensor([7.0, 8.0], dtype=torch.float64)
    with tg.GradientTape() as tape:
        tape.watch(x)
        y = w @ x
    jacobians = tape.jacobian(y, {"x": x, "w": w, "idle": idle}, **options)
    by_w = torch.eye(3)[:, :, None] * x
    assert plain(jacobians) == {"x": w.tolist(), "w": by_w.tolist(), "idle": None}


@schedules
def test_batch_jacobian(options):
    x = leaf([[1.0, 2.0], [3.0, 4.0]])
    with tg.GradientTape() as tape:
        y = torch.stack([x[:, 0] * x[:, 1], x[:, 0], x[:, 1] ** 2], dim=1)
    expected = [[[2, 1], [1, 0], [0, 4]], [[4, 3], [1, 0], [0, 8]]]
    assert plain(tape.batch_jacobian(y, x, **options)) == expected


@schedules
def test_jacobians_follow_the_policies(options):
    x, skipped, sibling = leaf([1.0, 2.0]), leaf(1.0), leaf(1.0)
    off_tape = x * x
    with tg.GradientTape() as tape:
        y, _ = tg.cond(True, lambda: (x * off_tape, 2 * sibling), lambda: (x * skipped, x[0]))
    jacobians = tape.jacobian(y, [x, skipped, sibling], **options)
    assert plain(jacobians) == [[[1, 0], [0, 4]], [0, 0], [0, 0]]


def test_unconnected_jacobians_are_zero_filled():
    x, idle = leaf([[1.0], [2.0]]), torch.ones(2, 3, dtype=torch.int32)
    with tg.GradientTape(persistent=True) as tape:
        y = 2 * x
    zeros = torch.zeros(2, 1, 2, 3, dtype=torch.int32)
    torch.testing.assert_close(tape.jacobian(y, idle, "zero"), zeros)
    torch.testing.assert_close(tape.batch_jacobian(y, idle, "zero"), zeros[:, :, 0])
    torch.testing.assert_close(tape.batch_jacobian(y, idle), zeros[:, :, 0])


def test_scalar_empty_and_identical_targets():
    x, idle = torch.tensor([1.0, 2.0]), leaf(1.0)
    with tg.GradientTape(persistent=True) as tape:
        tape.watch(x)
        scalar, empty = x @ x, x[:0]
    assert plain(tape.jacobian(scalar, x)) == [2, 4]
    assert tape.jacobian(empty, x).shape == (0, 2)
    assert tape.jacobian(empty, idle) is None
    assert plain(tape.jacobian(x, x)) == [[1, 0], [0, 1]]


def test_a_jacobian_is_differentiable_under_an_outer_tape():
    x = leaf([1.0, 2.0])
    with tg.GradientTape() as outer:
        with tg.GradientTape() as inner:
            y = Times.apply(x, x * x)
        jacobian = inner.jacobian(y, x)
    assert plain(outer.jacobian(jacobian, x)) == [[[6, 0], [0, 0]], [[0, 0], [0, 12]]]


def test_backward_passes_that_cannot_be_vectorised():
    class ThroughNumPy(torch.autograd.Function):
        forward = staticmethod(lambda ctx, x: 2 * x)
        backward = staticmethod(lambda ctx, g: torch.from_numpy(2 * g.numpy()))

    x, table = leaf([1.0, 2.0]), leaf([[1.0], [2.0]])
    with tg.GradientTape(persistent=True) as tape:
        y = ThroughNumPy.apply(x)
        rows = torch.nn.functional.embedding(torch.tensor([1, 0]), table, sparse=True)[:, 0]
    assert plain(tape.jacobian(y, x)) == [[2, 0], [0, 2]]
    assert plain(tape.jacobian(rows, table)) == [[[0], [1]], [[1], [0]]]
