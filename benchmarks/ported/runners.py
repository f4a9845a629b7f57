"""Each way to train a model runs in a process of its own, as it would for a user.

In one process they would share a heap, and one would pay for the pages that another gave back.
"""

import multiprocessing
import pickle
import time
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any

import tensorflow as tf
import torch
import torch.nn.functional as F

import tfgrad_torch as tg

from .by_hand import NETWORKS
from .originals import MODELS, keras

Step = Callable[[], Any]
# A runner that is not one of these is a form of port, perhaps followed by ", compiled".
FUNCTION, XLA, BY_HAND = "tf.function", "XLA", "by hand"
_PROCESSES = multiprocessing.get_context("forkserver")
_PROCESSES.set_forkserver_preload([__name__])


def tensorflow_step(model: Any, batch: Any, is_compiled: bool) -> Step:
    optimizer, x, labels = keras.optimizers.Adam(), tf.constant(batch), tf.range(len(batch))
    optimizer.build(model.trainable_variables)

    def step() -> Any:
        with tf.GradientTape() as tape:
            losses = tf.nn.sparse_softmax_cross_entropy_with_logits(labels, model(x, training=True))
            loss = tf.reduce_mean(losses)
        optimizer.apply(tape.gradient(loss, model.trainable_variables))
        return loss

    function = tf.function(step, jit_compile=is_compiled, autograph=False)
    return lambda: function().numpy()


def port_step(port: Any, batch: Any, is_compiled: bool) -> Step:
    optimizer = tg.compat(tf.__version__).keras.optimizers.Adam(port.parameters())
    model = torch.compile(port, fullgraph=True) if is_compiled else port
    x, labels = torch.tensor(batch), torch.arange(len(batch))

    def step() -> None:
        optimizer.zero_grad()
        tg.nn.sparse_softmax_cross_entropy_with_logits(labels, model(x)).mean().backward()
        optimizer.step()

    return step


def by_hand_step(model: torch.nn.Module, batch: Any) -> Step:
    optimizer = torch.optim.Adam(model.parameters(), fused=True)
    x, labels = torch.tensor(batch), torch.arange(len(batch))

    def step() -> None:
        optimizer.zero_grad()
        F.cross_entropy(model(x), labels).backward()
        optimizer.step()

    return step


def seconds(step: Step) -> float:
    start = time.perf_counter()
    step()
    return time.perf_counter() - start


def _serve(parent: Connection, name: str, runner: str, batch: Any, port: bytes) -> None:
    if runner in (FUNCTION, XLA):
        step = tensorflow_step(MODELS[name]()[0], batch, runner == XLA)
    elif runner == BY_HAND:
        step = by_hand_step(NETWORKS[name](), batch)
    else:
        step = port_step(pickle.loads(port), batch, runner.endswith("compiled"))
    while parent.recv():
        parent.send(seconds(step))


class Runner:
    def __init__(self, name: str, runner: str, batch: Any, port: Any) -> None:
        self._pipe, theirs = _PROCESSES.Pipe()
        arguments = theirs, name, runner, batch, pickle.dumps(port)
        self._process = _PROCESSES.Process(target=_serve, args=arguments)
        self._process.start()

    def step(self) -> float:
        """The seconds that one more step takes."""
        self._pipe.send(True)
        taken: float = self._pipe.recv()
        return taken

    def close(self) -> None:
        self._pipe.send(False)
        self._process.join()
