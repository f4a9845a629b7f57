"""Makes tensors require grad for as long as some tape watches them."""

import collections
import contextlib
import threading
from collections.abc import Iterator

from torch import Tensor

_lock = threading.Lock()
# By id, how many tapes hold each tensor that did not require grad before.
_holders: collections.Counter[int] = collections.Counter()


def is_borrowed(tensor: Tensor) -> bool:
    """Whether `tensor` requires grad only because a tape watches it."""
    return id(tensor) in _holders


@contextlib.contextmanager
def borrowed(tensor: Tensor) -> Iterator[None]:
    """Makes `tensor` require grad until the last such block around it ends."""
    with _lock:
        is_held = is_borrowed(tensor) or not tensor.requires_grad
        if is_held:
            tensor.requires_grad_(True)
            _holders[id(tensor)] += 1
    try:
        yield
    finally:
        if is_held:
            _release(tensor)


def _release(tensor: Tensor) -> None:
    with _lock:
        _holders[id(tensor)] -= 1
        if not _holders[id(tensor)]:
            del _holders[id(tensor)]
            # An in-place op may have given it a history, which is the caller's doing.
            if tensor.is_leaf:
                tensor.requires_grad_(False)
