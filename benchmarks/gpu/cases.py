"""The calls that are timed, each beside the same result in plain PyTorch."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

import tfgrad_torch as tg

from ..nextafter import nextafter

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
    # Where the gradient must be 0 for the peer to agree, since its rule there is another.
    guarded: Tensor | None = None


def positive(*shape: int, dtype: torch.dtype = torch.float32) -> Tensor:
    return (0.75 + torch.rand(shape) / 2).to(dtype)


def guarded_division(guard: Tensor, x: Tensor, y: Tensor) -> Tensor:
    is_zero = guard == 0
    return torch.where(is_zero, 0, x / torch.where(is_zero, 1, y))


# Each op's peer, and which operand it guards.
POINTWISE: dict[str, tuple[Callable[..., Tensor], int]] = {
    "div_no_nan": (lambda x, y: guarded_division(y, x, y), 1),
    "mul_no_nan": (lambda x, y: torch.where(y == 0, 0, x * y), 1),
    "xdivy": (lambda x, y: guarded_division(x, x, y), 0),
    "xlogy": (torch.xlogy, 0),
    "xlog1py": (torch.special.xlog1py, 0),
    "nextafter": (nextafter, 0),
}


def pointwise(
    name: str,
    elements: int,
    dtype: torch.dtype = torch.float32,
    broadcasts: bool = False,
    release: str | None = None,
) -> Case:
    ours, (peer, guard) = getattr(tg.compat(release) if release else tg, name), POINTWISE[name]
    shape = (elements * 4 // dtype.itemsize // 256, 256)
    data = [positive(*shape, dtype=dtype), positive(*shape[broadcasts:], dtype=dtype)]
    guarded = torch.rand(data[guard].shape) < 0.1
    data[guard].masked_fill_(guarded, 0)
    return Case(
        lambda *xy: [ours(*xy)],
        lambda *xy: [peer(*xy)],
        data,
        [],
        reads_data=name != "nextafter",
        guarded=guarded,
    )


def segments(name: str, width: int, elements: int, is_skewed: bool = False) -> Case:
    rows = elements // width
    size, reduction = rows // ROWS_IN_SEGMENT, name.partition("segment_")[2]
    # No segment is empty, since there PyTorch and TensorFlow differ.
    ids = torch.cat([torch.arange(size), torch.randint(size, (rows - size,))])
    if is_skewed:
        ids[rows // 2 :] = size // 2
    ids = ids[torch.randperm(rows)] if name.startswith("unsorted") else ids.sort().values
    function, reads = getattr(tg, name), reduction in ("min", "max", "prod")

    def peer(data: Tensor, ids: Tensor) -> list[Tensor]:
        out = data.new_zeros(size, width)
        if reads:
            index, how = ids[:, None].expand_as(data), reduction.replace("m", "am")
            return [out.scatter_reduce_(0, index, data, how, include_self=False)]
        sums = out.index_add_(0, ids, data)
        if reduction == "sum":
            return [sums]
        counts = data.new_zeros(size, 1).index_add_(0, ids, data.new_ones(rows, 1))
        return [sums / (counts if reduction == "mean" else counts.sqrt())]

    return Case(
        lambda data, ids: [function(data, ids, num_segments=size)],
        peer,
        [positive(rows, width)],
        [ids],
        has_bandwidth_target=width >= 64,
        reads_data=reads,
        reads_out=reads,
    )


def stitch(width: int, elements: int, is_shuffled: bool = False, parts: int = 8) -> Case:
    """Undoes a `dynamic_partition`, or else a random permutation."""
    rows = elements // width
    if is_shuffled:
        indices = list(torch.randperm(rows).chunk(parts))
    else:
        owners = torch.randint(parts, (rows,))
        indices = [(owners == part).nonzero()[:, 0] for part in range(parts)]

    # Right only because no index repeats, which the peer need not check.
    def peer(*tensors: Tensor) -> list[Tensor]:
        out = tensors[0].new_zeros(rows, width)
        return [out.index_copy_(0, torch.cat(tensors[parts:]), torch.cat(tensors[:parts]))]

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
    for name in POINTWISE:
        yield name, partial(pointwise, name)
    for name in ("xlogy", "xlog1py"):
        yield f"{name}, as in 2.22", partial(pointwise, name, release="2.22")
    yield "div_no_nan, y a row", partial(pointwise, "div_no_nan", broadcasts=True)
    yield "xlogy, bfloat16", partial(pointwise, "xlogy", dtype=torch.bfloat16)
    wide = ("sum", "mean", "prod", "min", "max")
    for width, reductions in ((64, wide), (1, ("sum", "prod", "max"))):
        yield f"dynamic_stitch ×{width}", partial(stitch, width)
        yield f"dynamic_stitch ×{width}, shuffled", partial(stitch, width, is_shuffled=True)
        yield f"dynamic_partition ×{width}", partial(partition, width)
        names = [f"{kind}segment_{how}" for kind in ("", "unsorted_") for how in reductions]
        for name in names + ["unsorted_segment_sqrt_n"] * (width == 64):
            yield f"{name} ×{width}", partial(segments, name, width)
        for name in ("segment_sum", "unsorted_segment_sum"):
            yield f"{name} ×{width}, skewed", partial(segments, name, width, is_skewed=True)
