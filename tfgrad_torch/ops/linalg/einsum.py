"""Einstein's notation. Under autocast it runs in that dtype, as PyTorch's does."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from ..._core.arguments.checks import is_zero
from ..._core.arguments.convert import TensorLike, as_tensors, brief
from ..._core.arguments.dtypes import INDICES, INEXACT
from ..._core.surface.registry import op
from ..._kernels.integer_products import multiplied
from ..._kernels.products import (
    has_fixed_size,
    is_worth_product,
    may_take_product,
    product,
    suits_product,
)

# One character for an ellipsis, so that it can be treated as a label.
_REST = "…"


class _Equation(NamedTuple):
    """The labels of each input, and of the output."""

    inputs: list[str]
    output: str

    def run(self, *operands: Tensor) -> Tensor:
        spelled = f"{','.join(self.inputs)}->{self.output}".replace(_REST, "...")
        return torch.einsum(spelled, *operands)


def _parsed(equation: str) -> _Equation:
    left, arrow, output = "".join(equation.split()).replace("...", _REST).partition("->")
    if not arrow:
        single = [label for label in left if left.count(label) == 1 and label not in (_REST, ",")]
        output = (_REST if _REST in left else "") + "".join(sorted(single))
    return _Equation(left.split(","), output)


def _check_sizes(equation: _Equation, operands: Sequence[Tensor]) -> None:
    """PyTorch would broadcast a labelled axis of size 1, and sum over an ellipsis."""
    sizes: dict[str, int] = {}
    for labels, operand in zip(equation.inputs, operands, strict=False):
        before, rest, after = labels.partition(_REST)
        if rest and _REST not in equation.output and operand.dim() >= len(labels):
            raise ValueError("an ellipsis stands for some axes, but the output has none")
        shape = operand.shape
        leading = list(zip(before, shape, strict=False))
        trailing = list(zip(after[::-1], shape[::-1], strict=False))
        for label, size in leading + trailing:
            if label in sizes and not is_zero(size - sizes[label], if_unknown=True):
                raise ValueError(f"{label!r} stands for both {sizes[label]} and {size}")
            sizes[label] = size


def _of_integers(equation: _Equation, operands: Sequence[Tensor]) -> Tensor:
    """One operand at a time, and in int64, which is what PyTorch's sums give."""

    def needed(labels: str, elsewhere: Sequence[str]) -> str:
        wanted = "".join(elsewhere) + equation.output
        return "".join([c for i, c in enumerate(labels) if c in wanted and c not in labels[:i]])

    inputs = equation.inputs
    if len(inputs) != len(operands):
        raise ValueError(f"the equation has {len(inputs)} inputs")
    labels, total = inputs[0], operands[0].long()
    for i in range(1, len(inputs)):
        # What only one side has is summed first, to keep the count of products down.
        left, right = needed(labels, inputs[i:]), needed(inputs[i], [labels, *inputs[i + 1 :]])
        a = _Equation([labels], left).run(total)
        b = _Equation([inputs[i]], right).run(operands[i].long())
        labels = needed(left + right, inputs[i + 1 :])
        total = multiplied(_Equation([left, right], labels).run, a, b)
    return _Equation([labels], equation.output).run(total).to(operands[0].dtype)


def _as_product(equation: _Equation, a: Tensor, b: Tensor) -> Tensor | None:
    """By `product`, if the equation is a batch of matrix products that suits it."""
    (left, right), output = equation.inputs, equation.output
    batch = [label for label in output if label in left and label in right]
    rows = [label for label in output if label not in right]
    columns = [label for label in output if label not in left]
    summed = [label for label in left if label not in output]
    orders = [*batch, *rows, *summed], [*batch, *summed, *columns]
    for labels, order, x in zip(equation.inputs, orders, (a, b), strict=True):
        is_plain = labels.isalpha() and len(set(labels)) == len(labels) == x.dim()
        if not is_plain or sorted(labels) != sorted(order):
            return None
    _check_sizes(equation, (a, b))
    sizes = dict(zip(left + right, a.shape + b.shape, strict=True))
    if not is_worth_product(math.prod([sizes[label] for label in rows]), b):
        return None

    def matrices(x: Tensor, labels: str, down: list[str], across: list[str]) -> Tensor:
        counts = [math.prod([sizes[label] for label in group]) for group in (down, across)]
        turned = x.permute([labels.index(label) for label in (*batch, *down, *across)])
        return turned.reshape(*turned.shape[: len(batch)], *counts)

    a, b = matrices(a, left, rows, summed), matrices(b, right, summed, columns)
    out, made = product(a, b) if suits_product(a, b) else a @ b, [*batch, *rows, *columns]
    out = out.view([sizes[label] for label in made])
    return out.permute([made.index(label) for label in output])


@op("linalg.einsum", "einsum", thin=True, autocasts=True)
def einsum(
    equation: str, *inputs: TensorLike, optimize: str = "greedy", name: str | None = None
) -> Tensor:
    """The sum of products that `equation` spells. `optimize` changes no value.

    Only the axes of an ellipsis broadcast, and the output must keep them.

    Gradient: that of the sum.
    """
    operands = as_tensors("einsum", "inputs", inputs, INEXACT + INDICES)
    if not isinstance(equation, str):
        raise TypeError(f"einsum: equation must be a string, but is {brief(equation)}")
    # PyTorch's own checks are enough for the other calls.
    if "..." in equation or torch.compiler.is_compiling() or any(1 in x.shape for x in operands):
        _check_sizes(_parsed(equation), operands)
    if operands[0].dtype in INDICES:
        return _of_integers(_parsed(equation), operands)
    out = None
    if len(operands) == 2 == equation.count(",") + 1 and may_take_product(*operands):
        out = _as_product(_parsed(equation), *operands) if has_fixed_size(operands[0]) else None
    return torch.einsum(equation, *operands) if out is None else out
