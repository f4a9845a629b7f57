"""Every private PyTorch name that this package relies on."""

import contextlib
import functools
import importlib
import inspect
import logging
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any, ParamSpec, TypeVar

import torch
from torch import Tensor
from torch._compile import _disable_dynamo
from torch._subclasses.fake_tensor import FakeTensor as FakeTensor
from torch._subclasses.fake_tensor import FakeTensorMode as FakeTensorMode
from torch._subclasses.fake_tensor import is_fake as is_fake
from torch._subclasses.fake_tensor import unset_fake_temporarily as unset_fake_temporarily
from torch._subclasses.functional_tensor import FunctionalTensorMode as FunctionalTensorMode
from torch.autograd import forward_ad
from torch.autograd.graph import Node
from torch.optim.optimizer import _global_optimizer_post_hooks, _global_optimizer_pre_hooks
from torch.utils import _pytree
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.checkpoint import CheckpointFunction

_P = ParamSpec("_P")
_R = TypeVar("_R")

pytree = _pytree
TreeSpec = _pytree.TreeSpec

# The dispatcher.

below_autograd = torch._C._AutoDispatchBelowAutograd
autocast_disabled = torch._C._DisableAutocast
autocast_is_enabled_off_mps = torch._C._is_any_autocast_enabled
dispatch_modes_disabled = torch._C._DisableTorchDispatch
function_modes_disabled = torch._C.DisableTorchFunction
has_kernel = torch._C._dispatch_has_kernel_for_dispatch_key
# Calls a function when CUDA starts in this process, or at once if it has.
when_cuda_starts = torch.cuda._lazy_call


# Dynamo cannot trace this one.
jit_tracer_is_active = torch._C._is_tracing


def is_jit_tracing() -> bool:
    return not torch.compiler.is_dynamo_compiling() and jit_tracer_is_active()


def bare_kernel(op: Any) -> Callable[..., Any]:
    """A dispatcher op without its Python wrapper."""
    return op._op


def quick_apply(
    cls: type[torch.autograd.Function],
    run: Callable[..., Any],
    save: Callable[..., Sequence[Tensor]],
) -> Callable[..., Any]:
    """`cls.apply` outside torch.func, as a twin class without the layers that only that needs.

    On small tensors those layers would cost more than the op.
    """
    backward = cls.backward

    def forward(ctx: Any, *inputs: Any) -> Any:
        output = run(*inputs)
        ctx.materialize_grads = False
        ctx.to_save = ctx.saved_for_forward = tuple(save(ctx, output, *inputs))
        return output

    members = {
        "forward": staticmethod(forward),
        "setup_context": staticmethod(torch.autograd.Function.setup_context),
    }
    twin: Any = type(cls.__name__, (cls,), members)
    twin._backward_cls.apply = lambda ctx, *grads: backward(ctx, *grads)
    return super(torch.autograd.Function, twin).apply


def bare_function(
    name: str, forward: Callable[..., Any], backward: Callable[..., Any]
) -> Callable[..., Any]:
    """The `apply` of a Function that torch.func never sees, without the layers for that."""
    members = {"forward": staticmethod(forward), "backward": staticmethod(backward)}
    function: Any = type(name, (torch.autograd.Function,), members)
    function._backward_cls.apply = backward
    return super(torch.autograd.Function, function).apply


_count_dispatch_modes = torch._C._len_torch_dispatch_stack


def dispatcher_intervenes() -> bool:
    """Whether a dispatch mode or autocast is active."""
    return _count_dispatch_modes() > 0 or autocast_is_enabled_off_mps()


def onednn_linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """`F.linear` by oneDNN's matrix product, with no derivative."""
    out: Tensor = torch.ops.mkldnn._linear_pointwise.default(x, weight, bias, "none", [], "")
    return out


# Autograd.

func_transform_is_active = torch._C._are_functorch_transforms_active
# Whether a tensor is a gradient in a pass with `is_grads_batched=True`.
is_vectorised = torch._C._functorch.is_legacy_batchedtensor
forward_mode_enabled = forward_ad._set_fwd_grad_enabled
# Tells apart backward passes that run through one node at the same time.
backward_pass_id = torch._C._current_graph_task_id
# The number of the next node that this thread will record. Each thread counts alone.
next_node_number = torch._C._autograd._get_sequence_nr


