"""Running a sample forward and backward, and comparing what comes out."""

import contextlib

import torch

from .backends import CPU
from .op_table.row import Maker, is_differentiable


def value_and_gradients(function, sample, upstream=None, backend=CPU, create_graph=False):
    """The outputs, then one gradient for each float input, all on the CPU.

    `upstream(i, output)` gives the gradient of output i.
    """
    bound, inputs = sample.map(lambda t: t.to(backend.device)).bind(function)
    with backend.context():
        outputs = bound(*[t.requires_grad_() for t in inputs])
        results = [*outputs, *gradients_of(outputs, inputs, upstream, create_graph)]
    return [None if t is None else t.detach().to_dense().cpu() for t in results]


def gradients_of(outputs, inputs, upstream=None, create_graph=False):
    upstream = upstream or smooth_upstream
    live = [(i, out) for i, out in enumerate(outputs) if out.requires_grad]
    if not live:
        return [None] * len(inputs)
    seeds = [upstream(i, out).to(out.device) for i, out in live]
    live_outputs = [out for _, out in live]
    grads = torch.autograd.grad(
        live_outputs, inputs, seeds, create_graph=create_graph, allow_unused=True
    )
    return [grad if grad is None or grad.is_meta else grad.to_dense() for grad in grads]


def smooth_upstream(_, out):
    return Maker(out.dtype)(*out.shape, signed=True)


def wild_upstream(_, out):
    return Maker(out.dtype).wild(*out.shape, rate=min(1, 50 / max(out.numel(), 1)))


def float_outputs(bound):
    """On copies, since PyTorch's checks cannot take the sparse gradient that a leaf may get."""
    return lambda *inputs: tuple(filter(is_differentiable, bound(*map(torch.clone, inputs))))


def assert_close(actual, expected, **options):
    torch.testing.assert_close(actual, expected, equal_nan=True, **options)


def assert_same_bits(actual, expected):
    """Equal element by element, with no tolerance. One NaN is as good as another."""
    assert_close(actual, expected, rtol=0, atol=0)


def scrambled(tensor, style):
    """The same values behind other strides."""
    if tensor.dim() == 0 or style == "contiguous":
        return tensor
    if style == "permuted":
        backwards = list(reversed(range(tensor.dim())))
        return tensor.permute(backwards).contiguous().permute(backwards)
    dim = 0 if style == "row gaps" else tensor.dim() - 1
    shape = list(tensor.shape)
    shape[dim] = 2 * shape[dim] + 1
    every_other = slice(1, tensor.shape[dim] + 1) if style == "offset" else slice(1, None, 2)
    return tensor.new_zeros(shape)[(slice(None),) * dim + (every_other,)].copy_(tensor)


STRIDE_STYLES = ("contiguous", "permuted", "row gaps", "element gaps", "offset")


@contextlib.contextmanager
def num_threads(count):
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)
