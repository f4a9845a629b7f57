"""What PyTorch code expects of any optimizer. PyTorch's own run each test too, as its check."""

import copy
import io
import pickle

import pytest
import torch
import torch.distributed.checkpoint as dcp
from torch import nn
from torch.distributed.checkpoint.state_dict import (
    StateDictOptions,
    get_optimizer_state_dict,
    set_optimizer_state_dict,
)
from torch.optim import lr_scheduler
from torch.optim.optimizer import (
    register_optimizer_step_post_hook,
    register_optimizer_step_pre_hook,
)

import tfgrad_torch as tg
from tests.running import assert_same_bits

optimizers = tg.keras.optimizers
pytestmark = pytest.mark.filterwarnings("ignore:torch.distributed is disabled")


def several(params):
    groups = list(params)
    first, second = (groups[:1], groups[1:]) if len(groups) > 1 else (groups, [])
    rest = [optimizers.SGD(second, 0.1, 0.5)] if second else []
    return optimizers.MultiOptimizer([optimizers.Adam(first, 0.1), *rest])


WITH_MOMENTUM = {
    "PyTorch's Adam": lambda params: torch.optim.Adam(params, 0.1),
    "PyTorch's SGD": lambda params: torch.optim.SGD(params, 0.1),
    "SGD": lambda params: optimizers.SGD(params, 0.1),
    "Nadam": lambda params: optimizers.Nadam(params, 0.1, use_ema=True),
    "legacy Adam": lambda params: optimizers.legacy.Adam(params, 0.1),
    "v1 Adam": lambda params: tg.v1.train.AdamOptimizer(params, 0.1),
    "Muon": lambda params: optimizers.Muon(params, 0.1, exclude_embeddings=False),
    "loss scale": lambda params: optimizers.LossScaleOptimizer(optimizers.Adam(params, 0.1), 3, 2),
    "several": several,
}
MAKERS = WITH_MOMENTUM | {
    "scheduled": lambda params: optimizers.Adam(params, optimizers.schedules.CosineDecay(0.1, 9)),
    "Adafactor": lambda params: optimizers.Adafactor(params, 0.1),
}


@pytest.fixture(params=MAKERS)
def make(request):
    return MAKERS[request.param]


def new_model():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(3, 2), nn.Linear(2, 2))


def backward(model, optimizer):
    optimizer.zero_grad()
    loss = model(torch.ones(3)).sin().sum()
    getattr(optimizer, "scale_loss", lambda loss: loss)(loss).backward()
    return loss


def train(model, optimizer, steps=2, scheduler=None):
    for _ in range(steps):
        backward(model, optimizer)
        optimizer.step()
        if scheduler:
            scheduler.step()
    return [weight.detach().clone() for weight in model.parameters()]


def started(make):
    """A model and its optimizer after three steps, and a copy of the model with a new one."""
    model = new_model()
    optimizer = make(model.parameters())
    train(model, optimizer, 3)
    optimizer.zero_grad()
    twin = copy.deepcopy(model)
    return (model, optimizer), (twin, make(twin.parameters()))


def through_a_file(state):
    file = io.BytesIO()
    torch.save(state, file)
    return torch.load(io.BytesIO(file.getvalue()), weights_only=True)


def test_state_loads_again_and_again_and_is_left_as_it_was(make):
    old, new = started(make)
    state = through_a_file(old[1].state_dict())
    for _ in range(2):
        new[1].load_state_dict(state)
        new[1].load_state_dict(new[1].state_dict())
    assert str(state) == str(old[1].state_dict()) == str(new[1].state_dict())
    new = pickle.loads(pickle.dumps(copy.deepcopy(new)))
    new[1].load_state_dict(state)
    assert_same_bits(train(*new), train(*old))


@pytest.mark.parametrize("option", ["strict", "flatten_optimizer_state_dict", "cpu_offload"])
def test_a_distributed_checkpoint(make, option, tmp_path):
    (old, new), options = started(make), StateDictOptions(**{option: True})
    dcp.save(get_optimizer_state_dict(*old, options=options), checkpoint_id=tmp_path)
    state = get_optimizer_state_dict(*new, options=options)
    dcp.load(state, checkpoint_id=tmp_path)
    set_optimizer_state_dict(*new, state, options=options)
    assert_same_bits(train(*new), train(*old))


def test_the_users_own_entries_are_kept(make):
    def made(model):
        return make([{"params": layer.parameters(), "tag": i} for i, layer in enumerate(model)])

    model, twin = new_model(), new_model()
    optimizer, other = made(model), made(twin)
    train(model, optimizer)
    optimizer.param_groups[1]["note"] = [1, "a"]
    optimizer.state[model[0].weight]["own"] = torch.ones(5)
    other.load_state_dict(through_a_file(optimizer.state_dict()))
    train(twin, other)
    assert [(g["tag"], g.get("note")) for g in other.param_groups] == [(0, None), (1, [1, "a"])]
    assert other.state[twin[0].weight]["own"].tolist() == [1] * 5


