"""Large float32 products on the processors where PyTorch's MKL runs at half speed.

A pair of matrices goes to oneDNN, and a batch of pairs to a kernel of ours.
"""

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.compiler import is_compiling

from .._core import torch_internals as internals
from .._core.dispatch.autocast import is_autocast
from .._core.dispatch.binding import PLAIN_TYPES, Context, Derivatives, Op, Saved, bind
from .._core.dispatch.library import LIBRARY_PATH
from .._core.dispatch.shortcuts import is_compiled_for_cpu, is_eager
from .batching import Batch, InDims, batch_first
from .transposes import transposed

# On these processors MKL leaves AVX-512 unused.
_MKL_IS_SLOW = (
    "AMD" in torch.cpu.get_capabilities().get("cpu_name", "")
    and torch.backends.cpu.get_cpu_capability() == "AVX512"
    and torch.backends.mkldnn.is_available()
)
# oneDNN writes a kernel for each new shape, and repacks the right matrix in each call.
_FEWEST_MULTIPLIES = 2**24
# A weight below this is left to PyTorch at once, which keeps small layers cheap.
_FEWEST_WEIGHTS = 2**12


def has_fixed_size(x: Tensor) -> bool:
    return not is_compiling() or torch.fx.experimental.symbolic_shapes.has_static_value(x.numel())


def may_take_product(x: Tensor, weight: Tensor) -> bool:
    """Whether these are plain float32 tensors."""
    if not (_MKL_IS_SLOW and x.is_cpu and x.dtype == weight.dtype == torch.float32):
        return False
    if is_compiling():
        is_plain = is_compiled_for_cpu(x) and is_compiled_for_cpu(weight)
        is_plain = is_plain and has_fixed_size(weight) and not is_autocast(x)
    else:
        is_plain = is_eager(x) and is_eager(weight) and not internals.dispatcher_intervenes()
        # A checkpoint must take the same route twice, though a mode may see only one of the passes.
        is_plain = is_plain and not internals.saved_tensors_are_hooked()
    is_dense = x.layout == weight.layout == torch.strided and not x.is_nested
    return is_plain and is_dense and weight.is_cpu and weight.numel() >= _FEWEST_WEIGHTS


def may_take_bias(bias: Tensor | None, columns: int) -> bool:
    """Any other is left to PyTorch, which broadcasts it or says what is wrong."""
    if bias is None:
        return True
    is_plain = type(bias) in PLAIN_TYPES and bias.is_cpu and bias.dtype == torch.float32
    return is_plain and bias.shape == (columns,)


def is_worth_product(rows: int, weight: Tensor) -> bool:
    return rows > 1 and rows * weight.numel() >= _FEWEST_MULTIPLIES


def _is_worth_batch(a: Tensor, b: Tensor) -> bool:
    """Our kernel takes 64 columns at a time."""
    (rows, depth), columns = a.shape[-2:], b.shape[-1]
    is_large = (
        min(rows, depth) >= 16 and columns >= 32 and a.numel() * columns >= _FEWEST_MULTIPLIES
    )
    return LIBRARY_PATH is not None and is_large


