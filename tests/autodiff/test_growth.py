"""Work and memory grow no faster than the job. Work is counted in Python's own steps."""

import gc
import logging
import sys

import pytest
import torch

import tfgrad_torch as tg


def steps(function, size):
    count = 0

    def tally(frame, event, argument):
        nonlocal count
        count += 1
        return tally

    before = sys.gettrace()
    sys.settrace(tally)
    try:
        function(size)
    finally:
        sys.settrace(before)
    return count


def unbound_off_the_tape(n):
    x = torch.ones(n, requires_grad=True)
    rows = x.unbind()
    with tg.GradientTape() as tape:
        y = torch.stack(rows).sum()
    hooks = []
    rows[0].grad_fn.register_prehook(lambda _: hooks.append(len(handle.hooks_dict_ref())))
    handle = rows[0].grad_fn.register_prehook(lambda _: None)
    assert tape.gradient(y, x) is None
    # Each hook would copy all n gradients, in one step of Python.
    assert max(hooks, default=0) <= 3


def many_sources_and_an_integer(n):
    xs = [torch.ones((), requires_grad=True) for _ in range(n)]
    assert tg.gradients([2 * x for x in xs], [*xs, torch.tensor(1)]) == [2] * n + [None]


def many_pauses(n):
    y = x = torch.ones((), requires_grad=True)
    with tg.GradientTape() as tape:
        for _ in range(n):
            with tape.stop_recording():
                step = x * x
            y = y + step
    assert tape.gradient(y, x) == 1


@pytest.mark.parametrize("job", [unbound_off_the_tape, many_sources_and_an_integer, many_pauses])
def test_linear_work(job):
    job(2)  # Imports.
    assert steps(job, 400) < 4.2 * steps(job, 100)


@pytest.mark.parametrize(
    ("skipped", "sizes"),
    [(lambda x: x[x > 0].sum(), [5] * 60), (lambda x: x.sin().sum(), range(12, 72))],
    ids=["a size that depends on the data", "new shapes"],
)
def test_skipped_branches_leave_nothing_behind(skipped, sizes, monkeypatch):
    # pytest would keep the records.
    monkeypatch.setattr(logging.getLogger("torch.__trace"), "handlers", [])

    def objects_after(sizes):
        for size in sizes:
            x = torch.ones(size, requires_grad=True)
            tg.cond(True, x.sum, lambda x=x: skipped(x))
        gc.collect()
        return len(gc.get_objects())

    warm = objects_after(range(2, 12))
    assert objects_after(sizes) - warm < 60
