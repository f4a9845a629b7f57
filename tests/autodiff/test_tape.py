import collections
import concurrent.futures
import threading
import weakref

import pytest
import torch
from expecttest import assert_expected_inline

import tfgrad_torch as tg
from tests.autodiff.helpers import Times, failure, leaf, no_cycle_collector, plain, through_int


def test_sources_are_mirrored():
    Pair = collections.namedtuple("Pair", "used idle")
    a, idle, model = leaf(2.0), leaf(1.0), torch.nn.Linear(2, 1)
    with tg.GradientTape() as tape:
        loss = a * a + model(torch.ones(2))
    sources = {"pair": Pair(a, idle), "model": model.parameters(), "nested": ([a], ())}
    grads = tape.gradient(loss, sources)
    assert (plain(grads["pair"].used), grads.pop("pair").idle) == (4, None)
    assert plain(grads) == {"model": [[[1, 1]], [1]], "nested": ([4], ())}
    assert [a.grad, model.weight.grad] == [None, None]


def test_nested_targets_are_matched_with_their_output_gradients():
    x = leaf(1.0)
    with tg.GradientTape(persistent=True) as tape:
        target = {"a": 2 * x, "b": 3 * x}
    assert plain(tape.gradient(target, x, {"b": 10.0, "a": None})) == 32
    assert plain(tape.gradient(target, x, [10.0, None])) == 23


def test_a_source_that_was_never_watched_is_unconnected():
    watched, unwatched, n = torch.tensor(2.0), torch.tensor(3.0), torch.tensor(4)
    with tg.GradientTape(persistent=True) as tape:
        tape.watch({"x": watched})
        y = watched * unwatched + n
        k = through_int(watched)
    assert plain(tape.gradient(y, [watched, unwatched, n])) == [3, None, None]
    assert plain(tape.gradient(y, [unwatched, n], unconnected_gradients="zero")) == [0, 0]
    assert tape.gradient(k, watched) is None
    assert plain(tape.gradient([watched, y], watched)) == 4


def test_only_what_is_watched_counts_when_asked():
    a, b = leaf(2.0), leaf(3.0)
    with tg.GradientTape(watch_accessed_variables=False) as tape:
        tape.watch(a)
        product = a * b
        y = 2 * product
    assert plain(tape.gradient(y, [a, b, product])) == [6, None, 2]


def test_it_records_under_no_grad_and_restores_the_mode():
    x = leaf(3.0)
    with torch.no_grad():
        with tg.GradientTape() as tape:
            y = x * x
        assert not torch.is_grad_enabled()
        assert plain(tape.gradient(y, x)) == 6


def test_ops_outside_the_block_are_constants():
    x = leaf(3.0)
    before = x * x
    with tg.GradientTape(persistent=True) as tape:
        y = before * x
    assert plain(tape.gradient(y, [x, before])) == [9, 3]
    assert tape.gradient(2 * y, x) is None
    with tape:
        z = 2 * y
    assert plain(tape.gradient(z, x)) == 18


def test_stale_state_from_an_earlier_step_gets_advice():
    w = leaf(2.0)

    def step(state):
        with tg.GradientTape() as tape:
            state = state * w
        return state, tape.gradient(state, w)

    state, _ = step(torch.tensor(3.0))
    with pytest.raises(RuntimeError, match=r"Cut it with stop_gradient\(t\)"):
        step(state)
    assert plain(step(tg.stop_gradient(state))) == (12, 6)


def test_a_view_whose_base_changed_in_place_stays_on_the_tape():
    x = leaf([1.0, 2.0])
    with tg.GradientTape() as tape:
        base = 2 * x
        view = base[0]
        base.mul_(3)
    assert plain(tape.gradient(view, x)) == [6, 0]


def test_stop_recording_affects_one_tape():
    x = leaf(3.0)
    with tg.GradientTape() as outer, tg.GradientTape() as inner:
        with inner.stop_recording():
            square = x * x
        y = square * x
    assert plain([inner.gradient(y, x), outer.gradient(y, x)]) == [9, 27]


