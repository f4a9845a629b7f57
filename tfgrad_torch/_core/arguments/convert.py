"""Turns what callers pass into checked tensors, sizes, axes and dtypes."""

import contextlib
import operator
from collections.abc import Sequence
from typing import Any, TypeAlias, TypeGuard

import numpy as np
import torch
from torch import Tensor
from torch.compiler import is_compiling, is_dynamo_compiling

from ..torch_internals import assume, fixed_while_compiling, is_jit_tracing
from .checks import check_dtype, check_size, is_concrete
from .devices import on_device
from .dtypes import ANY, BOOL, INDICES, INTEGERS, DTypes, dtype_name
from .plain import unwrapped
from .sizes import Sizes

TensorLike: TypeAlias = Tensor | np.ndarray[Any, Any] | np.generic | Sequence[Any] | complex
SizeLike: TypeAlias = int | Tensor | np.integer[Any]
IntegersLike: TypeAlias = SizeLike | Sequence[Any] | np.ndarray[Any, Any]
AxesLike: TypeAlias = IntegersLike | None
DTypeLike: TypeAlias = torch.dtype | np.dtype[Any] | type | str
# Axes that count from the end, so that they survive a batch dimension put in front.
Dims: TypeAlias = tuple[int, ...]

_NUMBERS = (int, float, complex, torch.SymInt, torch.SymFloat)
_ARRAYS = (np.ndarray, np.generic)
_SEQUENCES = (list, tuple, range, Sizes)
LOWEST = -(2**63)
_DTYPES_BY_NAME = {dtype_name(dtype): dtype for dtype in ANY} | {
    "half": torch.float16,
    "float": torch.float32,
    "double": torch.float64,
}

# Tensors.


def _is_dense(tensor: Tensor) -> bool:
    # Dynamo forbids asking for the layout in a custom gradient.
    return not tensor.is_sparse if is_dynamo_compiling() else tensor.layout is torch.strided


def is_ready(value: Any, allowed: DTypes) -> TypeGuard[Tensor]:
    return isinstance(value, Tensor) and value.dtype in allowed and _is_dense(value)


def dense(tensor: Tensor) -> Tensor:
    """Under torch.func, torch 2.16's own `to_dense` loses the tangent of a dense tensor."""
    return tensor if _is_dense(tensor) else tensor.to_dense()


def as_tensor(
    op: str, argument: str, value: TensorLike, allowed: DTypes = ANY, beside: Any = None
) -> Tensor:
    """`value` as a tensor of an allowed dtype. What has no device takes that of `beside`."""
    if is_ready(value, allowed):
        return value
    if not isinstance(value, Tensor):
        is_cast = allowed == BOOL and (isinstance(value, _ARRAYS) or not _leaves(value))
        value = _beside(from_host(op, argument, value, torch.bool if is_cast else None), beside)
    elif not _is_dense(value):
        raise TypeError(f"{op}: {argument} has layout {value.layout}, but must be dense")
    check_dtype(op, argument, value, allowed)
    return value


def as_indices(op: str, argument: str, value: TensorLike, beside: Any = None) -> Tensor:
    """`value` as int32 or int64 indices."""
    if is_ready(value, INDICES):
        return value
    if isinstance(value, _SEQUENCES) and not _leaves(value):
        value = _beside(from_host(op, argument, value, torch.int32), beside)
    allowed = INTEGERS if isinstance(value, _ARRAYS) else (torch.int16, *INDICES)
    indices = as_tensor(op, argument, value, allowed, beside)
    if indices.dtype in INDICES:
        return indices
    return indices.int() if indices.element_size() < 4 else indices.long()


def as_operands(
    op: str, x: TensorLike, y: TensorLike, allowed: DTypes, names: tuple[str, str] = ("x", "y")
) -> tuple[Tensor, Tensor]:
    """Two operands as tensors of one allowed dtype: see `as_one_dtype`."""
    if is_ready(x, allowed):
        if type(y) is float and x.is_floating_point():
            return x, _from_float(y, x)
        if is_ready(y, (x.dtype,)):
            return x, y
    x, y = as_one_dtype(op, names, (x, y), allowed)
    return x, y


