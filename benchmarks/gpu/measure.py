"""Times each case, and appends its row to a file at once, in case time runs out."""

import argparse
import dataclasses
import re
import sys
import traceback
from pathlib import Path

import torch
import torch._functorch.config

from tfgrad_torch._core import library

from .cases import Case, Function, every_case
from .report import Row, Times
from .timing import Call, kernel_times, microseconds

TIMES_L2_CACHE = 8


def both_passes(function: Function, case: Case) -> tuple[Call, Call]:
    data = [tensor.detach().requires_grad_() for tensor in case.data]
    outputs = function(*data, *case.ids)
    torch.manual_seed(0)
    upstream = [torch.rand(out.shape, device=out.device).to(out.dtype) for out in outputs]
    if case.guarded is not None:
        upstream[0].masked_fill_(case.guarded, 0)
    return (
        lambda: function(*data, *case.ids),
        lambda: torch.autograd.grad(outputs, data, upstream, retain_graph=True),
    )


def compiled_passes(case: Case, device: str) -> tuple[Call, Call]:
    torch.compiler.reset()
    backend = "inductor" if device == "cuda" else "eager"
    passes = both_passes(torch.compile(case.peer, backend=backend, dynamic=False), case)
    passes[1]()  # The backward pass is compiled at its first call.
    return passes


def check_agreement(ours: Call, exact: Call) -> None:
    for mine, theirs in zip(ours(), exact(), strict=True):
        error, norm = (mine.double() - theirs).norm(), theirs.norm()
        if not error <= max(1e-4, 2 * torch.finfo(mine.dtype).eps) * norm:
            raise AssertionError(f"the result differs from PyTorch's by {error:.2g} in {norm:.2g}")


def measure(name: str, case: Case, device: str) -> Row:
    ours, eager = both_passes(case.ours, case), both_passes(case.peer, case)
    # In float32 the peer's sum of a huge segment stops growing.
    exact = both_passes(case.peer, dataclasses.replace(case, data=[t.double() for t in case.data]))
    for mine, theirs in zip(ours, exact, strict=True):
        check_agreement(mine, theirs)
    data, ids, out = (sum(t.nbytes for t in group) for group in (case.data, case.ids, ours[0]()))
    traffic = data + ids + out, data * (1 + case.reads_data) + ids + out * (1 + case.reads_out)
    copies = [copy_of(moved, device) for moved in traffic]
    forward, backward = (
        Times(*microseconds(calls, device))
        for calls in zip(ours, copies, eager, compiled_passes(case, device), strict=True)
    )
    return Row(name, case.has_bandwidth_target, forward, backward)


def profile(name: str, case: Case) -> None:
    for label, call in zip(("forward", "backward"), both_passes(case.ours, case), strict=True):
        print(f"{name}, {label}: {kernel_times(call)}", flush=True)


def copy_of(moved_bytes: int, device: str) -> Call:
    """A copy that reads and writes that many bytes in all."""
    source = torch.rand(moved_bytes // 8, device=device)
    target = torch.empty_like(source)
    return lambda: [target.copy_(source)]


def describe_machine(device: str) -> str:
    architectures = library.build_fact("cuda_architectures")
    if device == "cpu":
        return "a rehearsal on the CPU: the figures mean nothing"
    if not torch.cuda.is_available():
        sys.exit(f"torch {torch.__version__} sees no GPU")
    if architectures is None:
        sys.exit(f"{library.LIBRARY_PATH} has no CUDA kernels")
    return f"{torch.cuda.get_device_name()}, torch {torch.__version__}, built for {architectures}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("device", choices=("cuda", "cpu"))
    parser.add_argument("job", choices=("probe", "compile", "time", "profile"))
    parser.add_argument("--share", type=int, nargs=2, default=(0, 1), help="every nth case from i")
    parser.add_argument("--results", type=Path, default=Path("/dev/stdout"))
    parser.add_argument("--cases", default="")
    options = parser.parse_args()
    print(describe_machine(options.device), flush=True)
    if options.job == "probe":
        return 0

    is_real = options.device == "cuda"
    cache = torch.cuda.get_device_properties(0).L2_cache_size if is_real else 2**13
    elements = TIMES_L2_CACHE * cache // 4
    # A compiled backward pass may otherwise overwrite what it saved, and then runs only once.
    torch._functorch.config.donated_buffer = False
    # A training step hands over to autograd's thread once, not once for each op.
    torch.autograd.set_multithreading_enabled(False)
    first, step = options.share
    chosen = [case for case in every_case() if re.search(options.cases, case[0])][first::step]
    failures = 0
    for name, make in chosen:
        try:
            torch.manual_seed(0)
            with torch.device(options.device):
                case = make(elements)
            if options.job == "compile":
                compiled_passes(case, options.device)
                torch.cuda.empty_cache()  # Other processes share the GPU.
            elif options.job == "profile":
                profile(name, case)
            else:
                with options.results.open("a") as results:
                    print(measure(name, case, options.device).to_json(), file=results)
        except Exception:
            failures += 1
            print(name, traceback.format_exc(), sep="\n", flush=True)
    print(
        f"{len(chosen) - failures} of {len(chosen)} cases, on {elements * 4 / 2**20:.0f} MiB each"
    )
    return 1 if failures or not (chosen or first) else 0


if __name__ == "__main__":
    sys.exit(main())
