"""Makes a failing case small and plain enough to read."""

from collections.abc import Callable, Iterator
from typing import TypeVar

import numpy as np

from ._case import Array, Case, is_inexact, widened

Found = TypeVar("Found")

# Each attempt runs both functions, which may be whole models.
_MOST_ATTEMPTS = 200


def shrink(
    case: Case, found: Found, attempt: Callable[[Case], tuple[Case, Found] | None]
) -> tuple[Case, Found]:
    """Takes any simpler case for which `attempt` still finds the fault, until there is none."""
    tried = {_fingerprint(case)}
    candidates = _simpler(case)
    while len(tried) <= _MOST_ATTEMPTS and (candidate := next(candidates, None)):
        if (fingerprint := _fingerprint(candidate)) in tried:
            continue
        tried.add(fingerprint)
        if result := attempt(candidate):
            case, found = result
            tried.add(_fingerprint(case))
            candidates = _simpler(case)
    return case, found


def _fingerprint(case: Case) -> int:
    arrays = (*case.inputs, *case.upstream)
    return hash(tuple(None if a is None else (a.shape, a.tobytes()) for a in arrays))


def _simpler(case: Case) -> Iterator[Case]:
    yield Case(case.inputs, tuple(None if g is None else np.ones_like(g) for g in case.upstream))
    arrays = (*case.inputs, *case.upstream)
    axes_by_length: dict[int, list[tuple[int, int]]] = {}
    for i, array in enumerate(arrays):
        for axis, length in enumerate(() if array is None else array.shape):
            axes_by_length.setdefault(length, []).append((i, axis))
    for length, axes in sorted(axes_by_length.items(), reverse=True):
        for group in _groups(axes, arrays) if length > 1 else ():
            yield from (_cut(case, group, kept) for kept in _parts(length))
    for i, array in enumerate(case.inputs):
        for plain in _plainer(array):
            yield Case((*case.inputs[:i], plain, *case.inputs[i + 1 :]), case.upstream)


def _groups(
    axes: list[tuple[int, int]], arrays: tuple[Array | None, ...]
) -> Iterator[list[tuple[int, int]]]:
    """Guesses at which axes of one length have to stay equal."""
    ranks = [0 if array is None else array.ndim for array in arrays]
    yield axes
    for index, axis in axes:
        yield [(i, a) for i, a in axes if a == axis]
        yield [(i, a) for i, a in axes if ranks[i] - a == ranks[index] - axis]
        yield [(index, axis)]


def _parts(length: int) -> Iterator[Array]:
    everything = np.arange(length)
    yield from np.array_split(everything, 2)
    # A tie may need an element from each half.
    for dropped in np.array_split(everything, min(length, 4)):
        yield np.setdiff1d(everything, dropped)


def _cut(case: Case, axes: list[tuple[int, int]], kept: Array) -> Case:
    def cut(index: int, array: Array) -> Array:
        for i, axis in axes:
            array = array.take(kept, axis) if i == index else array
        return array

    first = len(case.inputs)
    return Case(
        tuple(cut(i, array) for i, array in enumerate(case.inputs)),
        tuple(None if g is None else cut(i, g) for i, g in enumerate(case.upstream, first)),
    )


def _plainer(array: Array) -> Iterator[Array]:
    if not is_inexact(array):
        return
    wide = widened(array)
    # Not decimals, which would round differently in the two frameworks.
    for steps in (1, 4, 64):
        with np.errstate(all="ignore"):
            rounded = np.round(wide * steps) / steps
        # A new zero or a new tie would be another fault than the one that was found.
        same_zeros = np.array_equal(rounded == 0, wide == 0)
        if same_zeros and len(np.unique(rounded)) == len(np.unique(wide)):
            yield np.array(rounded).astype(array.dtype)
