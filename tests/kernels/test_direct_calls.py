"""Kernels called through torch.ops with arguments that nothing has checked: no crash, no hang."""

import random

import pytest
import torch
from torch.utils._pytree import tree_leaves

from tfgrad_torch._core.dispatch.binding import PORTABLE_KERNELS, has_native_kernel
from tfgrad_torch._kernels.terms import FORMULAS

# `update` writes to its arguments; see tests/optimizers.
NATIVE_OPS = [op for op in PORTABLE_KERNELS if has_native_kernel(op, "CPU") and op != "update"]
SHAPES = [(), (0,), (1,), (5,), (5, 1), (5, 3), (2, 3), (0, 3), (5, 0), (70,), (70, 3)]
DTYPES = [torch.float16, torch.float64, torch.complex64, torch.int8, torch.bool, torch.float8_e5m2]
INTEGERS = [-(2**63), -1, 0, 1, 2, 5, 5, 5, 70, 2**40, 2**63 - 1]
STRINGS = {
    "formula": [*FORMULAS, "unknown"],
    "policy": ["DEFAULT", "ERROR", "IGNORE"],
}
# Arguments that chance would never make fit.
FITTING = {
    "get_rows": lambda: [torch.ones(5, 3), torch.tensor([[4], [0]]), "get_rows"],
    "put_rows": lambda: [torch.ones(5, 3), torch.tensor([[4, 2]]), torch.ones(1), 1, "put_rows"],
    "other_products": lambda: [torch.ones(5), torch.ones(5, 3)],
    "seed_state": lambda: [torch.tensor([1, 2])],
    "suppress": lambda: [torch.ones(5, 3, 4), torch.ones(5, 3), torch.zeros(3), 2],
}


def argument(rng, op, name, kind, shape):
    """A value of the schema's type, likely but not sure to fit the others."""
    if kind.startswith("Optional"):
        return None if rng.random() < 0.2 else argument(rng, op, name, kind[9:-1], shape)
    if kind.startswith("List"):
        return [
            argument(rng, op, name, kind[5:-1], shape) for _ in range(rng.choice((0, 1, 1, 1, 2)))
        ]
    if kind == "bool":
        return rng.random() < 0.7
    if name == "caller":
        return rng.choice((op, f"{op}:labels"))
    if kind == "str":
        return rng.choice(STRINGS[name])
    if name == "dtype":
        return rng.choice([torch.int32, torch.float32, *DTYPES])
    if name == "state" and rng.random() < 0.8:
        return torch.tensor(rng.choices(INTEGERS, k=3))
    if kind == "int":
        return rng.choice((-1, 0, 0, 0, 1, 9) if name in ("wanted", "dim", "depth") else INTEGERS)
    if rng.random() < 0.02:
        return None
    is_index = name in (
        "ids",
        "labels",
        "segment_ids",
        "indices",
        "partitions",
        "places",
        "sources",
        "targets",
    )
    shape = rng.choice(SHAPES) if rng.random() < 0.15 else shape[:1] if is_index else shape
    if is_index:
        pool = rng.choice(([0], [0, 1], [0, 1, 4], INTEGERS))
        values = [rng.choice(pool) for _ in range(torch.Size(shape).numel())]
        tensor = torch.tensor(sorted(values) if rng.random() < 0.6 else values, dtype=torch.int64)
    else:
        tensor = torch.tensor([float(rng.randint(0, 2))]).expand(torch.Size(shape).numel())
    tensor = tensor.reshape(shape)
    tensor = tensor.contiguous() if rng.random() < 0.8 else tensor
    return tensor.to(rng.choice(DTYPES)) if rng.random() < 0.08 else tensor


@pytest.mark.parametrize("name", NATIVE_OPS)
def test_any_call_returns_or_raises_with_the_name(name):
    op, rng = getattr(torch.ops.tfgrad, name).default, random.Random(name)
    returned = raised = 0
    for _ in range(500):
        shape = rng.choice(SHAPES)
        args = [argument(rng, name, a.name, str(a.type), shape) for a in op._schema.arguments]
        if name in FITTING:
            fitting = zip(FITTING[name](), args, strict=True)
            args = [wild if rng.random() < 0.3 else fit for fit, wild in fitting]
        if not any(map(torch.is_tensor, tree_leaves(args))):
            continue  # With no tensor there is no device, and so no native kernel.
        try:
            op(*args)
            returned += 1
        except (ValueError, IndexError, RuntimeError) as error:
            assert name in str(error)
            raised += 1
    assert returned and raised
