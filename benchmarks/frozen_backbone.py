"""A DDP step of a port with a frozen backbone: `python -m benchmarks.frozen_backbone`.

DDP broadcasts a module's buffers before each forward pass, and a frozen weight is one. Two gloo
ranks on this machine time the same step with and without `broadcast_buffers=False`.
"""

import copy
import os
import socket
import tempfile
import warnings
from collections.abc import Callable
from typing import Any

import torch
import torch.distributed as dist
from torch import nn
from torch.multiprocessing.spawn import spawn
from torch.nn.parallel import DistributedDataParallel

import tfgrad_torch as tg

from .optimizers import medians
from .race.report import table, target

RANKS, BATCH = 2, 8
# The shape of one input.
BACKBONES = {"four layers of 2,048": (2048,), "MobileNetV2": (32, 32, 3)}


def ported(name: str) -> nn.Module:
    import tensorflow as tf  # The ranks do without it.

    keras, shape = tf.keras, BACKBONES[name]
    if name == "MobileNetV2":
        backbone = keras.applications.MobileNetV2(shape, 1.0, False, None, pooling="avg")
    else:
        backbone = keras.Sequential([keras.layers.Dense(2048, "relu") for _ in range(4)])
    backbone.trainable = False
    model = keras.Sequential([keras.Input(shape), backbone, keras.layers.Dense(10)])
    return tg.from_tensorflow(model)


def training_step(port: nn.Module, shape: tuple[int, ...], **options: Any) -> Callable[[], None]:
    model = DistributedDataParallel(copy.deepcopy(port), **options)
    optimizer, batch = tg.keras.optimizers.SGD(model.parameters()), torch.rand(BATCH, *shape)

    def step() -> None:
        optimizer.zero_grad()
        model(batch).square().mean().backward()
        optimizer.step()

    return step


def run_rank(rank: int, folder: str, ports: dict[str, nn.Module]) -> None:
    loopback = next(name for _, name in socket.if_nameindex() if name.startswith("lo"))
    os.environ["GLOO_SOCKET_IFNAME"] = loopback
    torch.set_num_threads(1)
    warnings.filterwarnings("ignore", "`broadcast_buffers` is deprecated")
    dist.init_process_group("gloo", f"file://{folder}/store", world_size=RANKS, rank=rank)
    rows, ratios = [], []
    for name, port in ports.items():
        steps = {
            "default": training_step(port, BACKBONES[name]),
            "without": training_step(port, BACKBONES[name], broadcast_buffers=False),
        }
        times = medians(steps, 101)
        ratios.append(times["default"] / times["without"])
        rows.append([name, *(f"{1e3 * t:.1f}" for t in times.values()), f"{ratios[-1]:.2f}×"])
    if rank == 0:
        print(table(["frozen, ms a step", "default", "broadcast_buffers=False", "ratio"], rows))
        print(target("The default's time, at worst", max(ratios), 1.1, at_most=True))
    dist.destroy_process_group()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        arguments = temporary, {name: ported(name) for name in BACKBONES}
        spawn(run_rank, arguments, RANKS)