def test_stop_recording_the_only_tape_records_nothing():
    x = leaf(3.0)
    with tg.GradientTape() as tape:
        with tape.stop_recording():
            square = x * x
        y = square * x
    assert not square.requires_grad
    assert plain(tape.gradient(y, x)) == 9


def test_reset_forgets():
    x = leaf(3.0)
    with tg.GradientTape() as tape:
        square = x * x
        tape.reset()
        y = square * x
    assert plain(tape.gradient(y, x)) == 9


@pytest.mark.parametrize("requires_grad", [True, False])
def test_nested_tapes_give_higher_orders(requires_grad):
    x = torch.tensor(2.0, requires_grad=requires_grad)
    with tg.GradientTape() as outer:
        outer.watch(x)
        with tg.GradientTape() as inner:
            inner.watch(x)
            y = x * x * x
        first = inner.gradient(y, x)
    second = outer.gradient(first, x)
    assert plain([first, second]) == [12, 12]
    assert (x.requires_grad, second.requires_grad) == (requires_grad, False)


def test_a_persistent_tape_records_its_own_gradient():
    x = leaf(2.0)
    with tg.GradientTape(persistent=True) as tape:
        first = tape.gradient(x**3, x)
    assert plain(tape.gradient(first, x)) == 12


def test_gradient_penalty():
    w, x = leaf(3.0), torch.tensor(2.0)
    with tg.GradientTape() as outer:
        with tg.GradientTape() as inner:
            inner.watch(x)
            y = w * x * x
        penalty = inner.gradient(y, x) ** 2  # 4·w²·x²
    assert plain(outer.gradient(penalty, [w, x])) == [96, None]


def test_one_tape_does_not_watch_for_another():
    x = torch.tensor(2.0)
    with tg.GradientTape() as outer:
        outer.watch(x)
        with tg.GradientTape() as inner:
            y = x * x
        assert inner.gradient(y, x) is None
    assert plain(outer.gradient(y, x)) == 4


def test_two_tapes_share_one_forward_pass():
    a, b = leaf(2.0), leaf(3.0)
    with tg.GradientTape() as first, tg.GradientTape() as second:
        y = (a * b) ** 2
    assert plain([first.gradient(y, a), second.gradient(y, b)]) == [36, 24]


def test_watching_is_undone_even_after_an_exception():
    x = torch.tensor(2.0)
    with pytest.raises(ZeroDivisionError), tg.GradientTape() as tape:
        tape.watch([x, x])
        y = x * x
        raise ZeroDivisionError
    assert not x.requires_grad
    assert plain(tape.gradient(y, x)) == 4
    assert (x.requires_grad, x.grad) == (False, None)


def test_watching_before_the_block():
    x, tape = torch.tensor(2.0), tg.GradientTape()
    tape.watch(x)
    assert not x.requires_grad
    with tape:
        y = x * x
    assert plain(tape.gradient(y, x)) == 4


def test_threads_watch_one_tensor():
    x, both = torch.tensor(2.0), threading.Barrier(2, timeout=30)

    def work(power):
        with tg.GradientTape() as tape:
            tape.watch(x)
            both.wait()
            if power == 3:
                both.wait()  # The other tape has closed by now.
            y = x**power
        if power == 2:
            both.wait()
        return tape.gradient(y, x)

    with concurrent.futures.ThreadPoolExecutor(2) as pool:
        assert plain(list(pool.map(work, [2, 3]))) == [4, 12]
    assert not x.requires_grad


@pytest.mark.parametrize("persistent", [True, False])
def test_a_tape_keeps_no_graph_alive(persistent):
    x = torch.tensor(2.0)
    with no_cycle_collector():
        with tg.GradientTape(persistent) as tape:
            tape.watch(x)
            y = Times.apply(x, x)
            tape.watch(y)
        grad, node = tape.gradient(y, x), weakref.ref(y.grad_fn)
        del y
        assert node() is None
    assert plain(grad) == 4


