"""The arrays that both functions are run on. They are NumPy's, which both frameworks read."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


def is_inexact(array: Array) -> bool:
    # NumPy does not count bfloat16, which comes from an extension, among its floats.
    return array.dtype.kind in "fc" or array.dtype.name == "bfloat16"


def widened(array: Array) -> Array:
    """Floats and complex numbers in double precision; anything else unchanged."""
    if not is_inexact(array):
        return array
    return array.astype(np.complex128 if array.dtype.kind == "c" else np.float64)


@dataclass(frozen=True)
class Case:
    inputs: tuple[Array, ...]
    # One entry for each output. A None or a missing one is drawn at random.
    upstream: tuple[Array | None, ...] = ()

    def as_source(self) -> str | None:
        """Keyword arguments that repeat this case, unless they would be too long to read."""
        source = "\n".join(
            f"    {name}=[{', '.join(_array_source(array) for array in arrays)}],"
            for name, arrays in (("inputs", self.inputs), ("upstream", self.upstream))
            if any(array is not None for array in arrays)
        )
        return source if len(source) <= _MOST_PRINTED else None


_MOST_PRINTED = 800


def _array_source(array: Array | None) -> str:
    if array is None:
        return "None"
    dtype = f'"{array.dtype.name}"'
    if array.size == 0 or array.tobytes() == bytes(array.nbytes):
        return f"np.zeros({array.shape}, {dtype})"
    if array.size > _MOST_PRINTED:
        array = array.ravel()[:_MOST_PRINTED]  # Enough to be left unprinted.
    return f"np.array({_nested_source(array)}, {dtype})"


def _nested_source(array: Any) -> str:
    if array.ndim:
        return f"[{', '.join(_nested_source(row) for row in array)}]"
    if array.dtype.kind == "c":
        return f"complex({_nested_source(array.real)}, {_nested_source(array.imag)})"
    return str(array[()]).replace("nan", "np.nan").replace("inf", "np.inf")
