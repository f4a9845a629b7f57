"""Refuses an output that the process could not hold.

Linux promises more memory than it has, and kills the process once the output is filled in.
"""

import contextlib
import math
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from .checks import is_concrete

# A GPU's allocator refuses by itself. This bound only keeps the arithmetic on sizes in range.
_DEVICE_BYTES = 2**40


def _container_limits(root: Path) -> Iterator[int]:
    """The limits of this process's control group and those above it, in cgroup v2 and v1."""
    for line in (root / "proc/self/cgroup").read_text().splitlines():
        _, controllers, group = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        file = "memory.limit_in_bytes" if controllers else "memory.max"
        for folder in (Path(group), *Path(group).parents):
            with contextlib.suppress(OSError, ValueError):  # No such file, or "max".
                yield int((root / f"sys/fs/cgroup/{controllers}{folder}" / file).read_text())


def usable_memory(root: Path = Path("/")) -> int:
    """The bytes that the machine has, or that the container allows if those are fewer."""
    limits = [2**63 - 1]
    with contextlib.suppress(AttributeError, OSError):  # Not every system tells.
        limits.append(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"))
        limits += _container_limits(root)
    return min(limits)


HOST_BYTES = usable_memory()


def too_large(op: str, cause: str, like: Tensor) -> torch.OutOfMemoryError:
    # Batch-size finders look for PyTorch's own words.
    words = "DefaultCPUAllocator: can't allocate memory" if like.is_cpu else "CUDA out of memory."
    return torch.OutOfMemoryError(
        f"{op}: {cause}, which makes the output too large to allocate ({words})"
    )


def _exceeds_memory(size: int, like: Tensor) -> bool:
    return isinstance(size, int) and size > (HOST_BYTES if like.is_cpu else _DEVICE_BYTES)


def check_allocation(
    op: str, cause: str, rows: int, row_shape: Sequence[int], like: Tensor
) -> None:
    if _exceeds_memory(rows * max(math.prod(row_shape), 1) * like.element_size(), like):
        raise too_large(op, cause, like)


def check_fits_memory(
    op: str,
    argument: str,
    value: Any,
    shape: Sequence[int],
    like: Tensor,
    dtype: torch.dtype | None = None,
) -> None:
    """Refuse an output of `shape`, which `argument` asked for, if no allocation could hold it.

    It has the device of `like`, and by default its dtype.
    """
    if torch.compiler.is_compiling() or not is_concrete(like):
        return
    count = math.prod([max(size, 1) for size in shape])
    if _exceeds_memory(count * (dtype or like.dtype).itemsize, like):
        raise too_large(op, f"{argument} is {value}", like)
