"""`top_k` against a stable sort in Python, on each of its paths."""

import math

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

import tfgrad_torch as tg
from tests.backends import PORTABLE
from tests.op_table.row import FLOATS, INTEGERS, Maker, inf, nan
from tests.running import assert_same_bits
from tfgrad_torch.ops.math import selection


@pytest.fixture(params=["branching", "as off the CPU"])
def each_path(request, monkeypatch):
    if request.param != "branching":
        monkeypatch.setattr(selection, "is_readable", lambda tensor: False)


def ranking(row):
    def rank(i):
        return (0, 0) if math.isnan(row[i]) else (1, -row[i])

    return sorted(range(len(row)), key=rank)


def rows_with_ties(dtype, length):
    make = Maker(dtype)
    rows = [make.ids(limit, 3, length).to(dtype) for limit in (1, 2, 8, 120)]
    if dtype in FLOATS:
        return [*rows, make.pick([nan, inf, -inf, 0, -0.0, 1], 6, length).to(dtype)]
    # Negative numbers wrap to the top of an unsigned dtype.
    return [*rows, make.ids(3, 6, length, low=-3).to(dtype)]


@pytest.mark.usefixtures("each_path")
@pytest.mark.parametrize("dtype", FLOATS + INTEGERS, ids=str)
def test_the_lowest_index_wins_every_tie(dtype, backend):
    for length in (4, 9, 300):
        for x in rows_with_ties(dtype, length):
            rows = x.tolist()
            orders = [ranking(row) for row in rows]
            for k in (1, 2, length // 2, length - 1, length):
                values, indices = tg.top_k(x.to(backend.device), k)
                assert indices.tolist() == [order[:k] for order in orders]
                best = [
                    [row[i] for i in order[:k]] for row, order in zip(rows, orders, strict=True)
                ]
                assert_same_bits(values.cpu(), torch.tensor(best, dtype=dtype))


class SortedLengths(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.lengths = []

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        if "sort" in func.name():
            self.lengths.append(args[0].shape[-1])
        return func(*args, **(kwargs or {}))


@pytest.mark.usefixtures("each_path")
def test_a_small_k_sorts_only_k_elements():
    with SortedLengths() as seen, PORTABLE.context():
        tg.top_k(torch.zeros(2, 1000), 5)
    assert set(seen.lengths) == {5}


@pytest.mark.parametrize("index_type", [torch.int16, torch.int32, torch.int64], ids=str)
def test_the_result_is_a_named_pair(index_type):
    assert tg.top_k([1.0, 3.0]).indices.dtype == torch.int32
    result = tg.top_k([1.0, 3.0, 2.0], torch.tensor(2), sorted=False, index_type=index_type)
    assert_same_bits(result.values, torch.tensor([3.0, 2.0]))
    assert_same_bits(result.indices, torch.tensor([1, 2], dtype=index_type))
