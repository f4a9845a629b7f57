"""What the kernels allocate, how they lay it out, and offsets past 32 bits."""

import ctypes

import pytest
import torch

import tfgrad_torch as tg
from benchmarks.race.torch_peers import peak_bytes
from tests.backends import needs_library
from tests.op_table import each_op
from tests.op_table.guarded import draw_binary
from tests.running import STRIDE_STYLES, scrambled
from tfgrad_torch._core.arguments.memory import HOST_BYTES, usable_memory

each_pointwise_op = each_op(lambda op: op.draw is draw_binary)


@needs_library
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
@pytest.mark.parametrize("y_shape", [(2048, 256), (256,), (2048, 1), ()], ids=str)
@each_pointwise_op
def test_pointwise_ops_allocate_only_outputs_and_gradients(op, y_shape, dtype):
    x = torch.ones(256, 2048, dtype=dtype).t().requires_grad_()
    y = torch.ones(y_shape, dtype=dtype, requires_grad=True)
    g = torch.ones((), dtype=dtype).expand_as(x)
    slack = x.nbytes // 8
    assert (
        peak_bytes(lambda: torch.autograd.grad(op.function(x, y), (x, y), g))
        <= 2 * x.nbytes + y.nbytes + slack
    )
    frozen = x.detach()
    assert (
        peak_bytes(lambda: torch.autograd.grad(op.function(frozen, y), y, g))
        <= x.nbytes + y.nbytes + slack
    )


@needs_library
def test_stitch_computes_only_the_gradients_that_are_needed():
    frozen, live = torch.ones(100_000, 8), torch.ones(1, 8, requires_grad=True)
    out = tg.dynamic_stitch([torch.arange(100_000), [100_000]], [frozen, live])
    g = torch.ones_like(out)
    assert peak_bytes(lambda: torch.autograd.grad(out, live, g)) < frozen.nbytes // 8


@pytest.mark.parametrize("y_style", STRIDE_STYLES)
@pytest.mark.parametrize("x_style", STRIDE_STYLES)
def test_fake_kernels_promise_the_real_strides(x_style, y_style, backend):
    def strides(device, x_shape, y_shape):
        x = scrambled(torch.ones(x_shape, device=device), x_style)
        y = scrambled(torch.ones(y_shape, device=device), y_style)
        out = torch.ops.tfgrad.xdivy(x, y)
        return [t.stride() for t in (out, *torch.ops.tfgrad.xdivy_backward(out, x, y, True, True))]

    for shapes in [((2, 3, 4), (2, 3, 4)), ((3, 4), (2, 3, 4)), ((2, 1, 4), (3, 1))]:
        assert strides(backend.device, *shapes) == strides("meta", *shapes)


def test_channels_last_is_kept():
    x = torch.rand(2, 3, 4, 5).to(memory_format=torch.channels_last)
    assert tg.div_no_nan(x, torch.ones(3, 1, 1)).is_contiguous(memory_format=torch.channels_last)


def test_offsets_beyond_32_bits():
    # Only two pages of these 8 GiB are ever touched.
    far = 2**32 + 5
    storage = torch.empty(far + 2, dtype=torch.float16)
    rows = storage.as_strided((2, 2), (far, 1)).copy_(torch.tensor([[1, 2], [4, 8]]))
    assert tg.div_no_nan(8, rows).tolist() == [[8, 4], [2, 1]]
    assert tg.segment_prod(rows, [0, 0]).tolist() == [[4, 16]]
    assert tg.unsorted_segment_max(rows, [1, 0], 2).tolist() == [[4, 8], [1, 2]]
    assert tg.dynamic_stitch([[1, 0]], [rows]).tolist() == [[4, 8], [1, 2]]
    assert tg.dynamic_partition(rows, [1, 0], 2)[0].tolist() == [[4, 8]]
    assert torch.ops.tfgrad.segment_gather(rows, torch.tensor([1])).tolist() == [[4, 8]]


@pytest.mark.parametrize(
    ("group", "files"),
    [
        ("0::/job/task", {"job/task/memory.max": "max", "job/memory.max": "4096"}),
        ("0::/", {"memory.max": "4096"}),
        ("5:cpu:/other\n4:memory:/job", {"memory/job/memory.limit_in_bytes": "4096"}),
    ],
)
def test_a_containers_limit_bounds_the_outputs(group, files, tmp_path):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (files | {"proc/self/cgroup": group}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert usable_memory(tmp_path) == 4096 < usable_memory(tmp_path / "nowhere")


def test_the_kernels_know_that_limit():
    with pytest.raises(torch.OutOfMemoryError, match="too large to allocate"):
        tg.unsorted_segment_sum([1.0], [0], HOST_BYTES // 4 + 1)


def test_a_failed_allocation_is_what_batch_size_finders_look_for():
    # A view, so that it is the pointwise kernel which asks for 4 PiB.
    huge = torch.ones(1).expand(2**25, 2**25)
    for x in (huge, huge[0]):
        with pytest.raises(torch.OutOfMemoryError, match="DefaultCPUAllocator: can't allocate mem"):
            tg.div_no_nan(x, huge[:, :1])


class HeapFacts(ctypes.Structure):
    """glibc's `mallinfo2`."""

    _fields_ = (
        ("before", ctypes.c_size_t * 7),
        ("in_use", ctypes.c_size_t),
        ("after", ctypes.c_size_t * 2),
    )


@needs_library
@pytest.mark.skipif(not hasattr(ctypes.CDLL(None), "mallinfo2"), reason="needs glibc 2.33")
def test_a_string_argument_does_not_leak():
    facts, x = ctypes.CFUNCTYPE(HeapFacts)(("mallinfo2", ctypes.CDLL(None))), torch.ones(1)

    def in_use_after(calls):
        for _ in range(calls):
            torch.ops.tfgrad.term("product", x, x, x, False)
        return facts().in_use

    before = in_use_after(100)
    assert in_use_after(5000) - before < 5000 * 8