# Whether the backward pass that is running will reach a node.
will_run = torch._C._will_engine_execute_node
# Those of an uncoalesced tensor too.
sparse_indices, sparse_values = Tensor._indices, Tensor._values


def gives_sparse_gradient(node: Node) -> bool:
    """Whether `node` is one of PyTorch's embeddings with `sparse=True`."""
    return getattr(node, "_saved_sparse", False)


def forward_mode_is_active() -> bool:
    return forward_ad._current_level >= 0


def is_transformed(tensor: Tensor) -> bool:
    """Whether forward mode, torch.func, TorchScript or a batch of gradients may be at work."""
    return (
        forward_ad._current_level >= 0
        or func_transform_is_active()
        or is_vectorised(tensor)
        or jit_tracer_is_active()
    )


@contextlib.contextmanager
def recording_inside_kernel() -> Iterator[None]:
    """Turns autograd back on in an op's kernel, which runs below it."""
    keys, exclude = torch._C.DispatchKey, torch._C._SetExcludeDispatchKeyGuard
    with (
        exclude(keys.AutogradFunctionality, False),
        exclude(keys.ADInplaceOrView, False),
        torch.enable_grad(),
        autocast_disabled(),
    ):
        yield


def saved_tensors_are_hooked() -> bool:
    return torch._C._autograd._top_saved_tensors_default_hooks(True) is not None


def node_number(node: Node) -> int:
    return node._sequence_nr()


def was_changed_in_place(tensor: Tensor) -> bool:
    return tensor._version > 0


def view_base(tensor: Tensor) -> Tensor | None:
    return tensor._base


# Tells whether two dense tensors share their memory.
storage_id = torch._C._storage_address  # type: ignore[attr-defined]


# Whether a tensor is one of the zeros without memory that some backward passes give.
is_immutable = Tensor._is_zerotensor


class _Idle(torch.autograd.Function):
    pass


def reentrant_checkpoints_exist() -> bool:
    """False only if none does. Each node refers to its class, so no graph need be walked."""
    nodes, idle = (sys.getrefcount(f._backward_cls) for f in (CheckpointFunction, _Idle))
    return nodes != idle


def checkpoint_frame() -> Any:
    """The state of the non-reentrant checkpoint that is running for the first time, or None."""
    pack, _ = torch._C._autograd._top_saved_tensors_default_hooks(False) or (None, None)
    if not getattr(pack, "__qualname__", "").startswith("_checkpoint_hook."):
        return None
    return inspect.getclosurevars(pack).nonlocals.get("frame")


# Distributed training.

# Empty until a process group exists. Testing it costs less than any call.
PROCESS_GROUPS = (
    torch.distributed.distributed_c10d._pg_map if torch.distributed.is_available() else {}
)


def fully_sharded_modules() -> list[Any]:
    fsdp = sys.modules.get("torch.distributed.fsdp")
    if fsdp is None or not PROCESS_GROUPS:
        return []
    modules = list(sys.modules["torch.distributed._composable_state"]._module_state_mapping)
    return [module for module in modules if isinstance(module, fsdp.FSDPModule)]


def precision_policy(module: Any) -> Any:
    return module._get_fsdp_state()._mp_policy


@contextlib.contextmanager
def fsdp_hooks_replaced(module: Any, before: Callable[..., Any]) -> Iterator[None]:
    """Runs `before(module, args, kwargs)` in place of all that FSDP does around a call."""
    saved = []
    for table, new in ((module._forward_pre_hooks, before), (module._forward_hooks, _no_hook)):
        for key, hook in list(table.items()):
            if str(getattr(hook, "__module__", "")).startswith("torch.distributed.fsdp"):
                saved.append((table, key, hook))
                table[key] = new
    try:
        yield
    finally:
        for table, key, hook in saved:
            table[key] = hook


def _no_hook(*args: Any) -> None:
    pass


def parameter_table(module: torch.nn.Module) -> dict[str, Any]:
    return module._parameters


def are_fully_sharded(parameters: Sequence[Tensor]) -> bool:
    """Whether FSDP manages any of `parameters`, in its sharded or its gathered form."""
    sharded = fully_sharded_modules() if parameters else []
    current = {id(parameter) for module in sharded for parameter in module.parameters()}
    return any(
        id(p) in current
        or getattr(p, "_fsdp_flattened", False)
        or (bool(sharded) and hasattr(p, "device_mesh"))
        for p in parameters
    )


