"""Finds and words the difference between two results."""

from dataclasses import dataclass

import numpy as np

from ._case import Array, is_inexact, widened

# (rtol, atol): room for another order of summation in a small model, and far below a wrong rule.
_TOLERANCES = {
    "bfloat16": (5e-2, 1e-2),
    "float16": (1e-2, 1e-3),
    "float32": (1e-4, 1e-5),
    "complex64": (1e-4, 1e-5),
    "float64": (1e-9, 1e-11),
    "complex128": (1e-9, 1e-11),
}


@dataclass(frozen=True)
class Difference:
    # Such as "the gradient of inputs[0] (x)".
    subject: str
    # Such as "dtype" or "value". A smaller case has to differ in the same way.
    kind: str
    ours: str
    theirs: str
    element: str = ""
    extent: str = ""

    def __str__(self) -> str:
        return (
            f"{self.subject}{self.element} is {self.ours} in PyTorch "
            f"and {self.theirs} in TensorFlow{self.extent}"
        )


def difference(
    subject: str, ours: Array | None, theirs: Array | None, rtol: float | None, atol: float | None
) -> Difference | None:
    if ours is None or theirs is None:
        if ours is theirs:
            return None
        return Difference(subject, "presence", _presence(ours), _presence(theirs))
    if ours.dtype != theirs.dtype:
        return Difference(subject, "dtype", ours.dtype.name, theirs.dtype.name)
    if ours.shape != theirs.shape:
        shapes = (f"of shape {list(array.shape)}" for array in (ours, theirs))
        return Difference(subject, "shape", *shapes)
    if is_inexact(theirs):
        default_rtol, default_atol = _TOLERANCES[theirs.dtype.name]
        rtol, atol = default_rtol if rtol is None else rtol, default_atol if atol is None else atol
        excess = _excess(widened(ours), widened(theirs), rtol, atol)
        limits = f" beyond rtol={rtol:g}, atol={atol:g}"
    else:
        excess, limits = np.asarray(ours != theirs), ""
    if not excess.any():
        return None
    worst = tuple(int(i) for i in np.unravel_index(np.argmax(excess), excess.shape))
    element = f" at {list(worst)}" if worst else ""
    extent = f" ({np.count_nonzero(excess)} of {excess.size} elements differ{limits})"
    return Difference(subject, "value", str(ours[worst]), str(theirs[worst]), element, extent)


def _presence(array: Array | None) -> str:
    if array is None:
        return "None"
    return "a tensor" if widened(array).any() else "zeros"


def _excess(ours: Array, theirs: Array, rtol: float, atol: float) -> Array:
    """The gap where it is too large, else 0. NaN matches NaN, and an infinity only itself."""
    with np.errstate(all="ignore"):
        gap = np.abs(ours - theirs)
        close = np.isfinite(gap) & (gap <= atol + rtol * np.abs(theirs))
    close |= (ours == theirs) | (np.isnan(ours) & np.isnan(theirs))
    if theirs.dtype.kind == "c":
        # Which part is inf and which NaN varies with the tensor's length, even in one framework.
        close |= ~np.isfinite(ours) & ~np.isfinite(theirs)
    return np.where(close, 0, np.where(np.isnan(gap), np.inf, gap))