def suits_product(a: Tensor, b: Tensor) -> bool:
    """Whether `product` is the quicker way to a @ b."""
    if not (may_take_product(a, b) and 2 <= b.dim() <= a.dim() and a.shape[-1] == b.shape[-2]):
        return False
    # A size that varies is left to the kernel, so that no guard limits it.
    if b.dim() == 2:
        return not has_fixed_size(a) or is_worth_product(a.numel() // b.shape[0], b)
    is_paired = has_fixed_size(a) and a.dim() <= 4 and a.shape[:-2] == b.shape[:-2]
    return is_paired and _is_worth_batch(a, b)


def _by_rows(matrix: Tensor) -> Tensor:
    """A contiguous copy, if it takes one."""
    if matrix.is_contiguous():
        return matrix
    return transposed(matrix.t())


def _by_onednn(a: Tensor, b: Tensor, bias: Tensor | None) -> Tensor:
    """It reads b by rows or by columns, but a only by rows. Whichever is less gets transposed."""
    if not (b.is_contiguous() or b.t().is_contiguous()):
        b = b.contiguous()
    if not a.is_contiguous() and a.t().is_contiguous() and bias is None:
        turned_size = b.numel() + len(a) * b.shape[1]
        if turned_size < a.numel():
            return _by_rows(internals.onednn_linear(_by_rows(b.t()), a, None).t())
    return internals.onednn_linear(_by_rows(a), b.t(), None if bias is None else bias.contiguous())


@bind("_product")
class Product(Op[[Tensor, Tensor, Tensor | None], Tensor]):
    """a @ b + bias of two matrices, or a @ b of two tensors of 4 axes that need no broadcasting.

    It is an op so that compiled code calls it too.
    """

    signature = "(Tensor a, Tensor b, Tensor? bias) -> Tensor"

    @classmethod
    def fake(cls, a: Tensor, b: Tensor, bias: Tensor | None) -> Tensor:
        return a.new_empty(*a.shape[:-1], b.shape[-1])

    @classmethod
    def portable(cls, a: Tensor, b: Tensor, bias: Tensor | None) -> Tensor:
        is_suited = _MKL_IS_SLOW and a.is_cpu and a.dtype == torch.float32
        if b.dim() == 4:
            # Our kernel gives a thread all the rows of a matrix.
            is_suited = is_suited and a.shape[:2].numel() >= 2 * torch.get_num_threads()
            if is_suited and _is_worth_batch(a, b):
                return torch.ops.tfgrad_cpu.batch_product.default(a, b)
            return a @ b
        if is_suited and torch.backends.mkldnn.enabled and is_worth_product(len(a), b):
            return _by_onednn(a, b, bias)
        return F.linear(a, b.t(), bias)

    @classmethod
    def save(cls, ctx: Context, out: Tensor, a: Tensor, b: Tensor, bias: Tensor | None) -> Saved:
        ctx.is_by_columns = b.stride(-2) == 1
        if internals.is_transformed(a):
            return a, b
        # A frozen layer does not keep its input.
        needs = ctx.needs_input_grad
        return a if needs[1] else a.new_empty(0), b if needs[0] else b.new_empty(0)

    @classmethod
    def pullback(cls, ctx: Context, saved: Saved, g: Tensor) -> Derivatives:
        (a, b), needs = saved, ctx.needs_input_grad
        da = cls.call(g, b.mT, None) if needs[0] else None
        db = None
        if needs[1]:
            # Laid out as b is, so that it becomes `.grad` without a copy.
            db = cls.call(g.mT, a, None).mT if ctx.is_by_columns else cls.call(a.mT, g, None)
        return da, db, g.sum(0) if needs[2] else None

    @classmethod
    def pushforward(cls, ctx: Context, saved: Saved, tangents: Derivatives) -> Tensor:
        (a, b), (da, db, dbias) = saved, tangents
        out = a.new_zeros(*a.shape[:-1], b.shape[-1])
        for term in (None if da is None else da @ b, None if db is None else a @ db, dbias):
            out = out if term is None else out + term
        return out

    @classmethod
    def vmap(cls, info: Batch, in_dims: InDims, *inputs: Tensor | None) -> tuple[Tensor, int]:
        a, b, bias = batch_first(info, in_dims, inputs)
        return a @ b if bias is None else a @ b + bias[:, None], 0


def as_result(view: Tensor) -> Tensor:
    """Autograd refuses to record a change in place of a view that was made under `no_grad`."""
    return view if view.requires_grad else view.detach()


def product(a: Tensor, b: Tensor, bias: Tensor | None = None) -> Tensor:
    """a @ b + bias, for operands that `suits_product` accepts."""
    if a.dim() == 2 or b.dim() == 4:
        return Product.call(a, b, bias)
    if b.dim() == 3:
        return as_result(Product.call(a[None], b[None], None)[0])
    return as_result(Product.call(a.flatten(0, -2), b, bias).unflatten(0, a.shape[:-1]))
