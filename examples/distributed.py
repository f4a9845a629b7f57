"""Ports the TensorFlow mixture of experts, and trains it under DDP and under FSDP2.

    torchrun --standalone --nproc-per-node 2 -m examples.distributed

Each rank takes a share of the tokens. An idle expert gets a gradient of zeros, so
`find_unused_parameters` is not needed.
"""

import argparse
import copy
import datetime
import os
from collections.abc import Callable
from typing import Any

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard

import tfgrad_torch as tg
from examples import mixture_of_experts
from examples.training import STEPS, Problem

WRAPPERS: dict[str, Callable[[nn.Module], Any]] = {
    "DDP": nn.parallel.DistributedDataParallel,
    "FSDP2": lambda port: fully_shard(port, mesh=init_device_mesh("cpu", (dist.get_world_size(),))),
}


def ported(problem: Problem) -> nn.Module:
    """A module that maps any number of tokens and labels to their mean loss."""
    import tensorflow as tf

    from examples import mixture_of_experts_tf

    weights = {name: tf.Variable(array, name=name) for name, array in problem.weights.items()}
    specs = [tf.TensorSpec([None, x.shape[1]], x.dtype) for x in problem.data.values()]
    return tg.from_tensorflow(
        lambda tokens, labels: mixture_of_experts_tf.loss(weights, tokens, labels), *specs
    )


def train(port: nn.Module, problem: Problem, wrapper: str | None = None) -> list[float]:
    """The loss over all tokens at each step. With no wrapper, this process trains alone."""
    model = copy.deepcopy(port)
    data = [torch.tensor(array) for array in problem.data.values()]
    ranks, share = 1, 1.0
    if wrapper is not None:
        model, ranks = WRAPPERS[wrapper](model), dist.get_world_size()
        mine = [x.tensor_split(ranks)[dist.get_rank()] for x in data]
        data, share = mine, len(mine[0]) / len(data[0])
    optimizer = problem.make_optimizer(model.parameters())
    losses = []
    for _ in range(STEPS):
        optimizer.zero_grad()
        loss = share * model(*data)
        # Both wrappers average the gradients over the ranks, whose shares may differ in size.
        (ranks * loss).backward()
        optimizer.step()
        total = loss.detach()
        if wrapper is not None:
            dist.all_reduce(total)
        losses.append(total.item())
    return losses


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--init-method", default="env://", help="how the ranks find each other")
    options = parser.parse_args()
    if "RANK" not in os.environ:
        parser.error("start this with torchrun")

    problem = mixture_of_experts.make_problem()
    port = ported(problem)
    alone = torch.tensor(train(port, problem), dtype=torch.float64)
    rank, ranks = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    timeout = datetime.timedelta(seconds=120)
    dist.init_process_group("gloo", options.init_method, timeout, ranks, rank)
    for wrapper in WRAPPERS:
        losses = train(port, problem, wrapper)
        gap = (alone - alone.new_tensor(losses)).abs().max()
        if rank == 0:
            print(f"{wrapper}: last loss {losses[-1]:.6f}, largest gap to one process {gap:.1e}")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