def test_a_kept_loss_holds_no_activations():
    x = leaf(2.0)
    with no_cycle_collector():
        with tg.GradientTape() as tape:
            activation = x + 1
            loss = activation.sin()
        alive = weakref.ref(activation.untyped_storage())
        del activation
        assert alive() is not None
        tape.gradient(loss, x)
        assert alive() is None


def test_tapes_under_one_autocast():
    layer = torch.nn.Linear(2, 1)
    with torch.autocast("cpu"):
        for _ in range(2):
            layer(torch.ones(1, 2))
            with tg.GradientTape() as tape:
                y = layer(torch.ones(1, 2))
            assert plain(tape.gradient(y, layer.weight)) == [[1, 1]]


def test_watching_an_integer_warns_at_the_call():
    with tg.GradientTape() as tape, pytest.warns(UserWarning) as caught:
        tape.watch(torch.tensor([1]))
    assert caught[0].filename == __file__
    assert_expected_inline(
        str(caught[0].message),
        """GradientTape.watch: tensor is a torch.int64 tensor of shape (1,), which gets no gradient. Convert it to a floating dtype first.""",  # noqa: E501
    )


def test_messages():
    x = leaf([[1.0, 2.0]])
    with torch.inference_mode():
        frozen = torch.ones(1)
        messages = [failure(tg.GradientTape().__enter__)]
    with tg.GradientTape() as tape:
        y = x * x
        messages += [failure(tape.__enter__), failure(tape.watch, 1.0), failure(tape.watch, frozen)]
    messages += [
        failure(tg.GradientTape().gradient, y, x),
        failure(tape.stop_recording().__enter__),
        failure(tape.gradient, None, x),
        failure(tape.gradient, y, torch.nn.Identity()),
        failure(tape.gradient, y, x, torch.ones(3)),
        failure(tape.gradient, y, x, unconnected_gradients=0),
        failure(tape.jacobian, [y], x),
        failure(tape.jacobian, y, x, parallel_iterations=0),
        failure(tape.batch_jacobian, y[0], x),
    ]
    # None of those used the tape up.
    assert plain(tape.gradient(y, x)) == [[2, 4]]
    messages.append(failure(tape.gradient, y, x))
    assert_expected_inline(
        "\n".join(messages),
        """\
RuntimeError: GradientTape: nothing can be recorded under torch.inference_mode(). Use torch.no_grad() instead.
ValueError: GradientTape: this tape is already open. Nest a second tape for higher orders.
TypeError: GradientTape.watch: tensor[0] must be a tensor, got 1.0 (float). Pass the very tensors that the computation used.
ValueError: GradientTape.watch: tensor, a torch.float32 tensor of shape (1,), was made under torch.inference_mode() and cannot be recorded. Watch and use a .clone().
RuntimeError: GradientTape.gradient: this tape has not recorded anything. Compute target inside `with tape:`.
ValueError: GradientTape.stop_recording: this tape is not recording. Call it inside `with tape:`.
TypeError: GradientTape.gradient: target must be a tensor, an array or a number, got None
TypeError: GradientTape.gradient: sources[0] must be a tensor, got Identity() (Identity). Pass the very tensors that the computation used.
ValueError: GradientTape.gradient: output_gradients[0] has shape (3,), but it seeds a torch.float64 tensor of shape (1, 2). Give it that shape, or pass a scalar.
ValueError: GradientTape.gradient: unconnected_gradients must be 'none', 'zero' or a member of UnconnectedGradients, got 0
TypeError: GradientTape.jacobian: target must be one tensor, got [tensor([[1., ...MulBackward0>)] (list). For several, call it for each on a persistent tape.
ValueError: GradientTape.jacobian: parallel_iterations must be None or a positive int, got 0
ValueError: GradientTape.batch_jacobian: target and source need two or more axes and the same first size, got shapes (2,) and (1, 2). Without a batch axis, use jacobian.
RuntimeError: GradientTape.gradient: this tape has already given its one set of gradients. Make it with GradientTape(persistent=True) to ask again.""",  # noqa: E501
    )
