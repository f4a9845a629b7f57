"""The kernels that a test can run the ops on."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from tfgrad_torch._core.dispatch.binding import NAMESPACE, PORTABLE_KERNELS
from tfgrad_torch._core.dispatch.library import LIBRARY_PATH

from .cuda import emulator


class Rerouted(TorchDispatchMode):
    """Sends each of our ops to `find(name)`, if that gives a kernel."""

    def __init__(self, find):
        super().__init__()
        self.find = find

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        kernel = self.find(func._opname) if func.namespace == NAMESPACE else None
        if kernel is None:
            return func(*args, **(kwargs or {}))
        with self:  # A portable kernel may call other ops.
            return kernel(*args, **(kwargs or {}))


@dataclass(frozen=True)
class Backend:
    name: str
    device: str = "cpu"
    context: Callable = contextlib.nullcontext


CPU = Backend("cpu")
PORTABLE = Backend("portable", context=lambda: Rerouted(PORTABLE_KERNELS.get))
EMULATED = Backend("emulated", context=lambda: Rerouted(emulator.kernels().get))
CUDA = Backend("cuda", "cuda")
CUDA_BACKENDS = [EMULATED] * bool(emulator.LIBRARY_PATH) + [CUDA] * torch.cuda.is_available()
# Without the library, every backend is portable.
BACKENDS = [CPU, *[PORTABLE] * bool(LIBRARY_PATH), *CUDA_BACKENDS]
NATIVE_BACKENDS = [backend for backend in BACKENDS if LIBRARY_PATH and backend is not PORTABLE]
# Other devices serve these with PyTorch's own ops.
CPU_ONLY = {
    "get_rows",
    "put_rows",
    "take_rows",
    "totals",
    "other_products",
    "seed_state",
    "suppress",
}
needs_library = pytest.mark.skipif(not LIBRARY_PATH, reason="it tests the compiled kernels")
