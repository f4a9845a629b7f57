"""Each gradient is safe to write to."""

import pytest
import torch

import tfgrad_torch as tg
from tests.autodiff.helpers import leaf, plain
from tests.autodiff.test_checkpoints import by_gradients, by_tape

each_way = pytest.mark.parametrize("differentiate", [by_tape, by_gradients])


@each_way
def test_the_two_terms_of_a_sum_are_clipped_once_each(differentiate):
    w, d = leaf([1.0]), leaf([2.0])
    w.grad, d.grad = (g.detach() for g in differentiate(lambda: ((w + d) * 100).sum(), [w, d]))
    torch.nn.utils.clip_grad_norm_([w, d], 1)
    assert [w.grad.item(), d.grad.item()] == pytest.approx([0.5**0.5] * 2)


@each_way
def test_a_grad_scaler_unscales_each_once(differentiate):
    a, b, c = sources = [torch.ones(2, requires_grad=True) for _ in range(3)]
    scaler, optimizer = torch.amp.GradScaler("cpu"), torch.optim.SGD(sources, 1)
    grads = differentiate(lambda: scaler.scale(((a + b) * 3).sum() + c.sum()), sources)
    a.grad, b.grad, c.grad = (g.detach() for g in grads)
    scaler.unscale_(optimizer)
    assert plain([a.grad, b.grad, c.grad]) == [[3, 3], [3, 3], [1, 1]]


@pytest.mark.parametrize(
    "function",
    [
        torch.add,
        lambda a, b: a.t() + b,
        lambda a, b: a.view(4).view(2, 2) + b,
        lambda a, _: a.sgn(),
    ],
)
def test_no_result_shares_memory_with_another_or_with_a_seed(function):
    a, b, n = leaf([[1.0, 2], [3, 4]]), leaf([[1.0, 2], [3, 4]]), torch.ones(2, 2).long()
    seeds = [torch.ones(2, 2, dtype=torch.float64), torch.ones_like(n)]
    grads = tg.gradients([function(a, b), n], [a, b, a, n, n], seeds, create_graph=False)
    grads = [g for g in grads if g is not None]
    before = [g.clone() for g in grads]
    for grad in grads:
        assert grad.is_contiguous()
        grad += 1
    assert plain(grads) == plain([g + 1 for g in before])
    assert all((seed == 1).all() for seed in seeds)