def as_one_dtype(
    op: str, names: Sequence[str], values: Sequence[Any], allowed: DTypes, beside: Any = None
) -> list[Tensor]:
    """`values` as tensors of one allowed dtype.

    Tensors set it, and promote as in PyTorch. With none, the first array does, as in TensorFlow,
    or else the widest kind of Python number.
    """
    says = [_say_in_dtype(value) for value in values]
    tensors = [value for value in (*values, beside) if isinstance(value, Tensor)]
    beside = next((tensor for tensor in tensors if tensor.dim() > 0), None)
    lead = says.index(max(says))
    if isinstance(values[lead], _ARRAYS) and _kind_of_numbers(values[lead]) < says[0] < says[lead]:
        lead = 0  # Python floats before an array of integers.
    known = {
        i: as_tensor(op, names[i], value, allowed, beside)
        for i, value in enumerate(values)
        if i == lead or isinstance(value, Tensor)
    }
    dtype = _promoted(op, [(names[i], tensor) for i, tensor in known.items()])
    known = {i: t if t.dtype == dtype else t.to(dtype) for i, t in known.items()}
    return [
        known[i] if i in known else _beside(as_dtype_of(op, names[i], v, dtype), beside)
        for i, v in enumerate(values)
    ]


def as_parts(op: str, argument: str, parts: Any) -> Sequence[Any]:
    """A list of tensors, not yet converted. One tensor stands for its rows."""
    parts = unwrapped(parts)
    if isinstance(parts, _SEQUENCES):
        return parts if isinstance(parts, (list, tuple)) else list(parts)
    if isinstance(parts, (Tensor, np.ndarray)) and parts.ndim > 0:
        return list(parts)
    raise TypeError(f"{op}: {argument} must be a list of tensors, but is {parts!r}")


def as_tensors(op: str, argument: str, values: Sequence[Any], allowed: DTypes) -> list[Tensor]:
    """One or more tensors of one dtype."""
    if len(values) == 0:
        raise ValueError(f"{op}: {argument} is [], but must hold at least one tensor")
    first = values[0]
    if is_ready(first, allowed) and all([is_ready(value, (first.dtype,)) for value in values]):  # noqa: C419
        return list(values)
    return as_one_dtype(op, [f"{argument}[{i}]" for i in range(len(values))], values, allowed)


def fits_dtype(value: Any, dtype: torch.dtype) -> bool:
    return isinstance(value, _ARRAYS) or _kind_of_numbers(value) <= _kind(dtype)


def as_dtype_of(op: str, argument: str, value: Any, dtype: torch.dtype) -> Tensor:
    """What is not a tensor, in `dtype`. Any array is cast, but a Python number has to fit."""
    if not fits_dtype(value, dtype):
        raise TypeError(
            f"{op}: {argument} is {brief(value)}, which does not fit the dtype {dtype_name(dtype)}"
        )
    return from_host(op, argument, value, dtype)


def scalar_like(value: float, like: Tensor) -> Tensor:
    # A 0-d CPU tensor goes with any device.
    return torch.scalar_tensor(value, dtype=like.dtype, device="cpu")


def _kind(dtype: torch.dtype) -> int:
    return 2 if dtype.is_complex else 1 if dtype.is_floating_point else 0


def _kind_of_numbers(value: Any) -> int:
    """-1 for none at all, then as `_kind`."""
    kind = -1
    for leaf in _leaves(value):
        if isinstance(leaf, Tensor):
            kind = max(kind, _kind(leaf.dtype))
        elif isinstance(leaf, _ARRAYS):
            kind = max(kind, _kind(_dtype_of_array(leaf)))
        elif isinstance(leaf, complex):
            kind = 2
        else:
            kind = max(kind, int(isinstance(leaf, (float, torch.SymFloat))))
    return kind


def _dtype_of_array(array: Any) -> torch.dtype:
    if is_dynamo_compiling():
        return torch.as_tensor(array).dtype
    return _DTYPES_BY_NAME.get(array.dtype.name, torch.bool)  # Converting refuses any other.


def _say_in_dtype(value: Any) -> int:
    if isinstance(value, Tensor):
        return 5
    if isinstance(value, _ARRAYS):
        return 3
    return 4 if holds_tensor(value) else _kind_of_numbers(value)


def holds_tensor(value: Any) -> bool:
    return any([isinstance(leaf, Tensor) for leaf in _leaves(value)])  # noqa: C419


