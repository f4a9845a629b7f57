"""`gradients` and the tape on modules that DDP or FSDP wraps."""

import warnings

import pytest
import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.nn.parallel import DistributedDataParallel

import tfgrad_torch as tg


def local_batch():
    return torch.full((1, 2), dist.get_rank() + 1.0)


def by_tape(model, x, sources):
    with tg.GradientTape() as tape:
        loss = model(x).sum()
    return tape.gradient(loss, sources)


def by_gradients(model, x, sources):
    return tg.gradients(model(x).sum(), sources)


def under_ddp(differentiate):
    def said(*args):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            (grad,) = differentiate(*args)
        return grad.tolist(), [(str(w.message), w.filename) for w in caught]

    layer, x = nn.Linear(2, 1), local_batch().requires_grad_()
    unwrapped = said(layer, x, [layer.weight])
    model = DistributedDataParallel(layer)
    with model.no_sync():
        unsynced = said(model, x, [layer.weight])
    return unwrapped, unsynced, said(model, x, [x]), said(model, x, [layer.weight])


@pytest.mark.parametrize("differentiate", [by_tape, by_gradients])
def test_only_the_parameters_of_a_syncing_ddp_module_warn(ranks, differentiate):
    for rank, (*quiet, (grad, caught)) in enumerate(ranks.run(under_ddp, differentiate)):
        assert [said for _, said in quiet] == [[], [], []]
        assert grad == [[rank + 1] * 2]
        ((message, file),) = caught
        assert "this rank's alone" in message and file == __file__


def documented_loop():
    model = DistributedDataParallel(nn.Linear(2, 1))
    x = local_batch()
    with tg.GradientTape():
        with tg.GradientTape() as inner:
            inner.watch(x)
            y = model(x)
        loss = y.sum() + inner.gradient(y, x).sum()
    loss.backward()
    return model.module.weight.grad.tolist()


def test_backward_after_a_tape_averages(ranks):
    assert ranks.run(documented_loop) == [[[1.5 + 1] * 2]] * 2


def under_fsdp(differentiate):
    model = nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 2))
    slope = (model[1].weight @ model[0].weight).sum(0, keepdim=True).detach()
    mesh = init_device_mesh("cpu", (2,))
    fully_shard(model[0], mesh=mesh)
    fully_shard(model, mesh=mesh)
    x = local_batch().requires_grad_()
    sharded = list(model.parameters())
    torch.testing.assert_close(differentiate(model, x, [x])[0], slope)
    for sources in (sharded[:1], sharded[2:], model[1].parameters()):
        with pytest.raises(RuntimeError, match=r"parameters of an FSDP module.*loss\.backward\(\)"):
            differentiate(model, x, sources)


@pytest.mark.parametrize("differentiate", [by_tape, by_gradients])
def test_the_parameters_of_an_fsdp_module_are_refused_but_not_its_inputs(ranks, differentiate):
    ranks.run(under_fsdp, differentiate)
