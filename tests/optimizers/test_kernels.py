"""The fused update against the rules in Python, which the parity tests hold to TensorFlow's."""

import pytest
import torch

import tfgrad_torch as tg
from tests.backends import PORTABLE, needs_library
from tests.running import assert_close, assert_same_bits, num_threads

from . import cases


@pytest.mark.parametrize("is_sparse", [False, True])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
@pytest.mark.parametrize("options", cases.KERAS, ids=str)
def test_native_matches_portable(options, dtype, is_sparse, native_backend):
    def run(backend):
        weights = cases.new_weights(dtype, backend.device)
        with backend.context():
            # Most of the legacy ones update a sparse gradient's rows alone.
            if is_sparse and options[0] != "AdamW":
                optimizer = cases.make(("legacy", *options), weights)
            else:
                optimizer = cases.make(("default", *options), weights, weight_decay=0.1)
            return cases.train(optimizer, weights, range(6), is_sparse)

    assert_close(run(native_backend), run(PORTABLE))


@pytest.mark.parametrize("generation", ["default", "Keras 3"])
def test_rows_that_are_not_named_move_as_under_zeros(generation, native_backend):
    def run(is_sparse):
        torch.manual_seed(0)
        table = torch.rand(3000, 37).to(native_backend.device).requires_grad_()
        optimizer = cases.make((generation, "Adam", {}), [table])
        for count in (50, 0, 70):
            ids, rows = torch.randperm(3000)[None, :count], torch.randn(count, 37)
            slices = torch.sparse_coo_tensor(ids, rows, table.shape, check_invariants=True)
            table.grad = (slices if is_sparse else slices.to_dense()).to(table.device)
            with native_backend.context():
                optimizer.step()
        return [table.detach(), *optimizer.state[table].values()]

    assert_close(run(is_sparse=True), run(is_sparse=False))


def many_weights(device):
    """More than one launch holds, with sizes across blocks and threads, in several layouts."""
    torch.manual_seed(0)
    weights = [torch.rand(size) for size in (0, 1, 1023, 1025, 70_001, *range(2, 70))]
    weights += [torch.rand(2, 3, 4, 5).to(memory_format=torch.channels_last), torch.rand(4, 5).t()]
    weights = [w.to(device).requires_grad_() for w in weights]
    for weight in weights:
        weight.grad = weight.detach().sin()
    tg.keras.optimizers.Adam(weights, 0.1).step()
    return [w.detach().cpu() for w in weights]


def test_many_weights(native_backend):
    with PORTABLE.context():
        expected = many_weights("cpu")
    with native_backend.context():
        assert_close(many_weights(native_backend.device), expected)


def test_threads_change_no_bit():
    with num_threads(1):
        expected = many_weights("cpu")
    with num_threads(3):
        assert_same_bits(many_weights("cpu"), expected)


@needs_library
@pytest.mark.parametrize(
    ("tensors", "slots", "numbers"),
    [
        ([torch.ones(2)], 0, 4),
        ([torch.ones(2), torch.ones(3)], 0, 4),
        ([torch.ones(2), torch.ones(2).double()], 0, 4),
        ([torch.ones(2).int()] * 2, 0, 4),
        ([torch.ones(2), torch.ones(1).expand(2)], 0, 4),
        ([torch.ones(1).expand(2)] * 2, 0, 4),
        ([torch.ones(2)] * 2, -2, 4),
        ([torch.ones(2)] * 2, 0, 3),
    ],
)
def test_a_bad_direct_call_is_refused(tensors, slots, numbers):
    with pytest.raises((ValueError, RuntimeError), match=r"^update: "):
        torch.ops.tfgrad.update(tensors, slots, "Descent", [1.0] * numbers, 0.0, None)
