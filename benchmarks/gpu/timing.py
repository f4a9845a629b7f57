"""Times calls with CUDA events, and says which kernels the time went to."""

import re
import statistics
import time
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

Call = Callable[[], Sequence[Tensor]]
BATCHES, MOST_CALLS, BATCH_MICROSECONDS = 7, 20, 8000


class HostEvent:
    """Stands in for a CUDA event in a rehearsal."""

    def record(self) -> None:
        self.time = time.perf_counter()

    def synchronize(self) -> None:
        """The CPU is never behind."""

    def elapsed_time(self, end: "HostEvent") -> float:
        return (end.time - self.time) * 1000


def new_event(device: str) -> Any:
    return torch.cuda.Event(enable_timing=True) if device == "cuda" else HostEvent()


def batch(call: Call, count: int, device: str) -> float:
    """Microseconds a call. Calls queue up behind an untimed one, as they do in a training loop."""
    start, end = new_event(device), new_event(device)
    call()
    start.record()
    for _ in range(count):
        call()
    end.record()
    end.synchronize()
    return start.elapsed_time(end) * 1000 / count


def microseconds(calls: Sequence[Call], device: str) -> list[float]:
    """The median batch of each call. They take turns, so a drifting clock speed favours none."""
    most = MOST_CALLS if device == "cuda" else 1
    counts = [min(most, 1 + int(BATCH_MICROSECONDS / batch(call, 1, device))) for call in calls]
    rounds = [
        [batch(call, count, device) for call, count in zip(calls, counts, strict=True)]
        for _ in range(BATCHES)
    ]
    return [statistics.median(times) for times in zip(*rounds, strict=True)]


def kernel_times(call: Call) -> str:
    """The kernels of one call on the GPU, in order, each with its microseconds."""
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        call()
        torch.cuda.synchronize()
    events = [e for e in profile.events() or () if e.device_type.name == "CUDA"]
    events.sort(key=lambda event: event.time_range.start)
    wrapping = re.compile(r"void |\(anonymous namespace\)::|run<\d+, |\w+::")
    return ", ".join(
        f"{re.split('[<>( ]', wrapping.sub('', event.name))[0]} {event.time_range.elapsed_us():.0f}"
        for event in events
    )
