"""One peer in a process of its own, so that no thread pool or allocator is shared."""

import importlib
import multiprocessing
import os
import statistics
import time
from collections.abc import Callable
from typing import Any

from .cases import Case, make_inputs
from .model_ops import Array

_PACKAGES = {"TensorFlow": "tensorflow", "XLA": "tensorflow", "torch_scatter": "torch_scatter"}


class _Runner:
    """What a worker's process can be asked."""

    def __init__(self, peer: str) -> None:
        self.peer = peer
        self.step: Callable[[], Any] = list

    def version(self) -> str | None:
        try:
            return str(importlib.import_module(_PACKAGES.get(self.peer, "torch")).__version__)
        except ImportError:
            return None

    def prepare(self, case: Case) -> tuple[bool, Array | None]:
        """Whether the peer has the op, and its forward value."""
        self.step, inputs = list, make_inputs(case)
        framework = "tensorflow" if _PACKAGES.get(self.peer) == "tensorflow" else "torch"
        peers = importlib.import_module(f"{__package__}.{framework}_peers")
        if self.peer == "copy":
            self.step = peers.prepare_copy(case, inputs)
            return True, None
        prepared = peers.prepare(self.peer, case, inputs)
        if prepared is None:
            return False, None
        self.step, value = prepared
        return True, value

    def seconds(self, budget: float) -> float:
        """The median time of a step, over one round that begins with an untimed one."""
        self.step()
        times: list[float] = []
        end = time.perf_counter() + budget
        while not times or time.perf_counter() < end:
            start = time.perf_counter()
            self.step()
            times.append(time.perf_counter() - start)
        return statistics.median(times)

    def peak_bytes(self) -> int:
        from .torch_peers import peak_bytes

        return peak_bytes(self.step)


def _serve(peer: str, connection: Any) -> None:
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ.setdefault("KINETO_LOG_LEVEL", "6")
    # Two of PyTorch's threads that wake on one core spin on each other for whole time slices.
    os.environ.setdefault("OMP_PROC_BIND", "true")
    runner = _Runner(peer)
    for method, args in iter(connection.recv, None):
        connection.send(getattr(runner, method)(*args))


class Worker:
    def __init__(self, peer: str) -> None:
        context = multiprocessing.get_context("spawn")
        self._connection, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(peer, theirs))
        self._process.start()
        self.peer = peer

    def ask(self, method: str, *args: Any) -> Any:
        self._connection.send((method, args))
        try:
            return self._connection.recv()
        except EOFError:
            raise RuntimeError(f"{self.peer} failed in {method}{args}; see above") from None

    def close(self) -> None:
        if self._process.is_alive():
            self._connection.send(None)
        self._process.join()
