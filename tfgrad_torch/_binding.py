"""Binds autograd Functions to dispatcher ops. The ops' one home of PyTorch's private hooks.

A plain `autograd.Function` is lost in `torch.export` and stops Dynamo at its `jvp`, and
`torch.library.register_autograd` has no forward mode. So each function is a dispatcher op
whose autograd kernel is the Function: tracers see one op, and autograd sees the rules.
"""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar, TypeVar

import torch
from torch import Tensor
from torch._subclasses.functional_tensor import FunctionalTensorMode
from torch.autograd import forward_ad
from torch.compiler import is_compiling
from torch.overrides import has_torch_function

NAMESPACE = "tfgrad"
Kernel = Callable[..., Any]

# Every op's plain-PyTorch kernel, by op name.
PORTABLE_KERNELS: dict[str, Kernel] = {}

_LIBRARY = torch.library.Library(NAMESPACE, "FRAGMENT")
_below_autograd = torch._C._AutoDispatchBelowAutograd
_transforms_active = torch._C._are_functorch_transforms_active
_is_legacy_batched = torch._C._functorch.is_legacy_batchedtensor
_is_jit_tracing = torch._C._is_tracing


def define(
    name: str, signature: str, portable: Kernel, fake: Kernel, *, fuses: bool = False
) -> Kernel:
    """Define `torch.ops.tfgrad.<name>`, served by `portable` wherever no native kernel is.

    With `fuses`, `torch.compile` traces `portable` in place of the op, after the gradient rule
    has been applied. Saved programs hold `name` and `signature`, so neither may ever change.
    """

    def kernel(*args: Any) -> Any:
        # Autocast would give the steps of one kernel different dtypes.
        with torch._C._DisableAutocast():
            return portable(*args)

    _LIBRARY.define(name + signature, tags=(torch.Tag.pt2_compliant_tag,))
    op = getattr(getattr(torch.ops, NAMESPACE), name).default
    _LIBRARY.impl(name, kernel, "CompositeExplicitAutograd")
    torch.library.register_fake(op, fake, lib=_LIBRARY)
    PORTABLE_KERNELS[name] = kernel

    def trace(mode: Any, func: Kernel, types: Any, args: Any, kwargs: Any) -> Any:
        # An exported program keeps the op, or it would lose the gradient rule. Inductor
        # generates no code for complex numbers, so there the op is the faster one.
        if torch.compiler.is_exporting() or args[0].is_complex():
            return mode.__torch_dispatch__(func, types, args, kwargs)
        with mode:
            return kernel(*args)

    if fuses:
        torch.library.register_torch_dispatch(op, FunctionalTensorMode, trace, lib=_LIBRARY)
    return op


def define_backward(
    name: str, signature: str, portable: Kernel, fake: Kernel, *, fuses: bool = False
) -> Kernel:
    """Define `<name>_backward`, a fused kernel with no derivative: see `is_first_order`."""
    return without_autograd(define(f"{name}_backward", signature, portable, fake, fuses=fuses))


def without_autograd(op: Any) -> Kernel:
    """`op`, for calls that need no derivative."""
    kernel = op._op

    def call(*args: Any) -> Any:
        with _below_autograd():
            return kernel(*args)

    return call


def has_native_kernel(name: str, dispatch_key: str) -> bool:
    return torch._C._dispatch_has_kernel_for_dispatch_key(f"{NAMESPACE}::{name}", dispatch_key)


def is_first_order(*grads: Tensor) -> bool:
    """Whether nothing will differentiate or batch this backward pass, so a fused kernel will do."""
    return not (
        torch.is_grad_enabled()
        or forward_ad._current_level >= 0
        or _transforms_active()
        or any(map(_is_legacy_batched, grads))
    )


def new_dynamic_size(op: str, hint: str) -> Any:
    """A size that depends on a tensor's values, for a fake kernel."""
    try:
        context = torch.library.get_ctx()
    except RuntimeError:
        raise ValueError(f"{op}: meta tensors have no values to size the output; {hint}") from None
    return context.new_dynamic_size()


