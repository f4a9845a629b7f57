"""Ops that run a function eagerly inside a compiled graph, for what the compiler traces badly.

The forward op runs the function under autograd, keeps that little graph, and gives out a ticket for
it. The backward op runs the function again if the graph is gone, so a ticket only ever saves time.
No exported program holds these ops, so their schemas are free to change.
"""

import itertools
import weakref
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import torch
from torch import Tensor

from .. import torch_internals as internals
from .compile_cache import tag_compiled_code

# From options and tensors to results that all depend on those. It must draw no random numbers.
Function: TypeAlias = Callable[[str, Sequence[Any]], Sequence[Tensor]]
# The ops take the tensors that are there, and a letter for each that says what it is.
_ABSENT, _CONSTANT, _DIFFERENTIATED = "acd"


class _Graph(NamedTuple):
    inputs: list[Tensor]
    outputs: Sequence[Tensor]


# By name: the function, and one that only makes empty results.
_FUNCTIONS: dict[str, tuple[Function, Function]] = {}
GRAPHS: dict[int, _Graph] = {}
_NUMBERS = itertools.count()


def define_eager_op(name: str, function: Function, fake: Function) -> None:
    _FUNCTIONS[name] = function, fake


def call_eager_op(name: str, options: str, tensors: Sequence[Tensor | None]) -> list[Tensor]:
    roles = "".join([_role(x) for x in tensors])
    results: list[Tensor] = _forward(name, options, roles, [x for x in tensors if x is not None])
    return results[:-1]


def _role(x: Tensor | None) -> str:
    if x is None:
        return _ABSENT
    return _DIFFERENTIATED if x.requires_grad and torch.is_grad_enabled() else _CONSTANT


def _in_places(roles: str, tensors: Sequence[Tensor]) -> list[Tensor | None]:
    present = iter(tensors)
    return [None if role == _ABSENT else next(present) for role in roles]


def _needs(roles: str) -> list[bool]:
    return [role == _DIFFERENTIATED for role in roles if role != _ABSENT]


def _copies(tensors: Sequence[Tensor]) -> list[Tensor]:
    """The compiler reuses the memory of an op's arguments and results as it sees fit."""
    return [x.detach().clone(memory_format=torch.contiguous_format) for x in tensors]


def _take(number: int) -> _Graph | None:
    return GRAPHS.pop(number, None)


def _recorded(name: str, options: str, roles: str, tensors: Sequence[Tensor]) -> _Graph:
    copies = _copies(tensors)
    inputs = [x.requires_grad_() for x in itertools.compress(copies, _needs(roles))]
    return _Graph(inputs, _FUNCTIONS[name][0](options, _in_places(roles, copies)))


@torch.library.custom_op(
    "tfgrad_eager::forward", mutates_args=(), tags=(torch.Tag.cudagraph_unsafe,)
)
def _forward(name: str, options: str, roles: str, tensors: list[Tensor]) -> list[Tensor]:
    number = next(_NUMBERS)
    ticket = torch.tensor(number, device="cpu")
    # A checkpoint or an offloader is there to keep less.
    if _DIFFERENTIATED not in roles or internals.saved_tensors_are_hooked():
        with torch.no_grad(), internals.autocast_disabled():
            return [*_copies(_FUNCTIONS[name][0](options, _in_places(roles, tensors))), ticket]
    with internals.recording_inside_kernel():
        graph = GRAPHS[number] = _recorded(name, options, roles, tensors)
    weakref.finalize(ticket.untyped_storage(), _take, number)
    return [*_copies(graph.outputs), ticket]


@_forward.register_fake
def _(name: str, options: str, roles: str, tensors: list[Tensor]) -> list[Tensor]:
    tag_compiled_code()
    results = _FUNCTIONS[name][1](options, _in_places(roles, tensors))
    return [*results, torch.empty((), dtype=torch.int64, device="cpu")]


@torch.library.custom_op(
    "tfgrad_eager::backward", mutates_args=(), tags=(torch.Tag.cudagraph_unsafe,)
)
def _backward(
    name: str, options: str, roles: str, tensors: list[Tensor], ticket: Tensor, grads: list[Tensor]
) -> list[Tensor]:
    with internals.recording_inside_kernel():
        inputs, outputs = _take(int(ticket)) or _recorded(name, options, roles, tensors)
        return _copies(torch.autograd.grad(outputs, inputs, grads, materialize_grads=True))


@_backward.register_fake
def _(
    name: str, options: str, roles: str, tensors: list[Tensor], ticket: Tensor, grads: list[Tensor]
) -> list[Tensor]:
    return [x.new_empty(x.shape) for x in itertools.compress(tensors, _needs(roles))]


def _save(ctx: Any, inputs: Any, output: list[Tensor]) -> None:
    ctx.name, ctx.options, ctx.roles, tensors = inputs
    ctx.save_for_backward(*tensors, output[-1])


def _pull_back(ctx: Any, grads: list[Tensor]) -> tuple[None, None, None, list[Tensor | None]]:
    *tensors, ticket = ctx.saved_tensors
    found = iter(_backward(ctx.name, ctx.options, ctx.roles, tensors, ticket, grads[:-1]))
    return None, None, None, [next(found) if needs else None for needs in _needs(ctx.roles)]


_forward.register_autograd(_pull_back, setup_context=_save)
