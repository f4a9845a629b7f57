"""Inputs whose results are exact in any order, and calls of every op that takes ids."""

import contextlib

import torch

import tfgrad_torch as tg
from tests.backends import CPU, PORTABLE
from tests.op_table import Sample
from tests.running import assert_same_bits, value_and_gradients

SORTED = [f"segment_{name}" for name in ("sum", "mean", "prod", "min", "max")]
UNSORTED = [f"unsorted_{name}" for name in (*SORTED, "segment_sqrt_n")]
SIZED = [*SORTED, *UNSORTED, "dynamic_stitch"]


def small_integers(*shape, dtype=torch.float32):
    return torch.randint(-3, 4, shape).to(dtype)


def exact_data(name, *shape, dtype=torch.float32):
    """Has ties and zeros, but not in every segment."""
    if name.endswith("prod"):
        signs = torch.randint(2, shape) * 2 - 1
        return (signs * (torch.rand(shape) > 0.02)).to(dtype)
    if name.endswith(("min", "max")):
        return torch.randint(-100, 100, shape).to(dtype)
    return small_integers(*shape, dtype=dtype)


def exact_upstream(_, out):
    return (torch.arange(out.numel()).reshape(out.shape) % 5 - 2).to(out.dtype)


def sample_of(name, data, ids, size):
    if name == "dynamic_stitch":
        return Sample([ids], [data], size=size)
    if name == "dynamic_partition":
        return Sample(data, ids, size)
    return Sample(data, ids, num_segments=size)


def run(name, sample, backend):
    return value_and_gradients(getattr(tg, name), sample, exact_upstream, backend)


def assert_matches_portable(name, sample, backend):
    # PyTorch's square root is an ulp out on some processors, and that of our CPU kernels is not.
    reference = CPU if name.endswith("sqrt_n") else PORTABLE
    assert_same_bits(run(name, sample, backend), run(name, sample, reference))


@contextlib.contextmanager
def deterministic(enabled=True):
    before = torch.are_deterministic_algorithms_enabled()
    torch.use_deterministic_algorithms(enabled)
    try:
        yield
    finally:
        torch.use_deterministic_algorithms(before)
