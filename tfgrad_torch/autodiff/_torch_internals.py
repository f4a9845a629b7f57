"""Every private PyTorch name that this package relies on."""

import contextlib
import functools
import logging
import sys
from collections.abc import Callable, Iterator
from typing import Any, ParamSpec, TypeVar

import torch
from torch import Tensor
from torch._compile import _disable_dynamo
from torch._subclasses.fake_tensor import FakeTensor, FakeTensorMode, unset_fake_temporarily
from torch.autograd.graph import Node
from torch.utils import _pytree as pytree

__all__ = [
    "FakeTensor",
    "FakeTensorMode",
    "backward_pass_id",
    "fake_like",
    "fake_tensors",
    "func_transform_is_active",
    "is_vectorised",
    "module_tables",
    "never_compiled",
    "next_node_number",
    "node_number",
    "pytree",
    "unset_fake_temporarily",
    "was_changed_in_place",
]

_P = ParamSpec("_P")
_R = TypeVar("_R")

# These log a traceback before they raise.
_TRACING_LOGGERS = (
    "torch._subclasses.fake_tensor",
    "torch.fx.experimental.recording",
    "torch.fx.experimental.symbolic_shapes",
)


def backward_pass_id() -> int:
    """Tells apart backward passes that run through one node at the same time."""
    return torch._C._current_graph_task_id()


def next_node_number() -> int:
    """The number of the next node that this thread will record. Each thread counts alone."""
    return torch._C._autograd._get_sequence_nr()


def node_number(node: Node) -> int:
    return node._sequence_nr()


def func_transform_is_active() -> bool:
    return torch._C._are_functorch_transforms_active()


def is_vectorised(tensor: Tensor) -> bool:
    """Whether `tensor` is a gradient in a pass with `is_grads_batched=True`."""
    return torch._C._functorch.is_legacy_batchedtensor(tensor)


def was_changed_in_place(tensor: Tensor) -> bool:
    return tensor._version > 0


def module_tables(module: torch.nn.Module) -> list[dict[str, Any]]:
    """The dictionaries that an assignment to an attribute of `module` can land in."""
    tables = vars(module), module._parameters, module._buffers, module._modules
    # A TorchScript module keeps its state in C++.
    return [table for table in tables if isinstance(table, dict)]


def never_compiled(function: Callable[_P, _R]) -> Callable[_P, _R]:
    """Like `torch.compiler.disable`, without importing the compiler, which takes seconds."""
    disabled = _disable_dynamo(function)

    @functools.wraps(function)
    def wrapper(*args: _P.args, **kwargs: _P.kwargs) -> _R:
        return (disabled if "torch._dynamo" in sys.modules else function)(*args, **kwargs)

    return wrapper


@contextlib.contextmanager
def fake_tensors() -> Iterator[FakeTensorMode]:
    """Makes ops give shapes and dtypes only. No kernel runs, and failures are not logged."""
    from torch.fx.experimental.symbolic_shapes import ShapeEnv  # Slow: it imports SymPy.

    def drop(record: logging.LogRecord) -> bool:
        return False

    # The ShapeEnv stands in for data-dependent sizes and for the results of `.item()`.
    mode = FakeTensorMode(
        allow_non_fake_inputs=True,
        allow_fallback_kernels=False,
        shape_env=ShapeEnv(),
        static_shapes=True,
    )
    with contextlib.ExitStack() as stack:
        for logger in map(logging.getLogger, _TRACING_LOGGERS):
            logger.addFilter(drop)
            stack.callback(logger.removeFilter, drop)
        # A fake tensor that escapes must fail when used, not turn real results fake.
        stack.callback(setattr, mode, "allow_non_fake_inputs", False)
        yield stack.enter_context(mode)


def fake_like(mode: FakeTensorMode, tensor: Tensor) -> Tensor:
    """A fake leaf with the metadata of `tensor`, that does not require grad."""
    if type(tensor) in (Tensor, torch.nn.Parameter) and tensor.layout == torch.strided:
        return torch.empty_strided(
            tensor.shape, tensor.stride(), dtype=tensor.dtype, device=tensor.device
        )
    with unset_fake_temporarily():
        detached = tensor.detach()
    return mode.from_tensor(detached)
