"""Two local gloo ranks that outlive a test, since each takes seconds to start."""

import contextlib
import datetime
import functools
import itertools
import multiprocessing
import multiprocessing.connection
import os
import pickle
import re
import socket
import traceback

import torch
import torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import DTensor
from torch.utils._python_dispatch import TorchDispatchMode

COUNT = 2


def _serve(rank, store, connection):
    os.environ["GLOO_SOCKET_IFNAME"] = next(
        name for _, name in socket.if_nameindex() if name.startswith("lo")
    )
    torch.set_num_threads(1)
    dist.init_process_group("gloo", f"file://{store}", datetime.timedelta(seconds=60), COUNT, rank)
    while True:
        function, args = connection.recv()
        torch.manual_seed(0)
        try:
            connection.send((pickle.dumps(function(*args)), None))
        except BaseException:
            connection.send((None, traceback.format_exc()))


class Ranks:
    def __init__(self, folder):
        self._stores = (folder / f"store_{number}" for number in itertools.count())
        self._processes = []

    def _start(self):
        context, store = multiprocessing.get_context("spawn"), next(self._stores)
        self._connections, theirs = zip(*[context.Pipe() for _ in range(COUNT)], strict=True)
        self._processes = [
            context.Process(target=_serve, args=(rank, store, theirs[rank]), daemon=True)
            for rank in range(COUNT)
        ]
        for process in self._processes:
            process.start()

    def run(self, function, *args):
        """What `function` returns on each rank."""
        if not self._processes:
            self._start()
        try:
            for connection in self._connections:
                connection.send((function, args))
            results, waiting = {}, list(self._connections)
            while waiting:
                connection = multiprocessing.connection.wait(waiting)[0]
                waiting.remove(connection)
                results[connection], error = connection.recv()
                assert error is None, error
        except BaseException:
            # The other rank may be waiting in a collective, so the next test gets new ones.
            self.close()
            raise
        return [pickle.loads(results[connection]) for connection in self._connections]

    def close(self):
        for process in self._processes:
            process.kill()
            process.join()
        self._processes = []


@functools.cache
def mesh():
    return init_device_mesh("cpu", (COUNT,))


class _Collectives(TorchDispatchMode):
    def __init__(self, names):
        super().__init__()
        self.names = names

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        if DTensor in types:
            return NotImplemented  # It comes back as ops on plain tensors.
        name = func.name()
        if ("c10d" in name or "_dtensor::" in name) and not re.search("wait|wrap", name):
            self.names.append(name)
        return func(*args, **(kwargs or {}))


@contextlib.contextmanager
def collectives():
    """Yields a list that gets the name of each collective."""
    with _Collectives([]) as mode:
        yield mode.names
