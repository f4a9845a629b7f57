"""The table of lowerings.

A template is an expression, with `{0}` for an input and `{axis}` for an attribute. A function gives
such an expression, one for each output, or None if it wrote its own statements. Either may call
what `helpers` defines. An attribute that neither reads must have its default value.
"""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

if TYPE_CHECKING:
    from ..writer import Op as Op
else:
    Op = Any

Lowering: TypeAlias = Callable[[Op], str | Sequence[str] | None]
LOWERINGS: dict[str, str | Lowering] = {}

# Attributes that choose among kernels or word an error, and change no result.
HINTS = {"use_cudnn_on_gpu", "validate_indices", "validate_shape", "summarize", "grad_a", "grad_b"}
HINTS |= {"grad_x", "grad_y", "use_locking", "element_dtype"}

_PYTHON = "the graph holds no code for a Python callback. Write it in TensorFlow's ops"
_STRINGS = "PyTorch has no string tensors. Do the text processing outside, and pass ids"
WAYS_OUT = {
    "": "it has no lowering. Add one with register_lowering",
    "string": _STRINGS,
    "resource": "of TensorFlow's resources only variables are ported. Do table lookups outside",
    "PrintV2": "tf.print is not ported. Leave it out",
    **dict.fromkeys(("PyFunc", "PyFuncStateless", "EagerPyFunc"), _PYTHON),
    "XlaCallModule": "the graph is compiled already. Export it without jax2tf",
}


def lowers(*ops: str) -> Callable[[Lowering], Lowering]:
    def declare(function: Lowering) -> Lowering:
        LOWERINGS.update(dict.fromkeys(ops, function))
        return function

    return declare


def templates(table: dict[str, str]) -> None:
    """A key may name several ops, with spaces between."""
    LOWERINGS.update({op: template for ops, template in table.items() for op in ops.split()})
