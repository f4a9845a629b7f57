"""What only a real GPU can show: graphs, streams, devices, and agreement between runs."""

import pytest
import torch

import tfgrad_torch as tg
from tests.backends import CPU, CUDA, PORTABLE
from tests.op_table import Sample
from tests.running import assert_same_bits, gradients_of

from .helpers import SIZED, SORTED, deterministic, exact_data, exact_upstream, run, sample_of


def drawn(name, width=3, count=5000):
    if name == "mul_no_nan":
        return Sample(exact_data(name, count, width), exact_data(name, width))
    if name == "many parts":
        indices = [torch.randint(500, (2,)) for _ in range(300)]
        return Sample(indices, [exact_data(name, 2, width) for _ in indices], size=500)
    ids = torch.randint(100, (count,))
    ids = ids.sort().values if name in SORTED else ids
    return sample_of(name, exact_data(name, count, width), ids, 100)


def tensors_of(sample):
    return sample.bind(None, torch.is_tensor)[1]


@pytest.mark.parametrize("width", [3, 64])
@pytest.mark.parametrize("case", [*SIZED, "mul_no_nan", "many parts"])
def test_a_graph_replays_both_passes_on_new_inputs(case, width):
    name = "dynamic_stitch" if case == "many parts" else case
    run(name, drawn(case, width), CUDA)  # Capture wants a warm-up.
    static = drawn(case, width).map(torch.Tensor.cuda)
    bound, inputs = static.bind(getattr(tg, name))
    upstream = exact_upstream(0, bound(*inputs)[0]).cuda()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        outputs = bound(*[t.requires_grad_() for t in inputs])
        results = [*outputs, *gradients_of(outputs, inputs, lambda *_: upstream)]
    for _ in range(2):
        sample = drawn(case, width)
        for target, source in zip(tensors_of(static), tensors_of(sample), strict=True):
            target.copy_(source)
        graph.replay()
        assert_same_bits([t.detach().cpu() for t in results], run(name, sample, PORTABLE))


def test_a_graph_keeps_cpu_scalars():
    x, graph = torch.ones(2, device="cuda"), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        half = tg.div_no_nan(x, torch.tensor(2.0))
        total = tg.unsorted_segment_sum(x, torch.tensor(1), 2)
        indices = [torch.tensor(1), torch.tensor(0)]
        stitched = tg.dynamic_stitch(indices, [x[0], torch.tensor(7.0)], size=2)
    x.fill_(4)
    graph.replay()
    assert [t.tolist() for t in (half, total, stitched)] == [[2, 2], [[0, 0], [4, 4]], [7, 4]]


@pytest.mark.parametrize("name", ["mul_no_nan", "segment_sum", "dynamic_partition"])
def test_work_goes_to_the_current_stream(name):
    sample = drawn(name)
    bound, inputs = sample.map(torch.Tensor.cuda).bind(getattr(tg, name))
    late = [torch.zeros_like(t) for t in inputs]
    bound(*late)  # The first use of a kernel loads it, which may wait for every stream.
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(50_000_000)
        outputs = [t.cpu() for t in bound(*map(torch.Tensor.copy_, late, inputs))]
    assert_same_bits(outputs, run(name, sample, PORTABLE)[: len(outputs)])


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two GPUs")
def test_another_device_than_the_current_one():
    out = tg.segment_sum(torch.ones(3, device="cuda:1"), torch.tensor([0, 0, 1], device="cuda:1"))
    assert (out.device.index, out.tolist(), torch.cuda.current_device()) == (1, [2, 1], 0)


@pytest.mark.parametrize(("count", "width"), [(5_000_000, 1), (1_000_000, 3), (300_000, 32)])
@pytest.mark.parametrize("name", SIZED)
def test_runs_agree_bit_for_bit_on_a_full_device(name, count, width):
    sample = drawn(name, width, count)
    rough = sample.map(lambda t: 1 + torch.randn_like(t) / 1000 if t.is_floating_point() else t)
    with deterministic(name.startswith("unsorted")):
        assert_same_bits(run(name, rough, CUDA), run(name, rough, CUDA))
    assert_same_bits(run(name, sample, CUDA), run(name, sample, CPU))


def test_atomics_do_not_round_away_the_terms_of_a_huge_segment():
    count, size = 10**8, 6 * 10**6
    ids = torch.randint(size, (count,), device="cuda")
    ids.masked_fill_(torch.rand(count, device="cuda") < 0.5, 7)
    sums = tg.unsorted_segment_sum(torch.ones(count, device="cuda"), ids, size)
    assert sums[7].item() == pytest.approx((ids == 7).sum().item(), rel=1e-4)


def runtime_calls(name, sample):
    """The names of the CUDA calls that both passes make, as the profiler sees them."""
    bound, inputs = sample.map(torch.Tensor.cuda).bind(getattr(tg, name))
    upstream = [torch.ones_like(out) for out in bound(*inputs)]
    activities = [torch.profiler.ProfilerActivity.CUDA]
    with torch.profiler.profile(activities=activities) as profile:
        gradients_of(bound(*[t.requires_grad_() for t in inputs]), inputs, lambda i, _: upstream[i])
    # The profiler itself waits for the whole device as it stops.
    return [event.name for event in profile.events() if event.name != "cudaDeviceSynchronize"]


@pytest.mark.parametrize("name", [*SORTED, "dynamic_stitch", "dynamic_partition"])
def test_learning_a_size_takes_one_wait(name):
    ids, size = torch.arange(5000) // 50, 100 if name == "dynamic_partition" else None
    calls = runtime_calls(name, sample_of(name, torch.ones(5000, 3), ids, size))
    assert sum("Synchronize" in call for call in calls) == 1


@pytest.mark.parametrize("name", ["dynamic_stitch", "dynamic_partition"])
def test_launches_do_not_grow_with_the_parts(name):
    def launches(parts):
        ids = torch.arange(3000)
        sample = Sample(ids.float(), ids % parts, parts)
        if name == "dynamic_stitch":
            sample = Sample(list(ids.chunk(parts)), list(ids.float().chunk(parts)), size=3000)
        calls = runtime_calls(name, sample)
        return sum(call.startswith(("cudaLaunch", "cudaMem")) for call in calls)

    assert 0 < launches(1000) <= launches(100)