def _promoted(op: str, named: Sequence[tuple[str, Tensor]]) -> torch.dtype:
    """`torch.result_type`, in a form that Dynamo traces."""
    first_name, first = named[0]
    dtype, is_scalar = first.dtype, first.dim() == 0
    for name, other in named[1:]:
        pair = [dtype, other.dtype]
        if is_scalar != (other.dim() == 0):
            scalar, full = pair if is_scalar else pair[::-1]
            if _kind(scalar) <= _kind(full):
                pair = [full, full]
            elif full.is_floating_point:
                pair = [full, torch.complex64]
            is_scalar = False
        try:
            dtype = torch.promote_types(pair[0], pair[1])
        except RuntimeError:
            raise TypeError(
                f"{op}: {first_name} of dtype {dtype_name(dtype)} and {name} of dtype "
                f"{dtype_name(other.dtype)} have no common dtype"
            ) from None
    return dtype


def _leaves(value: Any) -> list[Any]:
    if isinstance(value, _SEQUENCES):
        return [leaf for item in value for leaf in _leaves(item)]
    return [value if type(value) in _NUMBERS else unwrapped(value)]


def brief(value: Any) -> str:
    text = repr(value)
    return text if len(text) <= 60 else text[:57] + "..."


def _beside(tensor: Tensor, other: Any) -> Tensor:
    # A 0-d CPU tensor goes with any device, and moving it would cost a transfer.
    return tensor.to(other.device) if isinstance(other, Tensor) and tensor.dim() > 0 else tensor


def from_host(
    op: str,
    argument: str,
    value: Any,
    dtype: torch.dtype | None = None,
    integers: torch.dtype | None = None,
) -> Tensor:
    """An array, a number or nested lists as a tensor, by default in TensorFlow's dtype for it.

    `integers` is another default for Python's integers.
    """
    if dtype is None and integers is not None and _default_dtype(_leaves(value)) in INDICES:
        dtype = integers
    try:
        if isinstance(value, _ARRAYS):
            return _from_numpy(value).to(dtype=dtype)
        if isinstance(value, _NUMBERS):
            return _from_number(value, dtype)
        return _from_sequence(value, dtype)
    except (TypeError, ValueError, RuntimeError, OverflowError) as error:
        kind = ValueError if isinstance(value, (list, tuple, *_NUMBERS)) else TypeError
        raise kind(
            f"{op}: {argument} is {brief(value)}, which cannot be made a tensor: {error}"
        ) from None


def _from_numpy(value: Any) -> Tensor:
    if is_dynamo_compiling():
        return torch.as_tensor(value)
    # A copy, since PyTorch takes no negative strides, foreign byte order or read-only memory,
    # and could not tell if the caller changed the array before the backward pass.
    array = np.array(value, dtype=value.dtype.newbyteorder("="), order="C")
    if array.dtype.name == "bfloat16":
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)


def _default_dtype(numbers: Sequence[Any]) -> torch.dtype | None:
    """TensorFlow's dtype for Python numbers. None leaves floats and bools to PyTorch."""
    if any(isinstance(number, complex) for number in numbers):
        return torch.complex128
    if numbers and all(type(number) in (int, torch.SymInt) for number in numbers):
        return _integer_dtype(numbers)
    return None


def _integer_dtype(numbers: Sequence[int]) -> torch.dtype:
    return torch.int32 if min(numbers) >= -(2**31) and max(numbers) < 2**31 else torch.int64


def _from_number(value: Any, dtype: torch.dtype | None) -> Tensor:
    dtype = dtype or _default_dtype([value])
    if dtype in INTEGERS and isinstance(value, int):
        limits = torch.iinfo(dtype)
        if not limits.min <= value <= limits.max:
            raise ValueError(f"it is out of range for {dtype_name(dtype)}")
    if isinstance(value, (torch.SymInt, torch.SymFloat)):
        return torch.scalar_tensor(value, dtype=dtype, device="cpu")  # type: ignore[arg-type]
    if is_dynamo_compiling() and torch.compiler.is_exporting():
        # torch.export cannot save a branch or a loop that holds a constant tensor.
        return torch.full((), value, dtype=dtype, device="cpu")
    return torch.tensor(value, dtype=dtype, device="cpu")


def _from_float(value: float, like: Tensor) -> Tensor:
    # `scalar_like` is the quicker, but refuses to overflow, and tracers do not know its value.
    if is_compiling() or not (is_concrete(like) and like.element_size() >= 4 and abs(value) < 1e38):
        return _from_number(value, like.dtype)
    return scalar_like(value, like)


