"""With no size given, bad ids raise as on the CPU. With one, they are dropped."""

import pytest
import torch

from tests.backends import CPU, PORTABLE
from tests.op_table import Sample
from tests.running import assert_same_bits

from .helpers import SIZED, SORTED, exact_data, run, sample_of

COUNT = 5000


def error_of(name, sample, backend):
    with pytest.raises((IndexError, ValueError, RuntimeError)) as caught:
        run(name, sample, backend)
    return caught.type, str(caught.value)


@pytest.mark.parametrize("position", [0, 31, 1024, COUNT - 2])
@pytest.mark.parametrize("name", ["segment_sum", "dynamic_stitch", "dynamic_partition"])
def test_the_first_bad_id_raises_as_on_the_cpu(name, position, gpu):
    size = 50 if name == "dynamic_partition" else None
    for bad in (-7, -(2**63), 2**40, 2**63 - 1):
        ids = torch.arange(COUNT) // 100
        ids[position], ids[(position + COUNT) // 2] = bad, bad
        sample = sample_of(name, torch.ones(COUNT), ids, size)
        assert error_of(name, sample, gpu) == error_of(name, sample, CPU)


def test_a_message_names_the_part_and_the_coordinates(gpu):
    indices = [torch.tensor(0), torch.arange(0), torch.tensor([[1, 2], [-3, -4]]).int()]
    sample = Sample(indices, [torch.ones(index.shape) for index in indices])
    message = "dynamic_stitch: indices[2][1, 0] is -3, but must not be negative"
    assert error_of("dynamic_stitch", sample, gpu) == (IndexError, message)


@pytest.mark.parametrize("width", [1, 32])
@pytest.mark.parametrize("name", SIZED)
def test_a_given_size_drops_ids_out_of_range(name, width, gpu):
    strays = torch.tensor([-(2**63), -(2**32), -1, 20, 21, 2**32, 2**32 + 1, 2**63 - 1])
    ids = torch.cat([torch.randint(20, (200,)), strays.repeat(10)])
    ids = ids.sort().values if name in SORTED else ids[torch.randperm(len(ids))]
    data, kept = exact_data(name, len(ids), width), (ids >= 0) & (ids < 20)
    out, grad = run(name, sample_of(name, data, ids, 20), gpu)
    expected = run(name, sample_of(name, data[kept], ids[kept], 20), PORTABLE)
    assert_same_bits([out, grad[kept]], expected)
    assert not grad[~kept].any()


@pytest.mark.parametrize("name", SORTED)
def test_a_dropped_id_may_stand_between_sorted_segments(name, gpu):
    ids = torch.arange(600) // 3
    ids[3 * torch.arange(0, 200, 7)] = -1
    data, kept = exact_data(name, 600, 32), ids >= 0
    out, grad = run(name, sample_of(name, data, ids, 200), gpu)
    expected = run(name, sample_of(name, data[kept], ids[kept], 200), PORTABLE)
    assert_same_bits([out, grad[kept]], expected)
    assert not grad[~kept].any()


@pytest.mark.parametrize("width", [2, 8])
@pytest.mark.parametrize("name", SORTED)
def test_disordered_ids_spoil_only_their_own_segments(name, width, gpu):
    ids = torch.cat([torch.randint(-2, 10, (COUNT,)), torch.arange(10, 20)])
    data = exact_data(name, len(ids), width)
    out, _ = run(name, sample_of(name, data, ids, 20), gpu)
    assert_same_bits(out[10:], data[-10:])


def test_partition_gradients_of_the_wrong_size_are_not_overrun(gpu):
    ids = torch.tensor([0, 1, 0, 5, 0, -1], device=gpu.device)
    grads = [torch.tensor(rows, device=gpu.device) for rows in ([1.0, 2.0], [3.0, 4.0])]
    with gpu.context():
        result = torch.ops.tfgrad.dynamic_partition_backward(grads, ids)
    assert result[ids == 0].tolist() == [1, 2, 0]
    assert result[ids == 1].item() in (3, 4)
    assert not result[(ids < 0) | (ids > 1)].any()
