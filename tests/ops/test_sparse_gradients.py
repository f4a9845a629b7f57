"""Sparse gradients: where they arise, what keeps them, and that every op takes one."""

import pytest
import torch
from torch import nn

import tfgrad_torch as tg
from benchmarks.race.torch_peers import peak_bytes
from tests.op_table import each_op
from tests.running import assert_close, smooth_upstream, value_and_gradients

lookup = tg.nn.embedding_lookup


def table(rows=3):
    return torch.ones(rows, 1, requires_grad=True)


def ids_of(gradient):
    return sorted(gradient._indices()[0].tolist())


@each_op(lambda op: op.is_connected and not op.declaration.is_thin)
def test_every_op_takes_a_sparse_upstream_gradient(op):
    def sparse(i, out):
        dense = smooth_upstream(i, out)
        return dense.to_sparse(1) if dense.dim() else dense

    for sample in (op.first_sample(), op.values[0].sample if op.values else op.first_sample()):
        expected = value_and_gradients(op.function, sample)
        assert_close(value_and_gradients(op.function, sample, sparse), expected)


def test_released_gathers_stay_dense():
    w = table()
    for api in (tg, tg.compat("2.22")):
        assert not tg.gradients(api.gather(w, [0]), w)[0].is_sparse


def test_compiled_code_still_tells_sparse_from_dense():
    sparse = torch.tensor([0.0, 4]).to_sparse()
    dense = torch.compile(lambda x: tg.convert_to_tensor(x), backend="eager")(sparse)
    assert dense.tolist() == [0, 4]
    with pytest.raises(TypeError, match="must be dense"):
        torch.compile(lambda x: tg.sqrt(x), backend="eager")(sparse)


def test_inductor_may_rewrite_what_feeds_a_sparse_gradient():
    def loss(w, ids):
        return lookup(w, ids)[:, :1].sin().sum()

    w, ids = table(), torch.tensor([2, 0, 2, 1])
    torch.compile(loss, fullgraph=True)(w, ids).backward()
    assert ids_of(w.grad) == [0, 1, 2, 2]
    assert_close(w.grad.to_dense(), torch.func.grad(loss)(w, ids))


@pytest.mark.parametrize("backend", [None, "aot_eager", "inductor"])
def test_two_lookups_keep_every_id(backend):
    def loss(w, ids):
        return lookup(w, ids).sin().sum() + lookup(w, ids[:2] // 2 + 1).sum()

    w, ids = table(), torch.tensor([2, 0, 2])
    torch.compiler.reset()
    (torch.compile(loss, backend=backend, fullgraph=True) if backend else loss)(w, ids).backward()
    assert ids_of(w.grad) == [0, 1, 2, 2, 2]
    assert_close(w.grad.to_dense(), torch.func.grad(loss)(w, ids))


def test_a_lookup_that_gets_no_gradient_holds_none_back():
    w = table()
    unused, before = lookup(w, [0]), lookup(w, [1])
    with tg.GradientTape() as tape:
        y = lookup(w, [2, 2]) * before
    assert ids_of(tape.gradient(y, w)) == [2, 2]
    assert ids_of(tg.gradients(unused, w)[0]) == [0]


def test_an_ignored_id_names_no_row():
    w, api = table(), tg.compat("2.22", sparse_gradients=True)
    assert ids_of(tg.gradients(api.gather(w, [2, -1, 7], bad_indices_policy="IGNORE"), w)[0]) == [2]


def test_clipping_counts_each_repeat():
    w = table(2)
    (grad,) = tg.gradients(lookup(w, [0, 0, 1]), w)
    (clipped, nothing), norm = tg.clip_by_global_norm([grad, None], 1)
    for result in (tg.clip_by_norm(grad, 1), clipped):
        assert result.to_dense().flatten().tolist() == pytest.approx([1.155, 0.577], abs=1e-3)
    assert (norm, nothing, tg.clip_by_norm(None, 1)) == (pytest.approx(3**0.5), None, None)


def test_pytorchs_own_rows_cannot_be_differentiated_one_by_one():
    layer = nn.Embedding(2, 1, sparse=True)
    (grad,) = tg.gradients(layer(torch.tensor([0, 0])) ** 2, layer.weight)
    with pytest.raises(RuntimeError, match="cannot be differentiated one by one"):
        tg.linalg.global_norm([grad]).backward()


def branch(read, is_taken):
    return tg.cond(is_taken, lambda: read().sum(), lambda: torch.zeros(()))


def nested(read, is_taken):
    return branch(lambda: branch(read, True), is_taken)


def loop(read, is_taken):
    return tg.while_loop(lambda s: is_taken, lambda s: s + read().sum(), [0.0], 1)[0]


def sibling(read, is_taken):
    return tg.cond(is_taken, lambda: (read().sum(), 1.0), lambda: (0.0, 1.0))[not is_taken]


@pytest.mark.parametrize("is_taken", [True, False])
@pytest.mark.parametrize("flow", [branch, nested, loop, sibling])
@pytest.mark.parametrize("is_ours", [True, False])
def test_control_flow_keeps_it_sparse(is_ours, flow, is_taken):
    layer, ids = nn.Embedding(3, 2, sparse=True), torch.tensor([1, 1])
    with tg.GradientTape() as tape:
        y = flow(lambda: lookup(layer.weight, ids) if is_ours else layer(ids), is_taken)
    grads = [*tg.gradients(y, layer.weight), tape.gradient(y, layer.weight)]
    assert [ids_of(grad) for grad in grads] == [[1, 1] * is_taken] * 2


def test_sparse_adam_takes_what_a_cond_gives():
    layer = nn.Embedding(3, 2, sparse=True)
    tg.cond(
        True, lambda: layer(torch.tensor([1])), lambda: layer(torch.tensor([2]))
    ).sum().backward()
    before = layer.weight.detach().clone()
    torch.optim.SparseAdam(layer.parameters()).step()
    assert (layer.weight != before).any(1).tolist() == [False, True, False]


def test_a_step_allocates_nothing_of_the_tables_size():
    w, ids = torch.ones(200_000, 8, requires_grad=True), torch.arange(64) % 7
    optimizer = tg.keras.optimizers.Adagrad([w], global_clipnorm=1.0)

    def step():
        tg.cond(True, lambda: lookup(w, ids), lambda: lookup(w, ids + 1)).sum().backward()
        optimizer.step()

    assert peak_bytes(step) < w.nbytes // 100