def _from_sequence(value: Any, dtype: torch.dtype | None) -> Tensor:
    if type(value) in (list, tuple) and {type(item) for item in value} == {int}:
        return torch.tensor(value, dtype=dtype or _integer_dtype(value))  # Such as a shape.
    leaves = _leaves(value)
    tensors = [leaf for leaf in leaves if isinstance(leaf, Tensor)]
    if tensors:
        # Stacked, as TensorFlow does, since torch.tensor would cut tensors from their graph.
        return _stack(value, tensors[0].dtype, tensors[0].device).to(dtype=dtype)
    if any(isinstance(leaf, _ARRAYS) for leaf in leaves):
        dtype = dtype or _dtype_of_arrays(leaves)
        return _stack(value, dtype, torch.device("cpu")).to(dtype)
    tensor = torch.tensor(_listed(value), dtype=dtype or _default_dtype(leaves))
    if tensor.numel() == 0:
        _check_even(value, tensor.shape)
    return tensor


def _listed(value: Any) -> Any:
    return list(value) if isinstance(value, Sizes) else value


def _check_even(value: Any, shape: Sequence[int]) -> None:
    """PyTorch does not look at the other lists once it has met an empty one."""
    if len(shape) > 0 or isinstance(value, _SEQUENCES):
        if not (len(shape) > 0 and isinstance(value, _SEQUENCES) and len(value) == shape[0]):
            raise ValueError("its lists differ in length")
        for item in value:
            _check_even(item, shape[1:])


def _dtype_of_arrays(leaves: Sequence[Any]) -> torch.dtype:
    """TensorFlow's dtype for a list that holds arrays. It reads their integers as Python's."""
    parts = [_from_numpy(x) if isinstance(x, _ARRAYS) else _from_number(x, None) for x in leaves]
    first, kind = parts[0].dtype, max([_kind(part.dtype) for part in parts])
    if kind == 2:
        return torch.complex128
    if kind == 1:
        return first if first.is_floating_point else torch.get_default_dtype()
    if all(part.dtype == torch.bool for part in parts):
        return torch.bool
    if all(part.dtype == torch.uint64 for part in parts) and _exceeds(parts, 63):
        return torch.uint64
    return torch.int64 if _exceeds(parts, 31) else torch.int32


def _exceeds(parts: Sequence[Tensor], bits: int) -> bool:
    """Whether some integer needs more than that many bits and a sign."""
    if is_dynamo_compiling():  # Which cannot branch on values.
        return any(8 * part.element_size() - part.is_signed() > bits for part in parts)
    arrays = [part.numpy() for part in parts if part.numel()]
    return any(int(a.min()) < -(2**bits) or int(a.max()) >= 2**bits for a in arrays)


def _stack(value: Any, dtype: torch.dtype, device: torch.device) -> Tensor:
    value = unwrapped(value)
    if isinstance(value, Tensor):
        return on_device(value, device) if value.is_cpu else value
    if isinstance(value, _SEQUENCES):
        return torch.stack([_stack(item, dtype, device) for item in value])
    if isinstance(value, _ARRAYS):
        return on_device(_from_numpy(value).to(dtype), device)
    fits = _kind_of_numbers(value) <= _kind(dtype)
    return on_device(_from_number(value, dtype if fits else None), device)


# Sizes and axes.


def as_size(op: str, argument: str, value: SizeLike, minimum: int = 0) -> int:
    """`value` as a count, which may be symbolic while compiling."""
    if type(value) is int and not torch.compiler.is_compiling() and minimum <= value < 2**63:
        return value
    size: Any = unwrapped(value)
    if isinstance(size, Tensor) and size.dim() == 0 and size.dtype in INTEGERS:
        if is_jit_tracing():  # That tracer's own sizes are tensors too, and a number is a constant.
            check_size(op, argument, int(size), minimum)
            return size.long()  # type: ignore[return-value]
        size = size.item()
        if torch.compiler.is_compiling():
            assume(size >= minimum)
    elif isinstance(size, (np.integer, np.ndarray)) and size.ndim == 0 and size.dtype.kind in "iu":
        size = operator.index(size)
    if isinstance(size, bool) or not isinstance(size, (int, torch.SymInt)):
        raise TypeError(f"{op}: {argument} must be an integer, but is {value!r}")
    if not torch.compiler.is_compiling():
        check_size(op, argument, size, minimum)
        if isinstance(size, int) and size >= 2**63:
            raise RuntimeError(f"{op}: {argument} is {size}, which is too large to allocate")
    return size  # type: ignore[return-value]


def check_not_traced(op: str, argument: str, value: Any) -> None:
    """For a number that goes to one of our kernels, where `torch.jit.trace` cannot follow it."""
    if isinstance(value, Tensor) and is_jit_tracing():
        raise TypeError(
            f"{op}: {argument} is a tensor, which torch.jit.trace would freeze. Use torch.export, "
            "or pass a Python number if it never changes"
        )


