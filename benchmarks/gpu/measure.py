"""Times each case, and appends its rows to a file at once, in case time runs out."""

import argparse
import dataclasses
import json
import statistics
import sys
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import torch
import torch._functorch.config
from torch import Tensor

from tfgrad_torch import _library

from .cases import Case, Function, every_case
from .report import Row

TIMES_L2_CACHE = 8
Call = Callable[[], Sequence[Tensor]]


class HostEvent:
    """Stands in for a CUDA event in a rehearsal."""

    def record(self) -> None:
        self.time = time.perf_counter()

    def synchronize(self) -> None:
        """The CPU is never behind."""

    def elapsed_time(self, end: "HostEvent") -> float:
        return (end.time - self.time) * 1000


def microseconds(call: Call, device: str) -> float:
    """The median of a few batches. Calls in a batch queue up, as they do in a training loop."""

    def batch(calls: int) -> float:
        start, end = (new_event(device) for _ in range(2))
        start.record()
        for _ in range(calls):
            call()
        end.record()
        end.synchronize()
        return start.elapsed_time(end) * 1000 / calls

    batch(1)
    calls = max(1, min(20, int(20_000 / batch(1)))) if device == "cuda" else 1
    return statistics.median(batch(calls) for _ in range(5))


def new_event(device: str) -> Any:
    return torch.cuda.Event(enable_timing=True) if device == "cuda" else HostEvent()


def both_passes(function: Function, data: list[Tensor], ids: list[Tensor]) -> tuple[Call, Call]:
    outputs = function(*data, *ids)
    torch.manual_seed(0)
    upstream = [torch.rand(out.shape, device=out.device).to(out.dtype) for out in outputs]
    return (
        lambda: function(*data, *ids),
        lambda: torch.autograd.grad(outputs, data, upstream, retain_graph=True),
    )


def check_agreement(ours: Call, exact: Call) -> None:
    for mine, theirs in zip(ours(), exact(), strict=True):
        error = (mine.double() - theirs).norm() / theirs.norm()
        if not error < max(1e-4, 2 * torch.finfo(mine.dtype).eps):
            raise AssertionError(f"the result differs from PyTorch's by {error:.2g} of its norm")


def measure(name: str, case: Case, device: str) -> Iterator[Row]:
    for tensor in case.data:
        tensor.requires_grad_()
    torch.compiler.reset()
    backend = "inductor" if device == "cuda" else "eager"
    compiled = torch.compile(case.peer, backend=backend, dynamic=False)
    contenders = [both_passes(f, case.data, case.ids) for f in (case.ours, case.peer, compiled)]
    # In float32 the peer's sum of a huge segment stops growing.
    exact = both_passes(
        case.peer, [t.detach().double().requires_grad_() for t in case.data], case.ids
    )
    data, ids, out = (
        sum(t.nbytes for t in tensors) for tensors in (case.data, case.ids, contenders[0][0]())
    )
    traffic = {
        "forward": data + ids + out,
        "backward": data * (1 + case.reads_data) + ids + out * (1 + case.reads_out),
    }
    for index, (label, moved) in enumerate(traffic.items()):
        calls = [passes[index] for passes in contenders]
        check_agreement(calls[0], exact[index])
        ours, eager, fused = (microseconds(call, device) for call in calls)
        copy = microseconds(copy_of(moved, device), device)
        yield Row(f"{name}, {label}", case.has_bandwidth_target, ours, copy, eager, fused)


def copy_of(moved_bytes: int, device: str) -> Call:
    """A copy that reads and writes that many bytes in all."""
    source = torch.rand(moved_bytes // 8, device=device)
    target = torch.empty_like(source)
    return lambda: [target.copy_(source)]


def describe_machine(device: str) -> str:
    architectures = _library.build_fact("cuda_architectures")
    if device == "cpu":
        return "a rehearsal on the CPU: the figures mean nothing"
    if not torch.cuda.is_available():
        sys.exit(f"torch {torch.__version__} sees no GPU")
    if architectures is None:
        sys.exit(f"{_library.LIBRARY_PATH} has no CUDA kernels")
    return f"{torch.cuda.get_device_name()}, torch {torch.__version__}, built for {architectures}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("device", choices=("cuda", "cpu"))
    parser.add_argument("--probe", action="store_true", help="only describe the machine")
    parser.add_argument("--results", type=Path, default=Path("/dev/stdout"))
    parser.add_argument("--cases", default="")
    options = parser.parse_args()
    print(describe_machine(options.device), flush=True)
    if options.probe:
        return 0

    is_real = options.device == "cuda"
    cache = torch.cuda.get_device_properties(0).L2_cache_size if is_real else 2**13
    elements = TIMES_L2_CACHE * cache // 4
    # A compiled backward pass may otherwise overwrite what it saved, and then runs only once.
    torch._functorch.config.donated_buffer = False
    chosen = [(name, make) for name, make in every_case() if options.cases in name]
    failures = 0
    for name, make in chosen:
        try:
            torch.manual_seed(0)
            with torch.device(options.device):
                case = make(elements)
            for row in measure(name, case, options.device):
                with options.results.open("a") as results:
                    print(json.dumps(dataclasses.asdict(row)), file=results)
        except Exception:
            failures += 1
            print(name, traceback.format_exc(), sep="\n", flush=True)
    print(
        f"{len(chosen) - failures} of {len(chosen)} cases, on {elements * 4 / 2**20:.0f} MiB each"
    )
    return 1 if failures or not chosen else 0


if __name__ == "__main__":
    sys.exit(main())