class Op(torch.autograd.Function):
    """A Function that is also a dispatcher op. A subclass states the members below and `vmap`.

    Gradients and tangents that are absent arrive as None, never as zeros, since 0·inf is NaN.
    Rules use other ops through `call`, never `apply`.
    """

    op_name: ClassVar[str]
    signature: ClassVar[str]
    # Whether torch.compile should trace the portable kernel, to fuse it with its neighbours.
    fuses: ClassVar[bool] = False
    # Set by `bind`: the dispatcher op, and the quickest way to call it.
    op: ClassVar[Any]
    call: ClassVar[Kernel]

    @classmethod
    def portable(cls, *args: Any, **kwargs: Any) -> Any:
        """The value, in plain PyTorch. It may not return an input or a view of one."""
        raise NotImplementedError

    @classmethod
    def fake(cls, *args: Any, **kwargs: Any) -> Any:
        """The result's shape, dtype and strides, from those of the arguments."""
        return cls.portable(*args)

    @classmethod
    def save(cls, *args: Any, **kwargs: Any) -> Sequence[Tensor]:
        """`(ctx, inputs, output)`: return the tensors that the rules need; put the rest on ctx."""
        raise NotImplementedError

    @classmethod
    def pullback(cls, *args: Any, **kwargs: Any) -> Any:
        """`(ctx, saved, *grads)`: one gradient for each input."""
        raise NotImplementedError

    @classmethod
    def pushforward(cls, *args: Any, **kwargs: Any) -> Any:
        """`(ctx, saved, *tangents)`: the tangent of the output."""
        raise NotImplementedError

    @classmethod
    def define_helpers(cls) -> None:
        """Define further ops that the rules use, such as a fused backward."""

    # Autograd does not look inside lists. An op that takes or gives them states how its arguments
    # `flatten` into the Function's inputs, and how to `run` it from those.
    flatten: ClassVar[Kernel | None] = None
    run: ClassVar[Kernel | None] = None

    @classmethod
    def forward(cls, *inputs: Any) -> Any:
        with _below_autograd():
            return (cls.run or cls.op)(*inputs)

    @classmethod
    def setup_context(cls, ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        saved = cls.save(ctx, inputs, output)
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(*saved)
        ctx.save_for_forward(*saved)

    @classmethod
    def backward(cls, ctx: Any, *grads: Tensor | None) -> Any:
        if grads[0] is None and all(grad is None for grad in grads):
            return (None,) * len(ctx.needs_input_grad)
        return cls.pullback(ctx, ctx.saved_tensors, *grads)

    @classmethod
    def jvp(cls, ctx: Any, *tangents: Tensor | None) -> Any:
        # PyTorch turns forward mode off here, which would make jacfwd(jacfwd(f)) silently wrong.
        # Without level=0, compiling a jvp recurses for ever.
        with forward_ad._set_fwd_grad_enabled(True):
            saved = [
                forward_ad.unpack_dual(t, level=0).primal if _has_tangents(t) else t
                for t in ctx.saved_tensors
            ]
            return cls.pushforward(ctx, saved, *tangents)


def _has_tangents(tensor: Tensor) -> bool:
    return tensor.is_floating_point() or tensor.is_complex()


OpClass = TypeVar("OpClass", bound=type[Op])


def bind(name: str) -> Callable[[OpClass], OpClass]:
    """Class decorator: define `torch.ops.tfgrad.<name>` with the class as its autograd kernel."""

    def decorate(cls: OpClass) -> OpClass:
        cls.op_name = name
        op = cls.op = define(name, cls.signature, cls.portable, cls.fake, fuses=cls.fuses)
        apply, flatten = _quick_apply(cls), cls.flatten
        _LIBRARY.impl(name, _with_flat_inputs(apply, flatten), "Autograd")
        _LIBRARY.impl(name, _with_flat_inputs(cls.apply, flatten), "FuncTorchDynamicLayerFrontMode")

        def call(*args: Any) -> Any:
            # The short way spares a trip through the dispatcher.
            inputs = args if flatten is None else flatten(*args)
            return apply(*inputs) if _is_plain_eager(inputs) else op(*args)

        # Dynamo follows a Function's static methods, but not its other attributes.
        cls.call = staticmethod(call)
        cls.define_helpers()
        return cls

    return decorate


def _is_plain_eager(args: tuple[Any, ...]) -> bool:
    """Whether no mode, subclass, tracer or transform stands between a caller and autograd."""
    if is_compiling() or has_torch_function(args) or _transforms_active() or _is_jit_tracing():
        return False
    for arg in args:  # noqa: SIM110 (a generator would cost as much as all the rest)
        if type(arg) is Tensor and _is_legacy_batched(arg):
            return False
    return True


def _quick_apply(cls: type[Op]) -> Kernel:
    """`cls.apply` outside torch.func, as a twin class without the layers that only that needs.

    On small tensors those layers would cost more than the op.
    """
    run, save, backward = cls.run or cls.op._op, cls.save, cls.backward

    def forward(ctx: Any, *inputs: Any) -> Any:
        with _below_autograd():
            output = run(*inputs)
        ctx.materialize_grads = False
        ctx.to_save = ctx.saved_for_forward = tuple(save(ctx, inputs, output))
        return output

    members = {
        "forward": staticmethod(forward),
        "setup_context": staticmethod(torch.autograd.Function.setup_context),
    }
    twin: Any = type(cls.__name__, (cls,), members)
    twin._backward_cls.apply = lambda ctx, *grads: backward(ctx, *grads)
    return super(torch.autograd.Function, twin).apply


def _with_flat_inputs(apply: Kernel, flatten: Kernel | None) -> Kernel:
    if flatten is None:
        return apply
    return lambda *args: apply(*flatten(*args))