def as_integer(op: str, argument: str, value: Any) -> int:
    """`value` as an integer of either sign, which may be symbolic while compiling."""
    return as_size(op, argument, value, LOWEST)


def as_list(value: Any) -> list[Any]:
    """One integer or several, as a list."""
    if isinstance(value, (list, tuple)):
        return list(value)
    value = unwrapped(value)
    if isinstance(value, (Tensor, np.ndarray)) and value.ndim > 0:
        return list(value) if isinstance(value, Tensor) and is_jit_tracing() else value.tolist()
    return list(value) if isinstance(value, _SEQUENCES) else [value]


def is_scalar(value: Any) -> bool:
    value = unwrapped(value)
    if isinstance(value, (Tensor, np.ndarray)):
        return value.ndim == 0
    return not isinstance(value, _SEQUENCES)


def as_sizes(op: str, argument: str, value: Any, minimum: int = 0) -> list[int]:
    """One count or several, as a list."""
    return [as_size(op, argument, size, minimum) for size in as_list(value)]


def as_pairs(op: str, argument: str, value: Any, count: int) -> list[list[int]]:
    """Two counts for each of `count` axes."""
    pairs = [as_sizes(op, argument, pair) for pair in as_list(value)]
    if [len(pair) for pair in pairs] != [2] * count:
        raise ValueError(f"{op}: {argument} is {brief(value)}, but must hold {count} pairs")
    return pairs


def as_dim(op: str, argument: str, value: Any, rank: int) -> int:
    """An axis, counted from the end."""
    axis = operator.index(value if type(value) is int else as_integer(op, argument, value))
    if not -rank <= axis < rank:
        raise IndexError(f"{op}: {argument} is {axis}, which is out of range for rank {rank}")
    return axis - rank if axis >= 0 else axis


def as_dims(op: str, argument: str, value: AxesLike, rank: int) -> Dims:
    """Distinct axes in the caller's order. None stands for all."""
    if value is None:
        return tuple(range(-rank, 0))
    if type(value) is int:
        return (as_dim(op, argument, value, rank),)
    axes = _leaves(as_list(value))
    dims = tuple(as_dim(op, argument, axis, rank) for axis in axes)
    if len(set(dims)) < len(dims):
        raise ValueError(f"{op}: {argument} is {axes}, which repeats an axis")
    return dims


# Options.


def as_choice(op: str, argument: str, value: Any, choices: tuple[Any, ...]) -> Any:
    if isinstance(value, (Tensor, np.ndarray)) or value not in choices:
        supported = ", ".join([repr(choice) for choice in choices])
        raise ValueError(f"{op}: {argument} is {brief(value)}, but must be one of: {supported}")
    return value


def as_number(op: str, argument: str, value: Any) -> float:
    """A Python or NumPy number. A tensor is refused, since it would lose its gradient."""
    if isinstance(value, _ARRAYS) and value.size == 1:
        value = value.item()
    if not isinstance(value, (int, float, torch.SymInt, torch.SymFloat)):
        raise TypeError(f"{op}: {argument} must be a number, but is {brief(value)}")
    return float(value)


def as_single(number: float) -> float:
    """As float32 holds it. TensorFlow rounds many constants so, even for float64 tensors."""
    if torch.compiler.is_compiling():
        from torch.fx.experimental.symbolic_shapes import guard_scalar  # It loads SymPy.

        number = guard_scalar(number)
    return _as_single(number)


@fixed_while_compiling
def _as_single(number: float) -> float:
    return float(np.float32(number))


def as_dtype(op: str, argument: str, value: Any, allowed: DTypes = ANY) -> torch.dtype:
    """A dtype of PyTorch, NumPy or TensorFlow, or the name of one."""
    if isinstance(value, torch.dtype) and value in allowed:
        return value
    dtype = value
    if isinstance(value, str) or value is float:
        dtype = _DTYPES_BY_NAME.get(value if isinstance(value, str) else "float")
    elif not isinstance(value, torch.dtype) and value is not None:
        dtype = None
        with contextlib.suppress(TypeError):
            dtype = _DTYPES_BY_NAME.get(np.dtype(getattr(value, "as_numpy_dtype", value)).name)
    if dtype not in allowed:
        names = ", ".join([dtype_name(dtype) for dtype in allowed])
        raise TypeError(f"{op}: {argument} is {value!r}, but must be one of {names}")
    return dtype
