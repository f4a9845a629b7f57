import numpy as np
import pytest
import torch
from expecttest import assert_expected_inline

import tfgrad_torch as tg
from tests.autodiff.helpers import failure, leaf, lookup_table, plain, through_int


def test_derivatives_are_total_and_xs_may_repeat():
    a = leaf(1.0)
    b = 2 * a
    assert plain(tg.gradients(a + b, [a, b, a])) == [3, 1, 3]


def test_ys_of_any_shape_are_summed_and_constants_add_nothing():
    x = leaf([1.0, 2.0])
    ys = [x * x, x.sum(), torch.ones(3), 4.0, np.ones(2), x.long()]
    assert plain(tg.gradients(ys, x)) == [[3, 5]]


def test_empty_lists():
    x = leaf(1.0)
    assert tg.gradients(x * x, []) == []
    assert tg.gradients([], x) == [None]


def test_calls_nest_and_repeat():
    x = leaf(2.0)
    y = x**3
    for _ in range(2):
        first = tg.gradients(y, x)
        second = tg.gradients(first, x)
        assert plain([first, second, tg.gradients(second, x)]) == [[12], [12], [6]]


def test_without_create_graph_results_are_constants_and_the_graph_is_kept():
    x, seed = leaf(2.0), leaf(1.0)
    y = x**3
    for _ in range(2):
        grads = tg.gradients(y, [x, y], seed, create_graph=False)
        assert plain(grads) == [12, 1]
        assert not any(grad.requires_grad for grad in grads)


def test_grad_ys_may_hold_none_and_stays_differentiable():
    x, seed = leaf([1.0, 2.0]), leaf([10.0, 100.0])
    grads = tg.gradients([x * x, 3 * x], x, [seed, None])
    assert plain(grads) == [[23, 403]]
    assert plain(tg.gradients(grads, seed)) == [[2, 4]]


@pytest.mark.parametrize(
    "seed", [0.1, [[0.1, 0.1]], np.array([0.1, 0.1])[::-1], torch.tensor(0.1, dtype=torch.float64)]
)
def test_grad_ys_is_converted_without_rounding(seed):
    x = leaf([1.0, 2.0])
    assert plain(tg.gradients(x + 1, x, seed)) == [[0.1, 0.1]]


def test_complex_ys_take_the_conjugate():
    z = torch.tensor(1 + 2j, requires_grad=True)
    assert plain(tg.gradients(z * z, z, torch.tensor(1 + 0j))) == [2 - 4j]


def test_grad_is_never_touched():
    model = torch.nn.Linear(2, 1)
    hidden = model(torch.ones(2))
    hidden.retain_grad()
    grads = tg.gradients(2 * hidden, [hidden, *model.parameters()])
    assert plain(grads) == [[2], [[2, 2]], [2]]
    assert [t.grad for t in (hidden, *model.parameters())] == [None] * 3


def test_xs_may_be_any_iterable():
    model = torch.nn.Linear(2, 1)
    assert plain(tg.gradients(model(torch.ones(2)), model.parameters())) == [[[1, 1]], [1]]


def test_no_backprop_through_integers():
    x = leaf([3.9, 4.1])
    k = through_int(x)
    assert plain(tg.gradients(x * k, x)) == [[3, 4]]
    assert tg.gradients(k * k, x) == [None]
    assert tg.gradients(x.long(), x) == [None]
    n = torch.tensor([1, 2])
    assert tg.gradients([x * n, n * n], [n, n > 1]) == [None, None]


@pytest.mark.parametrize("dtype", [torch.int32, torch.bool, torch.float16, torch.complex64])
@pytest.mark.parametrize("grad_mode", [True, False])
def test_any_tensor_has_gradient_one_with_respect_to_itself(dtype, grad_mode):
    t = torch.zeros(2, dtype=dtype)
    with torch.set_grad_enabled(grad_mode):
        (grad,) = tg.gradients(t, t)
    torch.testing.assert_close(grad, torch.ones(2, dtype=dtype))


def test_an_integer_among_ys_still_has_its_own_gradient():
    x, n = leaf(2.0), torch.tensor(3)
    assert plain(tg.gradients([n, x * n, n], [x, n])) == [3, 2]


