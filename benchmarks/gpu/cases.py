"""The calls that are timed, each beside the same result in plain PyTorch."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

import tfgrad_torch as tg

Function = Callable[..., Sequence[Tensor]]
ROWS_IN_SEGMENT = 16


@dataclass
class Case:
    """`ours` and `peer` take the data, then the ids."""

    ours: Function
    peer: Function
    data: list[Tensor]
    ids: list[Tensor]
    has_bandwidth_target: bool = True
    # What the backward pass has to read, besides the gradient and the ids.
    reads_data: bool = False
    reads_out: bool = False


def positive(*shape: int, dtype: torch.dtype = torch.float32) -> Tensor:
    return (0.75 + torch.rand(shape) / 2).to(dtype)


def guarded_division(x: Tensor, y: Tensor) -> Tensor:
    is_zero = y == 0
    return torch.where(is_zero, 0, x / torch.where(is_zero, 1, y))


def pointwise(
    name: str, elements: int, dtype: torch.dtype = torch.float32, broadcasts: bool = False
) -> Case:
    peers: dict[str, Callable[..., Tensor]] = {"div_no_nan": guarded_division, "xlogy": torch.xlogy}
    ours, peer = getattr(tg, name), peers[name]
    shape = (elements * 4 // dtype.itemsize // 256, 256)
    data = [positive(*shape, dtype=dtype), positive(*shape[broadcasts:], dtype=dtype)]
    return Case(lambda *xy: [ours(*xy)], lambda *xy: [peer(*xy)], data, [], reads_data=True)


def segments(name: str, width: int, elements: int, is_skewed: bool = False) -> Case:
    rows = elements // width
    size, reduction = rows // ROWS_IN_SEGMENT, name.rpartition("_")[2]
    # No segment is empty, since there PyTorch and TensorFlow differ.
    ids = torch.cat([torch.arange(size), torch.randint(size, (rows - size,))])
    if is_skewed:
        ids[rows // 2 :] = size // 2
    ids = ids[torch.randperm(rows)] if name.startswith("unsorted") else ids.sort().values
    function = getattr(tg, name)

    def peer(data: Tensor, ids: Tensor) -> list[Tensor]:
        out = data.new_zeros(size, width)
        if reduction == "sum":
            return [out.index_add(0, ids, data)]
        index, how = ids[:, None].expand_as(data), reduction.replace("max", "amax")
        return [out.scatter_reduce(0, index, data, how, include_self=False)]

    reads = reduction in ("max", "prod")
    return Case(
        lambda data, ids: [function(data, ids, num_segments=size)],
        peer,
        [positive(rows, width)],
        [ids],
        has_bandwidth_target=width >= 64,
        reads_data=reads,
        reads_out=reads,
    )


def stitch(width: int, elements: int, parts: int = 4) -> Case:
    rows = elements // width
    indices = list(torch.randperm(rows).chunk(parts))

    # Right only because no index repeats, which the peer need not check.
    def peer(*tensors: Tensor) -> list[Tensor]:
        out = tensors[0].new_zeros(rows, width)
        for data, index in zip(tensors[:parts], tensors[parts:], strict=True):
            out.index_copy_(0, index, data)
        return [out]

    return Case(
        lambda *tensors: [tg.dynamic_stitch(tensors[parts:], tensors[:parts], size=rows)],
        peer,
        [positive(len(index), width) for index in indices],
        indices,
        has_bandwidth_target=width >= 64,
    )


def partition(width: int, elements: int, parts: int = 8) -> Case:
    rows = elements // width

    def peer(data: Tensor, ids: Tensor) -> Sequence[Tensor]:
        sizes = ids.bincount(minlength=parts).tolist()
        return data.index_select(0, ids.argsort(stable=True)).split(sizes)

    return Case(
        lambda data, ids: tg.dynamic_partition(data, ids, parts),
        peer,
        [positive(rows, width)],
        [torch.randint(parts, (rows,))],
        has_bandwidth_target=width >= 64,
    )


def every_case() -> Iterator[tuple[str, Callable[[int], Case]]]:
    """Each case by name, as a function of the number of floats in its data."""
    yield "div_no_nan", partial(pointwise, "div_no_nan")
    yield "div_no_nan, y a row", partial(pointwise, "div_no_nan", broadcasts=True)
    yield "xlogy, bfloat16", partial(pointwise, "xlogy", dtype=torch.bfloat16)
    for width in (64, 1):
        yield f"dynamic_stitch ×{width}", partial(stitch, width)
        yield f"dynamic_partition ×{width}", partial(partition, width)
        for name in ("segment_sum", "unsorted_segment_sum", "unsorted_segment_max"):
            yield f"{name} ×{width}", partial(segments, name, width)
    for name in ("segment_max", "segment_prod", "unsorted_segment_mean"):
        yield f"{name} ×64", partial(segments, name, 64)
    for name, width in (("segment_sum", 64), ("unsorted_segment_sum", 1)):
        yield f"{name} ×{width}, skewed", partial(segments, name, width, is_skewed=True)
