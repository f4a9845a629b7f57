"""Binds autograd Functions to dispatcher ops.

A plain `autograd.Function` is lost in `torch.export` and stops Dynamo at its `jvp`, and
`torch.library.register_autograd` has no forward mode. So each function is a dispatcher op
whose autograd kernel is the Function: tracers see one op, and autograd sees the rules.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Generic, ParamSpec, TypeAlias, TypeVar

import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.compiler import is_compiling
from torch.overrides import has_torch_function

from .. import torch_internals as internals
from ..arguments.convert import dense
from ..arguments.plain import PLAIN_TYPES as PLAIN_TYPES
from ..torch_internals import (
    below_autograd,
    func_transform_is_active,
    is_vectorised,
    jit_tracer_is_active,
)
from .compile_cache import tag_compiled_code
from .onnx import OnnxSpellings, is_exporting_to_onnx

NAMESPACE = "tfgrad"

Kernel: TypeAlias = Callable[..., Any]
# What autograd passes to the rules. An op keeps on it whatever is not a tensor.
Context: TypeAlias = Any
Saved: TypeAlias = Sequence[Tensor]
# One gradient or tangent for each input. An absent one is None, never zeros, since 0·inf is NaN.
Derivatives: TypeAlias = Sequence[Tensor | None]

_P = ParamSpec("_P")
_Out = TypeVar("_Out")

# The plain-PyTorch kernel of every op that a saved program can hold, by op name.
PORTABLE_KERNELS: dict[str, Kernel] = {}

_LIBRARY = torch.library.Library(NAMESPACE, "FRAGMENT")


def define(
    name: str, signature: str, portable: Kernel, fake: Kernel, *, fuses: bool = False
) -> Kernel:
    """Define `torch.ops.tfgrad.<name>`, served by `portable` wherever no native kernel is.

    With `fuses`, `torch.compile` traces `portable` in place of the op, after the gradient rule
    has been applied. `torch.onnx.export` always does. Saved programs hold `name` and
    `signature`, so neither may ever change. The exception is a name that starts with an underscore:
    such an op is only a quicker way for eager and compiled calls, and export never meets it.
    """

    def kernel(*args: Any) -> Any:
        # Autocast would give the steps of one kernel different dtypes.
        with internals.autocast_disabled():
            return portable(*args)

    def traced_fake(*args: Any) -> Any:
        tag_compiled_code()
        return fake(*args)

    _LIBRARY.define(name + signature, tags=(torch.Tag.pt2_compliant_tag,))
    op = getattr(getattr(torch.ops, NAMESPACE), name).default
    _LIBRARY.impl(name, kernel, "CompositeExplicitAutograd")
    torch.library.register_fake(op, traced_fake, lib=_LIBRARY)
    if not name.startswith("_"):
        PORTABLE_KERNELS[name] = kernel

    def trace(mode: Any, func: Kernel, types: Any, args: Any, kwargs: Any) -> Any:
        if is_exporting_to_onnx():
            with mode, OnnxSpellings():
                return kernel(*args)
        # An exported program keeps the op, or it would lose the gradient rule. Inductor
        # generates no code for complex numbers, so there the op is the faster one.
        if not fuses or torch.compiler.is_exporting() or args[0].is_complex():
            return mode.__torch_dispatch__(func, types, args, kwargs)
        with mode:
            return kernel(*args)

    torch.library.register_torch_dispatch(op, internals.FunctionalTensorMode, trace, lib=_LIBRARY)
    return op


def define_backward(
    name: str, signature: str, portable: Kernel, fake: Kernel, *, fuses: bool = False
) -> Kernel:
    """Define `<name>_backward`, a fused kernel with no derivative: see `is_first_order`."""
    return define_helper(f"{name}_backward", signature, portable, fake, fuses=fuses)


def without_autograd(op: Any) -> Kernel:
    """`op`, for calls that need no derivative."""
    kernel = internals.bare_kernel(op)

    def call(*args: Any) -> Any:
        try:
            with below_autograd():
                return kernel(*args)
        except RuntimeError as error:
            raise _retyped(error) from None

    return call


def define_helper(
    name: str, signature: str, portable: Kernel, fake: Kernel, *, fuses: bool = False
) -> Kernel:
    """Define a kernel that is only called where autograd records nothing."""
    kernel = internals.bare_kernel(define(name, signature, portable, fake, fuses=fuses))
    _LIBRARY.impl(name, torch.library.fallthrough_kernel, "Autograd")

    def call(*args: Any) -> Any:
        try:
            return kernel(*args)
        except RuntimeError as error:
            raise _retyped(error) from None

    return call


def _retyped(error: RuntimeError) -> Exception:
    """A native kernel's error with its proper type, which PyTorch's stable ABI cannot carry."""
    message = str(error)
    name = message.partition(":")[0]
    if type(error) is not RuntimeError:
        return error
    if "can't allocate memory" in message or "CUDA out of memory" in message:
        return torch.OutOfMemoryError(message)
    if name != "tfgrad_torch" and name not in PORTABLE_KERNELS:
        return error
    # From torch 2.15 on, a check's ValueError arrives as a RuntimeError too.
    return error if ": kernel failure: " in message else ValueError(message)


@functools.cache
def has_native_kernel(name: str, dispatch_key: str) -> bool:
    return internals.has_kernel(f"{NAMESPACE}::{name}", dispatch_key)


def is_first_order(*grads: Tensor) -> bool:
    """Whether nothing will differentiate or batch this backward pass, so a fused kernel will do."""
    if torch.is_grad_enabled() or internals.forward_mode_is_active() or func_transform_is_active():
        return False
    for grad in grads:  # noqa: SIM110 (a generator would cost as much as all the rest)
        if is_vectorised(grad):
            return False
    return True


def new_dynamic_size(op: str, hint: str) -> Any:
    """A size that depends on a tensor's values, for a fake kernel."""
    try:
        context = torch.library.get_ctx()
    except RuntimeError:
        raise ValueError(f"{op}: meta tensors have no values to size the output; {hint}") from None
    return context.new_dynamic_size()