@pytest.mark.parametrize("policy", ["zero", tg.UnconnectedGradients.ZERO])
def test_zero_fill_has_the_shape_dtype_and_device_of_x(policy):
    idle = [leaf([[1.0, 2.0]]), torch.ones(3, dtype=torch.int32), torch.ones(2).bool().to("meta")]
    grads = tg.gradients(2 * leaf(1.0), idle, unconnected_gradients=policy)
    torch.testing.assert_close(grads, [torch.zeros_like(x) for x in idle])


@pytest.mark.parametrize("policy", ["none", "zero"])
def test_handles_get_none_under_both_policies(policy):
    x = leaf(1.0)
    xs = [x, torch.nn.UninitializedParameter(), lookup_table()]
    assert plain(tg.gradients(2 * x, xs, unconnected_gradients=policy)) == [2, None, None]


def test_an_existing_graph_is_differentiated_under_no_grad():
    x = leaf(2.0)
    b = x * x
    y = b * x
    with torch.no_grad():
        grads = tg.gradients(y, x, stop_gradients=b)
        assert tg.gradients(x.long(), x) == [None]
    assert plain([grads, tg.gradients(grads, x)]) == [[4], [4]]


def test_scheduling_hints_are_ignored():
    x = leaf(1.0)
    hints = {"colocate_gradients_with_ops": True, "gate_gradients": True, "aggregation_method": 2}
    assert plain(tg.gradients(2 * x, x, None, "name", **hints)) == [2]


def test_stop_gradient_holds_at_every_order():
    x = leaf(3.0)
    first = tg.gradients(x * tg.stop_gradient(x * x), x)
    assert plain([first, tg.gradients(first, x)]) == [[9], [None]]
    assert plain(tg.stop_gradient([1.0, 2.0])) == [1, 2]


def test_messages():
    x, constant = leaf([1.0, 2.0]), torch.ones(2)
    y = x * constant
    messages = [
        failure(tg.gradients, y, [x, constant]),
        failure(tg.gradients, [constant, y], constant),
        failure(tg.gradients, y, [1.0]),
        failure(tg.gradients, [y, None], x),
        failure(tg.gradients, y * 1j, x),
        failure(tg.gradients, y, x, [1.0, 2.0]),
        failure(tg.gradients, y, x, torch.ones(3)),
        failure(tg.gradients, y, x, 1j),
        failure(tg.gradients, y, x, torch.ones(2, device="meta")),
        failure(tg.gradients, y, x, stop_gradients="y"),
        failure(tg.gradients, y, x, unconnected_gradients="zeros"),
        failure(tg.gradients, y, x, unconnected_gradients=None),
    ]
    with torch.no_grad():
        messages.append(failure(tg.gradients, x * x, x))
    assert_expected_inline(
        "\n".join(messages),
        """\
ValueError: gradients: xs[1], a torch.float32 tensor of shape (2,), does not require grad, so PyTorch has not recorded what depends on it. Call .requires_grad_() on it before computing ys.
ValueError: gradients: xs[0], a torch.float32 tensor of shape (2,), does not require grad, so PyTorch has not recorded what depends on it. Call .requires_grad_() on it before computing ys.
TypeError: gradients: xs[0] must be a tensor, got 1.0 (float). Pass the very tensors that the computation used.
TypeError: gradients: ys[1] must be a tensor, an array or a number, got None
TypeError: gradients: ys[0] is torch.complex128, which has no default upstream gradient. Pass grad_ys, or differentiate a real loss.
ValueError: gradients: grad_ys has 2 entries for 1 tensors to differentiate. Give one for each; None stands for ones.
ValueError: gradients: grad_ys[0] has shape (3,), but it seeds a torch.float64 tensor of shape (2,). Give it that shape, or pass a scalar.
TypeError: gradients: grad_ys[0] is torch.complex128, but it seeds a torch.float64 tensor of shape (2,). Make it real.
ValueError: gradients: grad_ys[0] is on meta, but it seeds a tensor on cpu. Move it there.
TypeError: gradients: stop_gradients[0] must be a tensor, got 'y' (str). Pass the very tensors that the computation used.
ValueError: gradients: unconnected_gradients must be 'none', 'zero' or a member of UnconnectedGradients, got 'zeros'
ValueError: gradients: unconnected_gradients must be 'none', 'zero' or a member of UnconnectedGradients, got None
ValueError: gradients: ys[0], a torch.float64 tensor of shape (2,), carries no graph, and grad mode is off. Compute ys outside torch.no_grad() and torch.inference_mode(), or use a GradientTape.""",  # noqa: E501
    )
