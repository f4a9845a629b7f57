"""What the ranks do with a ported model. It is apart from its tests, which import TensorFlow."""

import copy

import torch
import torch.distributed as dist
from torch.distributed.fsdp import fully_shard

import tfgrad_torch as tg
from examples.distributed import WRAPPERS
from tfgrad_torch._core.distributed.dtensors import whole


def trained_weights(port, batches, wrapper=None):
    port = copy.deepcopy(port)
    model = WRAPPERS[wrapper](port) if wrapper else port
    optimizer = tg.keras.optimizers.AdamW(port.parameters(), 0.05, global_clipnorm=0.1)
    for batch in batches:
        optimizer.zero_grad()
        result, losses = model(
            batch.chunk(2)[dist.get_rank()] if wrapper else batch, return_losses=True
        )
        (torch.sin(result).mean() + sum(losses)).backward()
        optimizer.step()
    return {name: whole(weight.detach()) for name, weight in port.named_parameters()}


def gradients_by_block(port, batch, sharded=True):
    """Of a port with modules. Every rank has the whole batch, so their mean is one's own."""
    port = copy.deepcopy(port).double().eval()
    if sharded:
        blocks = port.blocks if hasattr(port, "blocks") else [port.first, port.second]
        for block in [*blocks, port]:
            fully_shard(block)
    port(batch).sin().sum().backward()
    return {name: whole(weight.grad).to_dense() for name, weight in port.named_parameters()}


class _Student(torch.nn.Module):
    def __init__(self, teacher):
        super().__init__()
        self.teacher, self.head = teacher, torch.nn.Linear(3, 1)
        self.register_buffer("own", torch.zeros(1))

    def forward(self, x):
        return self.head(self.teacher(x) if dist.get_rank() else x)


def buffers_after_ranks_part(port, compiled):
    """Each rank adds its number to every buffer, before DDP and again after the first step."""
    student = _Student(copy.deepcopy(port))
    model, found = None, []
    for _ in range(2):
        for buffer in student.buffers():
            buffer += dist.get_rank()
        if model is None:
            model = torch.nn.parallel.DistributedDataParallel(student)
            model = torch.compile(model, backend="aot_eager") if compiled else model
        model(torch.ones(2, 3)).sum().backward()
        found.append({name: buffer.clone() for name, buffer in student.named_buffers()})
    return found


def results_of_uneven_inputs(port):
    """The first rank has no batch, and the second has three."""
    model = torch.nn.parallel.DistributedDataParallel(_Student(copy.deepcopy(port)))
    results = []
    with model.join():
        for _ in range(3 * dist.get_rank()):
            result = model(torch.ones(2, 3))
            result.sum().backward()
            results.append(result.detach())
    return results


def mirrored_steps(port, batches, compiled=False):
    """This rank's result for each batch of pairs, and its state afterwards."""
    port = copy.deepcopy(port)  # The ranks were sent the same shared memory.
    model = torch.nn.parallel.DistributedDataParallel(port)
    model = torch.compile(model, backend="aot_eager") if compiled else model
    results = []
    for pair in batches:
        result = model(pair[dist.get_rank()])
        result.sum().backward()
        results.append(result.detach())
    return results, port.state_dict()
