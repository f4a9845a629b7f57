"""What the op table cannot say about the gathers and scatters: batched and dropped indices."""

import pytest
import torch

import tfgrad_torch as tg
from tests.op_table import Maker, each_op
from tests.op_table.indexing import OPS
from tests.running import assert_close, assert_same_bits, gradients_of, num_threads
from tfgrad_torch._kernels.row_ids import RowIds
from tfgrad_torch.ops.array import gathering, scattering

each_indexing_op = each_op(lambda op: any(op is row for row in OPS))


@each_indexing_op
def test_vmap_over_the_indices(op):
    for sample in op.samples(Maker(torch.float64)):
        bound, tensors = sample.bind(op.function, torch.is_tensor)
        dims = tuple(None if t.is_floating_point() else -1 for t in tensors)
        floats = [t.requires_grad_() for t in tensors if t.is_floating_point()]
        variants = [
            [t if t.is_floating_point() else change(t) for t in tensors]
            for change in (torch.clone, torch.zeros_like, lambda t: t // 2)
        ]
        batched = [
            ts[0] if dim is None else torch.stack(ts, dim)
            for dim, *ts in zip(dims, *variants, strict=True)
        ]
        actual = torch.vmap(bound, dims)(*batched)
        expected = (torch.stack([bound(*variant)[0] for variant in variants]),)
        assert_close(actual, expected)
        assert_close(gradients_of(actual, floats), gradients_of(expected, floats))


def test_a_compiled_call_still_checks_its_indices():
    torch.compiler.reset()
    gather = torch.compile(tg.gather, backend="aot_eager", fullgraph=True)
    with pytest.raises(IndexError, match=r"gather: indices\[1\] is -1"):
        gather(torch.ones(3), torch.tensor([0, -1]))


@pytest.fixture
def dropping_device(monkeypatch):
    """A GPU, or else the CPU under the GPU's policy for indices out of range."""
    if torch.cuda.is_available():
        return "cuda"
    run = RowIds.run
    monkeypatch.setattr(RowIds, "run", lambda *a: run(*a[:3], "IGNORE", a[4]))
    monkeypatch.setattr(gathering, "_elements", lambda p, i, b: gathering._rows(p, i, b, 1, 2))
    # These shortcuts are for the CPU.
    monkeypatch.setattr(gathering, "suits_pick", lambda *_: False)
    monkeypatch.setattr(scattering, "suits_rows", lambda *_: False)
    return "cpu"


def test_off_the_cpu_a_bad_index_is_dropped(dropping_device):
    def on_device(values):
        return torch.tensor(values, device=dropping_device)

    x = on_device([[1.0, 2], [3, 4]]).requires_grad_()
    out = tg.gather(x, on_device([[2, 1], [-1, 0]]), batch_dims=1)
    assert out.tolist() == [[0, 2], [0, 3]]
    assert tg.gradients(out, x)[0].tolist() == [[0, 1], [1, 0]]

    updates = on_device([5.0, 6, 7]).requires_grad_()
    out = tg.tensor_scatter_nd_update(x, on_device([[0, 2], [0, 1], [-1, 0]]), updates)
    assert out.tolist() == [[1, 6], [3, 4]]
    assert [g.tolist() for g in tg.gradients(out, [x, updates])] == [[[1, 0], [1, 1]], [0, 1, 0]]


@pytest.mark.parametrize("axis", [0, 1])
def test_threads_change_no_bit_of_a_gathers_gradient(axis):
    make = Maker(torch.float32)
    x, indices = make(40, 40).requires_grad_(), make.ids(40, 5000)
    results = []
    for threads in (1, 4):
        with num_threads(threads):
            results.append(gradients_of([tg.gather(x, indices, axis=axis)], [x]))
    assert_same_bits(*results)


@pytest.mark.parametrize("threads", [1, 4])
def test_the_last_of_many_updates_wins(threads, backend):
    turns = torch.arange(100_000, device=backend.device)
    with num_threads(threads):
        out = tg.tensor_scatter_nd_update(turns[:100], turns[:, None] % 100, turns)
    assert_same_bits(out, turns[-100:])


@each_indexing_op
def test_the_result_can_be_changed_in_place(op):
    for sample in op.samples(Maker(torch.float64)):
        bound, inputs = sample.bind(op.function)
        before = [t.clone() for t in inputs]
        bound(*[t.requires_grad_() for t in inputs])[0].add_(1)
        assert_same_bits(list(inputs), before)