class Op(torch.autograd.Function, Generic[_P, _Out]):
    """A Function that is also a dispatcher op, typed by its inputs and its result.

    A subclass states `signature`, `portable`, `save`, `pullback`, `pushforward` and `vmap`. Rules
    use other ops through `call`, never `apply`.
    """

    op_name: ClassVar[str]
    signature: ClassVar[str]
    # Whether torch.compile should trace the portable kernel, to fuse it with its neighbours.
    fuses: ClassVar[bool] = False
    is_differentiable: ClassVar[bool] = True
    # Autograd does not look inside lists. An op that takes some states how they `flatten` into
    # the Function's inputs, and how to `unflatten` those.
    flatten: ClassVar[Kernel | None] = None
    unflatten: ClassVar[Kernel | None] = None
    # Set by `bind`: the dispatcher op, and that op below autograd on the Function's inputs.
    op: ClassVar[Any]
    run: ClassVar[Kernel]
    has_one_result: ClassVar[bool]

    @classmethod
    def call(cls, *args: _P.args, **kwargs: _P.kwargs) -> _Out:
        """The quickest way to call the op. `bind` supplies it."""
        raise NotImplementedError

    @classmethod
    def portable(cls, *args: _P.args, **kwargs: _P.kwargs) -> _Out:
        """The value, in plain PyTorch. It may not return an input or a view of one."""
        raise NotImplementedError

    @classmethod
    def fake(cls, *args: _P.args, **kwargs: _P.kwargs) -> _Out:
        """The result's shape, dtype and strides, from those of the arguments."""
        return cls.portable(*args, **kwargs)

    @classmethod
    def save(cls, ctx: Context, out: _Out, *args: _P.args, **kwargs: _P.kwargs) -> Saved:
        """Returns the tensors that the rules need, and puts the rest on `ctx`."""
        raise NotImplementedError

    @classmethod
    def pullback(cls, ctx: Context, saved: Saved, g: _Out) -> Derivatives:
        """The gradient of each input. Among several results, one with no gradient has None."""
        raise NotImplementedError

    @classmethod
    def pushforward(cls, ctx: Context, saved: Saved, tangents: Derivatives) -> _Out | None:
        """The tangent of the result."""
        raise NotImplementedError

    @classmethod
    def define_helpers(cls) -> None:
        """Define further ops that the rules use, such as a fused backward."""

    @classmethod
    def forward(cls, *inputs: Any) -> Any:
        return cls.run(*inputs)

    @classmethod
    def setup_context(cls, ctx: Context, inputs: Any, output: Any) -> None:
        saved = _saver(cls)(ctx, output, *inputs)
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(*saved)
        ctx.save_for_forward(*saved)

    @classmethod
    def backward(cls, ctx: Context, *grads: Any) -> tuple[Tensor | None, ...]:
        if grads[0] is None and all(grad is None for grad in grads):
            return (None,) * len(ctx.needs_input_grad)
        # As in TensorFlow, a rule gets a sparse gradient as a dense one.
        g: Any = grads[0]
        if not cls.has_one_result:
            g = [None if grad is None else dense(grad) for grad in grads]
        elif g.is_sparse:
            g = g.to_dense()
        return tuple(cls.pullback(ctx, ctx.saved_tensors, g))

    @classmethod
    def jvp(cls, ctx: Context, *tangents: Tensor | None) -> Any:
        # PyTorch turns forward mode off here, which would make jacfwd(jacfwd(f)) silently wrong.
        # Without level=0, compiling a jvp recurses for ever.
        with internals.forward_mode_enabled(True):
            saved = [
                forward_ad.unpack_dual(t, level=0).primal if _has_tangents(t) else t
                for t in ctx.saved_tensors
            ]
            return cls.pushforward(ctx, saved, tangents)


