"""Two local gloo ranks that outlive a test, since each takes seconds to start."""

import datetime
import multiprocessing
import os
import pickle
import socket
import traceback

import torch
import torch.distributed as dist

COUNT = 2


def _serve(rank, store, connection):
    os.environ["GLOO_SOCKET_IFNAME"] = next(
        name for _, name in socket.if_nameindex() if name.startswith("lo")
    )
    torch.set_num_threads(1)
    dist.init_process_group("gloo", f"file://{store}", datetime.timedelta(seconds=60), COUNT, rank)
    for function, args in iter(connection.recv, None):
        torch.manual_seed(0)
        try:
            connection.send((pickle.dumps(function(*args)), None))
        except BaseException:
            connection.send((None, traceback.format_exc()))
    dist.destroy_process_group()


class Ranks:
    def __init__(self, store):
        context = multiprocessing.get_context("spawn")
        self._connections, theirs = zip(*[context.Pipe() for _ in range(COUNT)], strict=True)
        self._processes = [
            context.Process(target=_serve, args=(rank, store, theirs[rank]), daemon=True)
            for rank in range(COUNT)
        ]
        for process in self._processes:
            process.start()

    def run(self, function, *args):
        """What `function` returns on each rank."""
        for connection in self._connections:
            connection.send((function, args))
        answers = [connection.recv() for connection in self._connections]
        for _, error in answers:
            assert error is None, error
        return [pickle.loads(result) for result, _ in answers]

    def close(self):
        for connection in self._connections:
            connection.send(None)
        for process in self._processes:
            process.join(30)