def module_tables(module: torch.nn.Module) -> list[dict[str, Any]]:
    """The dictionaries that an assignment to an attribute of `module` can land in."""
    tables = vars(module), module._parameters, module._buffers, module._modules
    # A TorchScript module keeps its state in C++.
    return [table for table in tables if isinstance(table, dict)]


# The compiler.

# Tells the compiler a fact about a size that it only learns as the program runs.
assume = torch._check
# Raises when the program runs, if a tensor is false.
assert_in_graph = torch._assert_async

# These log a traceback before they raise.
TRACING_LOGGERS = [
    logging.getLogger("torch._subclasses.fake_tensor"),
    logging.getLogger("torch.fx.experimental.recording"),
    logging.getLogger("torch.fx.experimental.symbolic_shapes"),
]


def compiler_is_loaded() -> bool:
    return "torch._dynamo" in sys.modules


def _storage_or_id(tensor: Tensor) -> int:
    return id(tensor) if tensor.is_sparse else tensor.untyped_storage()._cdata


def let_inductor_pass_sparse_tensors() -> None:
    """Before torch 2.16, it asks a sparse result for its storage once it has rewritten an input."""
    utilities: Any = sys.modules.get("torch._inductor.fx_utils")
    if utilities is not None and torch.__version__ < "2.16":
        utilities.get_storage = _storage_or_id


def fixed_while_compiling(function: Callable[_P, _R]) -> Callable[_P, _R]:
    """`torch.compiler.assume_constant_result`, without importing the compiler."""
    function._dynamo_marked_constant = True  # type: ignore[attr-defined]
    return function


@fixed_while_compiling
def is_exporting() -> bool:
    """Traced by torch 2.11's Dynamo, PyTorch's own is true under `torch.compile` as well."""
    return torch.compiler.is_exporting()


def never_compiled(function: Callable[_P, _R]) -> Callable[_P, _R]:
    """Like `torch.compiler.disable`, without importing the compiler, which takes seconds."""
    disabled = _disable_dynamo(function)

    @functools.wraps(function)
    def wrapper(*args: _P.args, **kwargs: _P.kwargs) -> _R:
        return (disabled if "torch._dynamo" in sys.modules else function)(*args, **kwargs)

    return wrapper


def known_value(tensor: Tensor) -> Tensor | None:
    """The data of a traced tensor that was computed from constants alone."""
    return getattr(tensor, "constant", None) if isinstance(tensor, FakeTensor) else tensor