def _has_tangents(tensor: Tensor) -> bool:
    return tensor.is_floating_point() or tensor.is_complex()


def only_tangent(tangents: Derivatives) -> Tensor:
    """The tangent of an op with one differentiable input, which is never absent."""
    return next(tangent for tangent in tangents if tangent is not None)


_OpClass = TypeVar("_OpClass", bound=type[Op[..., Any]])


def bind(name: str) -> Callable[[_OpClass], _OpClass]:
    """Class decorator: define `torch.ops.tfgrad.<name>` with the class as its autograd kernel."""

    def decorate(cls: _OpClass) -> _OpClass:
        cls.op_name, cls.has_one_result = name, cls.signature.endswith("Tensor")
        op = cls.op = define(name, cls.signature, cls.portable, cls.fake, fuses=cls.fuses)
        cls.run = _runner(cls)
        run = _without_dispatcher(cls)
        apply, flatten = quickest_apply(cls, run, _saver(cls)), cls.flatten
        is_differentiable = cls.is_differentiable
        _LIBRARY.impl(name, _with_flat_inputs(apply, flatten), "Autograd")
        _LIBRARY.impl(name, _with_flat_inputs(cls.apply, flatten), "FuncTorchDynamicLayerFrontMode")

        def call(*args: Any) -> Any:
            # The short way spares a trip through the dispatcher.
            inputs = args if flatten is None else flatten(*args)
            if not _is_plain_eager(inputs):
                return op(*args)
            is_recorded = torch.is_grad_enabled() and is_differentiable
            return (apply if is_recorded or internals.forward_mode_is_active() else run)(*inputs)

        # Dynamo follows a Function's static methods, but not its other attributes.
        cls.call = staticmethod(call)  # type: ignore[method-assign]
        cls.define_helpers()
        return cls

    return decorate


def _runner(cls: type[Op[..., Any]]) -> Kernel:
    kernel, unflatten = without_autograd(cls.op), cls.unflatten
    if unflatten is not None:
        return lambda *inputs: kernel(*unflatten(*inputs))
    if cls.signature.endswith("[]"):
        return lambda *inputs: tuple(kernel(*inputs))
    return kernel


def _without_dispatcher(cls: type[Op[..., Any]]) -> Kernel:
    """`run`, but straight to the portable kernel if the dispatcher would only come back to it."""
    run, portable = cls.run, cls.portable
    if cls.flatten is not None or not cls.has_one_result or has_native_kernel(cls.op_name, "CPU"):
        return run

    def call(*inputs: Any) -> Any:
        if internals.dispatcher_intervenes():
            return run(*inputs)
        for value in inputs:
            if isinstance(value, Tensor) and (type(value) not in PLAIN_TYPES or value.is_meta):
                return run(*inputs)
        try:
            out = portable(*inputs)
        except RuntimeError as error:
            raise _retyped(error) from None
        # A view that a Function returns could not be changed in place.
        return out if internals.view_base(out) is None else out.detach()

    return call


def _saver(cls: type[Op[..., Any]]) -> Kernel:
    save, unflatten = cls.save, cls.unflatten
    if unflatten is None:
        return save
    return lambda ctx, out, *inputs: save(ctx, out, *unflatten(*inputs))


def quickest_apply(cls: type[torch.autograd.Function], run: Kernel, save: Kernel) -> Kernel:
    try:
        return internals.quick_apply(cls, run, save)
    except (AttributeError, TypeError):
        return cls.apply  # This torch builds its Functions in another way.


def _is_plain_eager(args: tuple[Any, ...]) -> bool:
    """Whether no mode, subclass, tracer or transform stands between a caller and autograd."""
    if (
        is_compiling()
        or has_torch_function(args)
        or func_transform_is_active()
        or jit_tracer_is_active()
    ):
        return False
    for arg in args:  # noqa: SIM110 (a generator would cost as much as all the rest)
        if type(arg) is Tensor and is_vectorised(arg):
            return False
    return True


def _with_flat_inputs(apply: Kernel, flatten: Kernel | None) -> Kernel:
    if flatten is None:
        return apply
    return lambda *args: apply(*flatten(*args))