def test_hooks_adapt_the_state_and_run_once_in_order(make):
    (old, new), calls = started(make), []
    old[1].register_state_dict_pre_hook(lambda _: calls.append("save"))
    old[1].register_state_dict_post_hook(lambda _, state: {"wrapped": through_a_file(state)})
    new[1].register_load_state_dict_pre_hook(lambda _, state: state["wrapped"])
    new[1].register_load_state_dict_post_hook(lambda _: calls.append("load"))
    new[1].register_step_pre_hook(lambda *_: calls.append("before"))
    new[1].register_step_post_hook(lambda *_: calls.append("after"))
    new[1].load_state_dict(old[1].state_dict())
    assert_same_bits(train(*new, 1), train(*old, 1))
    assert calls == ["save", "load", "before", "after"]


@pytest.mark.parametrize("is_global", [False, True])
@pytest.mark.parametrize("when", ["pre", "post"])
def test_any_step_hook_runs_by_itself(make, when, is_global):
    (model, optimizer), calls = started(make)[1], []
    everywhere = {
        "pre": register_optimizer_step_pre_hook,
        "post": register_optimizer_step_post_hook,
    }
    register = everywhere[when] if is_global else getattr(optimizer, f"register_step_{when}_hook")
    with register(lambda stepping, *_: calls.append(stepping)):
        train(model, optimizer, 1)
    assert calls == [optimizer]


def test_a_profiler_sees_the_step(make):
    model, optimizer = started(make)[1]
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        train(model, optimizer, 1)
    label = f"Optimizer.step#{type(optimizer).__name__}.step"
    assert label in [event.name for event in profile.events()]


def test_a_closure_runs_with_gradients_on_and_gives_the_result(make):
    old, new = started(make)
    new[1].load_state_dict(through_a_file(old[1].state_dict()))
    expected = old[0](torch.ones(3)).sin().sum()
    with torch.no_grad():
        assert new[1].step(lambda: backward(*new)) == expected
    assert_same_bits(train(*new, 0), train(*old, 1))


def test_a_group_joins_after_a_load_and_a_frozen_weight_may_thaw(make):
    model = new_model()
    model[0].weight.requires_grad_(False)
    optimizer = make([{"params": model[0].named_parameters()}])
    before = train(model, optimizer)
    optimizer.load_state_dict(optimizer.state_dict())
    optimizer.add_param_group({"params": model[1].named_parameters()})
    model[0].weight.requires_grad_()
    assert not any(map(torch.equal, before, train(model, optimizer)))
    assert optimizer.param_groups[1]["param_names"] == ["weight", "bias"]
    assert "Parameter Group 1" in repr(optimizer)
    optimizer.load_state_dict(optimizer.state_dict())


def test_a_lazy_module_gets_its_shapes_later(make):
    model = nn.LazyLinear(2)
    optimizer = make(model.parameters())
    assert not any(map(torch.equal, train(model, optimizer, 1), train(model, optimizer, 1)))


def test_bad_parameters_and_state_of_another_size(make):
    model = new_model()
    weight = model[0].weight
    optimizer = make([weight])
    for error, call in [
        (TypeError, lambda: optimizer.add_param_group([model[0].bias])),
        (TypeError, lambda: optimizer.add_param_group({"params": {model[0].bias}})),
        (ValueError, lambda: optimizer.add_param_group({"params": [weight]})),
        (ValueError, lambda: optimizer.add_param_group({"params": [weight * 2]})),
        (ValueError, lambda: optimizer.load_state_dict(make(model.parameters()).state_dict())),
    ]:
        with pytest.raises(error):
            call()
    assert len(optimizer.param_groups) == 1


SCHEDULERS = {
    "OneCycleLR": lambda optimizer: lr_scheduler.OneCycleLR(optimizer, 0.1, 10),
    "CyclicLR": lambda optimizer: lr_scheduler.CyclicLR(optimizer, 0.01, 0.1, 2),
    "SWALR": lambda optimizer: torch.optim.swa_utils.SWALR(optimizer, 0.01),
}


@pytest.mark.filterwarnings("error::UserWarning:torch.optim")
@pytest.mark.parametrize("attach", SCHEDULERS.values(), ids=SCHEDULERS)
@pytest.mark.parametrize("make", WITH_MOMENTUM.values(), ids=WITH_MOMENTUM)
def test_a_run_with_a_scheduler_resumes(make, attach):
    old, new = [(model, make(model.parameters())) for model in (new_model(), new_model())]
    first, second = attach(old[1]), attach(new[1])
    train(*old, 3, first)
    for source, target in [(old[0], new[0]), (old[1], new[1]), (first, second)]:
        target.load_state_dict(copy.deepcopy(source.state_dict()))
    assert_same_bits(train(*new, 3, second), train(*old, 3, first))


def test_one_cycle_moves_adams_momentum_as_it_does_pytorchs():
    def run(make):
        model = new_model().double()
        model.register_forward_pre_hook(lambda _, args: args[0].double())
        optimizer = make(model.parameters())
        return train(model, optimizer, 9, lr_scheduler.OneCycleLR(optimizer, 0.1, 10))

    ours = run(lambda params: optimizers.Adam(params, epsilon=0))
    # Ours rounds the rate and the betas to float32.
    torch.testing.assert_close(ours, run(lambda p: torch.optim.Adam(p, eps=0)), rtol=0, atol=1e-5)
