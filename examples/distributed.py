"""Trains the mixture of experts under DistributedDataParallel, on a share of the tokens each.

    torchrun --standalone --nproc-per-node 2 -m examples.distributed

An idle expert gets a gradient of zeros, so `find_unused_parameters` is not needed.
"""

import argparse
import datetime
import os
import pickle
from pathlib import Path

import torch
import torch.distributed as dist
from torch import Tensor, nn

from examples import mixture_of_experts
from examples.training import STEPS, Problem, Step, largest_gaps, train


class Mixture(nn.Module):
    def __init__(self, problem: Problem) -> None:
        super().__init__()
        self.weights = nn.ParameterDict({k: torch.tensor(w) for k, w in problem.weights.items()})

    def forward(self, tokens: Tensor, labels: Tensor) -> Tensor:
        return mixture_of_experts.loss(dict(self.weights), tokens, labels)

    def count_tokens(self, tokens: Tensor) -> list[int]:
        """How many of them each expert gets."""
        _, experts = mixture_of_experts.route(dict(self.weights), tokens)
        return experts.flatten().bincount(minlength=mixture_of_experts.EXPERTS).tolist()


def train_share(problem: Problem) -> tuple[list[Step], list[list[int]]]:
    """The steps as all ranks see them, and the tokens of each expert on this rank at each."""
    rank, ranks = dist.get_rank(), dist.get_world_size()
    tokens, labels = (
        torch.tensor(problem.data[name]).tensor_split(ranks)[rank] for name in ("tokens", "labels")
    )
    # DDP averages over the ranks, whose shares may differ in size.
    scale = ranks * len(tokens) / len(problem.data["tokens"])
    mixture = Mixture(problem)
    model = nn.parallel.DistributedDataParallel(mixture)
    optimizer = problem.make_optimizer(model.parameters())
    history, loads = [], []
    for _ in range(STEPS):
        loads.append(mixture.count_tokens(tokens))
        optimizer.zero_grad()
        loss = scale * model(tokens, labels)
        loss.backward()
        optimizer.step()
        total = loss.detach().clone()
        dist.all_reduce(total)
        gradients = {name: w.grad.numpy().copy() for name, w in mixture.weights.items()}
        history.append(Step(total.item() / ranks, gradients))
    return history, loads


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--init-method", default="env://", help="how the ranks find each other")
    parser.add_argument("--save", type=Path, help="a folder for each rank's record of its steps")
    options = parser.parse_args()
    if "RANK" not in os.environ:
        parser.error("start this with torchrun")

    rank, ranks = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    timeout = datetime.timedelta(seconds=60)
    dist.init_process_group("gloo", options.init_method, timeout, ranks, rank)
    problem = mixture_of_experts.make_problem()
    history, loads = train_share(problem)
    dist.destroy_process_group()

    if options.save:
        (options.save / f"rank_{rank}.pickle").write_bytes(pickle.dumps((history, loads)))
    gaps = largest_gaps(history, train(mixture_of_experts.loss, problem))
    print(
        f"rank {rank}: tokens of each expert at the last step {loads[-1]}; "
        f"largest gap to one process: loss {gaps[0]:.1e}, gradients {gaps[1]:.1e}"
    )


if __name__ == "__main__":
    main()
