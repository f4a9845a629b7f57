"""Each op as we spell it, as plain PyTorch does, and as torch_scatter does."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from ..nextafter import nextafter
from .cases import Case, Inputs
from .model_ops import MODEL_OPS, Array

# (data, ids, size) to a tensor or a list of them.
Spelling = Callable[[list[Tensor], list[Tensor], int], Any]


def ours(op: str) -> Spelling:
    import tfgrad_torch as tg

    if op in MODEL_OPS:
        spelled = MODEL_OPS[op].spelled
        return lambda data, ids, _: spelled(tg, *data, *ids)
    if op == "chain":
        return lambda d, *_: _chain(d[0], d[1], tg.div_no_nan, tg.xlogy, tg.mul_no_nan)
    function = getattr(tg, op)
    if op == "dynamic_stitch":
        return lambda data, ids, size: function(ids, data, size=size)
    if op.startswith("segment"):
        return lambda data, ids, size: function(data[0], ids[0], num_segments=size)
    if op.startswith("unsorted") or op == "dynamic_partition":
        return lambda data, ids, size: function(data[0], ids[0], size)
    return lambda data, *_: function(*data)


def _chain(x: Tensor, y: Tensor, *ops: Callable[[Tensor, Tensor], Tensor]) -> Tensor:
    divide, xlogy, multiply = ops
    share = divide(x, x + y)
    return multiply(xlogy(share, y) + 1, x - y) * 0.5


_POINTWISE: dict[str, Callable[..., Tensor]] = {
    "div_no_nan": lambda x, y: torch.where(y == 0, 0, x / y),
    "mul_no_nan": lambda x, y: torch.where(y == 0, 0, x * y),
    "xdivy": lambda x, y: torch.where(x == 0, 0, x / y),
    "xlogy": torch.xlogy,
    "xlog1py": torch.special.xlog1py,
    "nextafter": nextafter,
    "reciprocal_no_nan": lambda x: torch.where(x == 0, 0, x.reciprocal()),
    "chain": lambda x, y: _chain(
        x, y, _POINTWISE["div_no_nan"], torch.xlogy, _POINTWISE["mul_no_nan"]
    ),
}


def _stitch(data: list[Tensor], ids: list[Tensor], size: int) -> Tensor:
    out = data[0].new_zeros(size, *data[0].shape[1:])
    return out.index_copy_(0, torch.cat(ids).long(), torch.cat(data))


def _partition(data: list[Tensor], ids: list[Tensor], size: int) -> Any:
    # Several times faster than a mask for each part.
    rows = data[0].index_select(0, ids[0].argsort(stable=True))
    return rows.split(ids[0].bincount(minlength=size).tolist())


def _segment(op: str) -> Spelling:
    reduction = op.split("segment_")[1]

    def reduce(data: list[Tensor], ids: list[Tensor], size: int) -> Tensor:
        rows, shape = data[0], (size, *data[0].shape[1:])
        if reduction == "sum":
            return rows.new_zeros(shape).index_add_(0, ids[0], rows)
        column = (-1, *[1] * (rows.dim() - 1))
        if reduction in ("mean", "sqrt_n"):
            counts = rows.new_zeros(size).index_add_(0, ids[0], rows.new_ones(len(rows)))
            counts = counts.clamp(min=1).view(column)
            sums = rows.new_zeros(shape).index_add_(0, ids[0], rows)
            return sums / (counts if reduction == "mean" else counts.sqrt())
        index = ids[0].long().view(column).expand_as(rows)
        if reduction == "prod":
            return rows.new_ones(shape).scatter_reduce(0, index, rows, "prod")
        limits = torch.finfo(rows.dtype)
        empty = 0 if op.startswith("segment") else limits.min if reduction == "max" else limits.max
        out = rows.new_full(shape, empty)
        return out.scatter_reduce(0, index, rows, "a" + reduction, include_self=False)

    return reduce


def eager(op: str) -> Spelling:
    if op in MODEL_OPS:
        spelled = MODEL_OPS[op].eager
        return lambda data, ids, _: spelled(torch, *data, *ids)
    if op in _POINTWISE:
        return lambda data, *_: _POINTWISE[op](*data)
    return {"dynamic_stitch": _stitch, "dynamic_partition": _partition}.get(op) or _segment(op)


def scatter_package(op: str) -> Spelling | None:
    import torch_scatter

    reduction = op.partition("segment_")[2].replace("prod", "mul")
    if op in MODEL_OPS or reduction in ("", "sqrt_n"):
        return None
    if op.startswith("segment") and reduction != "mul":
        return lambda d, ids, n: torch_scatter.segment_coo(d[0], ids[0], None, n, reduction)
    return lambda d, ids, n: torch_scatter.scatter(d[0], ids[0], 0, None, n, reduction)


def tensors(case: Case, inputs: Inputs, device: str = "cpu") -> tuple[list[Tensor], list[Tensor]]:
    dtype = {"float64": torch.float64, "bfloat16": torch.bfloat16}.get(case.variant, torch.float32)
    data = [torch.tensor(array, dtype=dtype, device=device) for array in inputs.data]
    if case.variant == "strided":
        data = [torch.stack([t, t], -1)[..., 0] for t in data]
    ids = [torch.tensor(array, device=device) for array in inputs.ids]
    return data, [t.int() for t in ids] if case.variant == "int32 ids" else ids


def _in_pytorch_layout(case: Case, data: list[Tensor], peer: str) -> list[Tensor]:
    """Images and filters as a PyTorch model keeps them, so that the peer pays for no change."""
    order = (2, 3, 0, 1) if case.op.startswith("depthwise") else (3, 2, 0, 1)
    layout = torch.contiguous_format if peer.endswith("NCHW") else torch.channels_last
    moved = [data[0].permute(0, 3, 1, 2), *(w.permute(order) for w in data[1:])]
    return [t.clone(memory_format=layout) for t in moved]


def as_list(outputs: Any) -> list[Tensor]:
    return [outputs] if isinstance(outputs, Tensor) else list(outputs)


def prepare(peer: str, case: Case, inputs: Inputs) -> tuple[Callable[[], Any], Array] | None:
    """One forward and backward step, and the forward value. None if the peer lacks the op."""
    spell = {"ours": ours, "torch_scatter": scatter_package}.get(peer.split()[0], eager)
    spelling = spell(case.op)
    if spelling is None:
        return None
    if peer.endswith("compiled"):
        torch.compiler.reset()
        spelling = torch.compile(spelling, dynamic=False)
    (data, ids), size = tensors(case, inputs), inputs.size
    is_relaid = case.family == "windows" and peer != "ours"
    data = [
        t.requires_grad_() for t in (_in_pytorch_layout(case, data, peer) if is_relaid else data)
    ]
    outputs = [out.detach() for out in as_list(spelling(data, ids, size))]
    if not data:  # Random numbers, of which only the shape can agree.
        return lambda: spelling(data, ids, size), torch.tensor(outputs[0].shape).numpy()
    if case.variant == "expanded gradient":
        upstream = [out.new_ones(()).expand_as(out) for out in outputs]
    else:
        upstream = [torch.rand_like(out) for out in outputs]

    def step() -> Any:
        return torch.autograd.grad(spelling(data, ids, size), data, upstream)

    values = [(out.movedim(1, -1) if is_relaid else out).flatten() for out in outputs]
    return step, torch.cat(values).float().numpy()


def prepare_copy(case: Case, inputs: Inputs) -> Callable[[], Any]:
    """Copies that move as many bytes as a step reads and writes, counting each tensor once."""
    data_bytes = sum(array.nbytes for array in inputs.data)
    out_bytes = 4 * (inputs.size * case.width if "segment" in case.op else case.elements)
    left = data_bytes + out_bytes + sum(array.nbytes for array in inputs.ids) // 2
    # In pieces of the data's size, so that the allocator treats them as it does the outputs.
    piece = 4 * case.elements
    sources = [torch.ones(min(piece, left - at) // 4) for at in range(0, left, piece)]
    # Each is dropped at once. Several freed together can make glibc return them to the system.
    return lambda: [source.clone().numel() for source in sources]


def peak_bytes(step: Callable[[], Any]) -> int:
    """The most that PyTorch's allocator held at once during a step, beyond the inputs."""
    with torch.autograd.profiler.profile(profile_memory=True) as profile:
        step()
    assert profile.kineto_results is not None
    events = [event for event in profile.kineto_results.events() if event.name() == "[memory]"]
    held = peak = 0
    for event in sorted(events, key=lambda event: event.start_ns()):
        held += event.nbytes()
        peak = max(peak, held)
    return peak
