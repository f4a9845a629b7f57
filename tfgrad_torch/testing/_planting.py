"""Plants zeros and ties in a case: the points where frameworks choose different gradients."""

from collections.abc import Callable, Iterator

import numpy as np
from numpy.random import Generator

from ._case import Array, Case, is_inexact, widened

# Takes the array to change and the other float inputs.
Planter = Callable[[Array, list[Array], Generator], Array]


def _some(array: Array, rng: Generator) -> Array:
    """A mask of about half of the elements, and at least one."""
    draws = np.asarray(rng.random(array.shape))
    return np.asarray(draws <= max(0.5, draws.min()))


def _some_zeros(array: Array, others: list[Array], rng: Generator) -> Array:
    return np.where(_some(array, rng), 0, array)


def _one_zero(array: Array, others: list[Array], rng: Generator) -> Array:
    return np.where(
        np.arange(array.size).reshape(array.shape) == rng.integers(array.size), 0, array
    )


def _zero_rows(array: Array, others: list[Array], rng: Generator) -> Array:
    """A whole line of zeros along each axis, for norms and variances."""
    planted = array.copy()
    for axis in range(array.ndim):
        index = [slice(None) if i == axis else rng.integers(n) for i, n in enumerate(array.shape)]
        planted[tuple(index)] = 0
    return planted


def _all_zeros(array: Array, others: list[Array], rng: Generator) -> Array:
    return np.zeros_like(array)


def _tied_extremes(array: Array, others: list[Array], rng: Generator) -> Array:
    return np.where(_some(array, rng), array.max(), array.min())


def _all_tied(array: Array, others: list[Array], rng: Generator) -> Array:
    return np.full_like(array, rng.choice(array.ravel()))


def _tied_with_another(array: Array, others: list[Array], rng: Generator) -> Array:
    """Copies from another input the elements that broadcasting would pair with these."""
    other = others[rng.integers(len(others))] if others else array.T
    other = other if array.dtype.kind == "c" else other.real
    try:
        paired = np.broadcast_to(other, np.broadcast_shapes(other.shape, array.shape))
        corner = paired[(0,) * (paired.ndim - array.ndim)]
        copied = corner[tuple(slice(n) for n in array.shape)]
    except ValueError:
        copied = np.resize(other, array.shape)
    return np.where(_some(array, rng), copied, array)


def _whole_numbers(array: Array, others: list[Array], rng: Generator) -> Array:
    """Ties with the constants of a function, such as the 1 of a hinge loss or of a clip."""
    return np.round(array)


_PLANTERS: list[tuple[str, Planter]] = [
    ("zeros", _some_zeros),
    ("ties at the extremes", _tied_extremes),
    ("ties between inputs", _tied_with_another),
    ("rows of zeros", _zero_rows),
    ("one value throughout", _all_tied),
    ("zeros throughout", _all_zeros),
    ("whole numbers", _whole_numbers),
    ("one zero", _one_zero),
]


def _coarse(array: Array) -> Array:
    """Multiples of 1/64, or of less for small numbers.

    Their sums and products are exact, so a tie stays one in whatever order a framework adds.
    """
    wide = widened(array)
    largest = np.abs(wide[np.isfinite(wide)]).max(initial=0)
    step = 2.0 ** max(min(np.frexp(largest)[1] - 7, -6), -1000)
    with np.errstate(all="ignore"):
        rounded = np.round(wide / step) * step
    return np.array(np.where(np.isfinite(rounded), rounded, wide)).astype(array.dtype)


def planted_cases(case: Case, count: int, seed: int) -> Iterator[tuple[str, Case]]:
    """`count` variants of `case`, each with a few words on what was planted.

    The first round of planters changes every float input. Later rounds change one input each,
    since a zero in one can hide a fault in another, and put zeros in the upstream gradient too.
    """
    rng = np.random.default_rng(seed)
    floats = [i for i, array in enumerate(case.inputs) if is_inexact(array) and array.size]
    coarse = [_coarse(array) if i in floats else array for i, array in enumerate(case.inputs)]
    for trial in range(count if floats else 0):
        lap, turn = divmod(trial, len(_PLANTERS))
        what, planter = _PLANTERS[turn]
        inputs, upstream = list(coarse), case.upstream
        for i in floats if lap == 0 else [floats[(lap - 1 + turn) % len(floats)]]:
            others = [widened(inputs[j]) for j in floats if j != i]
            with np.errstate(over="ignore"):
                planted = planter(widened(inputs[i]), others, rng)
                inputs[i] = np.array(planted).astype(inputs[i].dtype)
        if lap % 2:
            upstream = tuple(
                _some_zeros(widened(g), [], rng) if g is not None and g.size > 1 else g
                for g in upstream
            )
        yield what, Case(tuple(inputs), upstream)
