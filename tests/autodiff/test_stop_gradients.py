import math
import threading
import weakref

import pytest
import torch

import tfgrad_torch as tg
from tests.autodiff.helpers import DoubleAndTriple, Times, leaf, no_cycle_collector, plain


def test_each_stopped_tensor_is_constant_but_gets_its_own_gradient():
    a = leaf(1.0)
    b = 2 * a
    y = a + b
    assert plain(tg.gradients(y, [a, b], stop_gradients=[a, b])) == [1, 1]
    assert plain(tg.gradients(y, [a, b], stop_gradients=a)) == [3, 1]
    assert plain(tg.gradients(y, [a, b, y], stop_gradients=y)) == [None, None, 1]
    assert plain(tg.gradients(y, [a, b], stop_gradients=[3 * a, a.long(), a.detach()])) == [3, 1]
    assert plain(tg.gradients(y, [a, b])) == [3, 1]


def test_what_lies_only_behind_a_stop_is_unconnected():
    a, w = leaf(2.0), leaf(5.0)
    b = Times.apply(Times.apply(a, w), w)
    assert plain(tg.gradients(b * w, [a, w], stop_gradients=b)) == [None, 50]
    zeros = tg.gradients(b * w, a, stop_gradients=b, unconnected_gradients="zero")
    assert plain(zeros) == [0]


def test_an_inf_behind_a_stop_does_not_leak():
    x = leaf(0.0)
    b = Times.apply(Times.apply(x.log(), x + 1), x + 1).exp()
    assert plain(tg.gradients(b + 2 * x, x, stop_gradients=b)) == [2]


def test_a_nan_that_reaches_a_stop_ends_there():
    x = leaf(1.0)
    b = Times.apply(x, x)
    assert plain(tg.gradients([b, 2 * x], x, [math.nan, None], stop_gradients=b)) == [2]


@pytest.mark.parametrize(
    "split", [DoubleAndTriple.apply, lambda x: torch.stack([2 * x, 3 * x]).unbind()]
)
def test_stopping_one_output_leaves_its_siblings(split):
    x = leaf(1.0)
    double, triple = split(x)
    y = double + 10 * triple
    assert plain(tg.gradients(y, [x, double], stop_gradients=double)) == [30, 1]
    assert plain(tg.gradients(y, x, stop_gradients=triple)) == [2]
    assert tg.gradients(y, x, stop_gradients=[double, triple]) == [None]
    assert tg.gradients(double, x, stop_gradients=double) == [None]


def test_a_view_is_stopped_apart_from_its_base():
    x = leaf([1.0, 2.0])
    base = 2 * x
    view = base[:1]
    assert plain(tg.gradients([10 * view, base], x, stop_gradients=view)) == [[2, 2]]


def test_a_tensor_changed_in_place_is_stopped_as_it_is_now():
    x = leaf(1.0)
    b = 2 * x
    earlier = b + 0
    b.mul_(5)
    assert plain(tg.gradients(b + earlier, x, stop_gradients=b)) == [2]


def test_sparse_tensors():
    x = torch.eye(2).to_sparse().requires_grad_()
    b = 2 * x
    (grad,) = tg.gradients((b + x).to_dense(), x, stop_gradients=b)
    assert plain(grad.to_dense().diagonal()) == [1, 1]


def test_a_stop_holds_for_one_order():
    x = leaf(2.0)
    b = x**3
    first = tg.gradients(b * x * x, x, stop_gradients=b)  # 2·b·x
    assert plain(first) == [32]
    assert plain(tg.gradients(first, x)) == [64]
    assert plain(tg.gradients(first, x, stop_gradients=b)) == [16]


def test_the_graph_is_as_found_after_an_exception():
    x = leaf(1.0)
    b = 2 * x
    y = b + x
    with x.register_hook(lambda grad: 1 / 0), pytest.raises(ZeroDivisionError):
        tg.gradients(y, x, stop_gradients=b)
    y.backward()
    assert plain(x.grad) == 3


def test_a_pass_on_another_thread_sees_the_whole_graph():
    x = leaf(1.0)
    b = 2 * x
    y, other = b + x, 10 * b
    seen = []

    def meanwhile(grad):
        thread = threading.Thread(target=lambda: seen.extend(tg.gradients(other, x)))
        thread.start()
        thread.join()

    y.register_hook(meanwhile)
    assert plain(tg.gradients(y, x, stop_gradients=b)) == [1]
    assert plain(seen) == [20]


def test_nothing_keeps_the_graph_alive():
    with no_cycle_collector():
        x = leaf(1.0)
        b = Times.apply(x, x)
        node = weakref.ref(b.grad_fn)
        tg.gradients(b + x, x, stop_gradients=b)
        del b
        assert node() is None


def test_deep_graphs_on_both_sides_of_a_stop():
    x = h = leaf(1.0)
    for depth in range(4000):
        h = h + x
        if depth == 1999:
            middle = h
    assert plain(tg.gradients(h, x, stop_gradients=middle)) == [2000]