def while_loop(cond: Any, body: Any, values: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
    return torch._higher_order_ops.while_loop(cond, body, values)


@fixed_while_compiling
def keep_subgraph_inputs() -> None:
    """Stops Inductor from overwriting the inputs of a loop or branch in a backward pass.

    It numbers them as it does the outer graph's, and so takes some for buffers that were donated.
    """
    graphs: Any = importlib.import_module("torch._inductor.graph")
    graphs.SubgraphLowering.bw_donated_idxs = property(lambda _: None, lambda _, value: None)


def scan(turn: Any, start: tuple[Tensor, ...], rows: tuple[Tensor, ...]) -> Any:
    keep_subgraph_inputs()
    return torch._higher_order_ops.scan(turn, start, rows)


def _translator() -> Any:
    return sys.modules["torch._dynamo.symbolic_convert"].InstructionTranslator.current_tx()


@fixed_while_compiling
def forbids_graph_breaks() -> bool:
    """Whether Dynamo, which is tracing the caller, has to make one graph."""
    return _translator().one_graph


def _example(node: torch.fx.Node) -> Any:
    return node.meta.get("example_value")


@fixed_while_compiling
def subgraph_takes_complex() -> bool:
    """Whether the branch or body that Dynamo is tracing has a complex input."""
    inputs = map(_example, _translator().output.graph.find_nodes(op="placeholder"))
    return any(isinstance(value, Tensor) and value.is_complex() for value in inputs)


@fixed_while_compiling
def subgraph_draws_random_numbers() -> bool:
    """Whether the branch or body that Dynamo is tracing has drawn any so far."""
    output = _translator().output
    with output.fake_mode, output.shape_env.ignore_fresh_unbacked_symbols(), _Draws() as draws:
        # Only a run tells, since dropout and attention draw for some arguments alone.
        for node in filter(_may_draw, output.graph.nodes):
            args, kwargs = torch.fx.node.map_arg((node.args, node.kwargs), _example)
            is_method = isinstance(node.target, str)
            (getattr(Tensor, node.target) if is_method else node.target)(*args, **kwargs)
    return draws.has_drawn


def _may_draw(node: torch.fx.Node) -> bool:
    if node.op not in ("call_function", "call_method"):
        return False
    if getattr(node.target, "__module__", None) == "torch.nn.functional":
        return True
    name = getattr(node.target, "__name__", str(node.target)).partition(".")[0]
    packet: Any = getattr(torch.ops.aten, name, None)
    overloads = [getattr(packet, overload) for overload in getattr(packet, "overloads", list)()]
    return any(torch.Tag.nondeterministic_seeded in overload.tags for overload in overloads)


class _Draws(TorchDispatchMode):
    has_drawn = False

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if torch.Tag.nondeterministic_seeded in func.tags:
            given = {a.name: a.default_value for a in func._schema.arguments}
            given |= dict(zip(given, args, strict=False)) | (kwargs or {})
            switches = [given.get(name, True) for name in ("dropout_p", "train", "training")]
            self.has_drawn |= all(switch is None or switch for switch in switches)
        return func(*args, **(kwargs or {}))


def is_plain_fake(fake: FakeTensor) -> bool:
    """Whether its shape, strides, dtype and device are all that there is to know of it."""
    return not (
        fake.constant is not None
        or fake._has_symbolic_sizes_strides
        or fake.layout is not torch.strided
        or fake.storage_offset()
        or fake.is_conj()
        or fake.is_neg()
    )


def changes_arguments(op: Any) -> bool:
    return isinstance(op, torch._ops.OpOverload) and op._schema.is_mutable


def released_symbols(shape_env: Any) -> bool:
    """Whether it has made any. Its methods have caches, which would then keep it alive."""
    if shape_env.var_to_range:
        worker = getattr(inspect.getmodule(shape_env), "_maybe_evaluate_static_worker", None)
        for method in (worker, *vars(type(shape_env)).values()):
            while method is not None:
                getattr(method, "cache_clear", bool)()
                method = getattr(method, "__wrapped__", None)
    return bool(shape_env.var_to_range)


# Modules.


def active_ddp() -> Any:
    """The `DistributedDataParallel` whose forward pass is running, or None."""
    return torch.nn.parallel.DistributedDataParallel._active_ddp_module


def is_traced_whole(ddp: Any) -> bool:
    """Whether it has the reducer that the compiler can trace. Then it broadcasts no buffers."""
    return getattr(ddp, "_use_python_reducer", False)


def allows_uneven_inputs(ddp: Any) -> bool:
    return ddp._join_config.enable


def leave_out_of_broadcasts(ddp: Any, buffer: str) -> None:
    ddp.parameters_to_ignore.add(buffer)
    ddp.named_module_buffers.pop(buffer, None)
    # DDP looks at this list before it makes it anew, and fails if it then finds it empty.
    ddp.modules_buffers = list(ddp.named_module_buffers.values())


def enclosing_checkpoints() -> Iterator[tuple[Any, bool]]:
    """Each activation checkpoint around the caller, inmost first, and whether it is recomputing.

    A checkpoint is given as an object that lives as long as its graph. Any `autograd.Function`
    counts as one, since that is how the reentrant ones of every library are written.
    """
    has_hooks = torch._C._autograd._top_saved_tensors_default_hooks(False) is not None
    if torch.is_grad_enabled() and not has_hooks and backward_pass_id() == -1:
        return
    # A composable checkpoint has its hooks in place, and no call on the stack.
    seen = checkpoint_frame()
    frame: Any = sys._getframe(1)
    while frame is not None:
        name, found = frame.f_code.co_name, None
        if name in ("forward", "backward") and frame.f_code.co_varnames[:1] == ("ctx",):
            if isinstance(frame.f_locals["ctx"], torch.autograd.function.BackwardCFunction):
                yield frame.f_locals["ctx"], name == "backward"
        elif frame.f_globals is vars(torch.utils.checkpoint):
            if name == "unpack_hook":
                found = frame.f_locals["frame"], True
            elif name == "checkpoint" and "gen" in frame.f_locals:
                found = frame.f_locals["gen"].gi_frame.f_locals["new_frame"], False
        if found is not None:
            if seen is not None and seen is not found[0]:
                yield seen, False
            seen = None
            yield found
        frame = frame.f_back
    if seen is not None:
        yield seen, False


def without_saved_tensor_hooks() -> contextlib.AbstractContextManager[Any]:
    """For `torch.func`, which refuses to run under an activation checkpoint's."""
    return contextlib.nullcontext() if torch.compiler.is_compiling() else _hooks_set_aside()


@contextlib.contextmanager
def _hooks_set_aside() -> Iterator[None]:
    autograd = torch._C._autograd
    with contextlib.ExitStack() as stack:
        while (hooks := autograd._top_saved_tensors_default_hooks(True)) is not None:
            autograd._pop_saved_tensors_default_hooks()
            stack.callback(autograd._push_saved_tensors_default_hooks, *hooks)
        yield


def hooks_before(module: torch.nn.Module) -> Any:
    return module._forward_pre_hooks.values()


def has_call_hooks(module: torch.nn.Module) -> bool:
    tables = ("forward_pre", "forward", "backward_pre", "backward")
    return any(getattr(module, f"_{table}_hooks") for table in tables)


def load_module_by_module(
    root: torch.nn.Module, state: dict[str, Any], metadata: Any, assign: bool
) -> tuple[Any, list[str]]:
    """What `load_state_dict` does, whose own time is the count of children times that of keys.

    Gives the missing and unexpected keys, and the errors.
    """
    keys = torch.nn.modules.module._IncompatibleKeys([], [])
    errors: list[str] = []

    def load(module: torch.nn.Module, own: dict[str, Any], prefix: str) -> None:
        local = {**(metadata or {}).get(prefix[:-1], {}), "assign_to_params_buffers": assign}
        module._load_from_state_dict(own, prefix, local, True, *keys, errors)
        by_child: dict[str, dict[str, Any]] = {}
        for key, value in own.items():
            by_child.setdefault(key[len(prefix) :].partition(".")[0], {})[key] = value
        for name, child in module._modules.items():
            if child is not None:
                load(child, by_child.get(name, {}), f"{prefix}{name}.")
        for hook in module._load_state_dict_post_hooks.values():
            hook(module, keys)

    load(root, state, "")
    return keys, errors


def keep_values(mode: FakeTensorMode, most: int) -> None:
    """Makes `mode` compute with constants of up to `most` elements. By itself it stops at one."""

    def may_turn_const(tensor: Tensor) -> bool:
        is_plain = type(tensor) is Tensor and tensor.layout is torch.strided
        return is_plain and tensor.is_cpu and tensor.numel() <= most

    vars(mode)["may_turn_const"] = may_turn_const


def assertion_token(holds: Tensor, message: str) -> Tensor:
    """An empty tensor that cannot be computed unless `holds`. `torch.jit.trace` records it."""
    return torch.ops.aten._functional_assert_async.msg(holds, message, torch.empty(0, device="cpu"))


@functools.cache
def let_dynamo_trace(recurrent: type[torch.nn.Module]) -> None:
    """Dynamo refuses any subclass of `nn.LSTM`, `nn.GRU` or `nn.RNN`, whatever its `forward` does.

    Its own switch would also make it trace PyTorch's classes, so that is thrown for these alone.
    """
    from torch._dynamo.variables.builder import VariableBuilder

    original = VariableBuilder.wrap_module

    def wrap_module(builder: Any, value: torch.nn.Module) -> Any:
        if not isinstance(value, recurrent):
            return original(builder, value)
        with torch._dynamo.config.patch(allow_rnn=True):
            return original(builder, value)

    VariableBuilder.wrap_module = wrap_module  # type: ignore[method-assign,assignment]


def version_of(tensor: Tensor) -> int | None:
    """It goes up with each change in place. A tensor of inference mode has none."""
    return None if tensor.is_inference() else tensor._version


def is_step_observed(optimizer: torch.optim.Optimizer) -> bool:
    """Whether a hook or a profiler waits for the optimizer's step."""
    return bool(
        optimizer._optimizer_step_pre_hooks
        or optimizer._optimizer_step_post_hooks
        or _global_optimizer_pre_hooks
        or _global_optimizer_post_hooks
        or torch.autograd.profiler._is_profiler_enabled
    )
