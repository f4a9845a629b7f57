"""Bad input to the gathers, the scatters and `one_hot`."""

# The pinned messages cannot be wrapped.

import torch
from expecttest import assert_expected_inline

import tfgrad_torch as tg

from .test_native_ops import errors

X = torch.ones(2, 3)
META = torch.ones(2, 3, device="meta")


def test_indices_and_axes_out_of_range():
    actual = errors(
        lambda: tg.gather(X, [0, -1]),
        lambda: tg.gather(X, 3, axis=1),
        lambda: tg.gather(X, [[0], [2**40]], batch_dims=1),
        lambda: tg.gather(X[:0], [0]),
        lambda: tg.gather(X, [0], axis=2),
        lambda: tg.gather(X, [0], batch_dims=2),
        lambda: tg.gather_nd(X, [[1, 2], [0, 3]]),
        lambda: tg.gather_nd(X, [[-1]], bad_indices_policy="ERROR"),
        lambda: tg.gather_nd(X, [[0]], batch_dims=-1),
        lambda: tg.scatter_nd([[2]], [1.0], [2]),
        lambda: tg.tensor_scatter_nd_add(X, [[0, -1]], [1.0]),
        lambda: tg.tensor_scatter_nd_update(X, [[2, 0]], [1.0]),
        lambda: tg.one_hot([0], 2, axis=2),
    )
    assert_expected_inline(
        actual,
        """\
IndexError: gather: indices[1] is -1, but must not be negative
IndexError: gather: indices is 3, but must be less than 3
IndexError: gather: indices[1, 0] is 1099511627776, but must be less than 3
IndexError: gather: indices[0] is 0, but must be less than 0
IndexError: gather: axis is 2, which is out of range for rank 2
IndexError: gather: batch_dims is 2, but indices has shape [1]
IndexError: gather_nd: indices[1, 1] is 3, but must be less than 3
IndexError: gather_nd: indices[0, 0] is -1, but must not be negative
IndexError: gather_nd: batch_dims is -1, but params has shape [2, 3]
IndexError: scatter_nd: indices[0, 0] is 2, but must be less than 2
IndexError: tensor_scatter_nd_add: indices[0, 1] is -1, but must not be negative
IndexError: tensor_scatter_nd_update: indices[0, 0] is 2, but must be less than 2
IndexError: one_hot: axis is 2, which is out of range for rank 2""",
    )


def test_shapes_and_values_that_do_not_fit():
    actual = errors(
        lambda: tg.gather(1.0, 0),
        lambda: tg.gather(X, [[0]] * 3, batch_dims=1),
        lambda: tg.gather(X, [[0], [1]], axis=0, batch_dims=1),
        lambda: tg.gather_nd(X, 0),
        lambda: tg.gather_nd(X, [[0, 0, 0]]),
        lambda: tg.gather_nd(X, [0, 1], batch_dims=1),
        lambda: tg.gather_nd(X, [[0]], bad_indices_policy="ignore"),
        lambda: tg.scatter_nd([1, 0, 1], [5.0, 6, 7], [2]),
        lambda: tg.scatter_nd([[0]], [1.0, 2], [2]),
        lambda: tg.scatter_nd([[0]], [1.0], [-2]),
        lambda: tg.tensor_scatter_nd_update(X, [[0]], [1.0]),
        lambda: tg.tensor_scatter_nd_add(1.0, [[0]], [1.0]),
        lambda: tg.one_hot([0], -1),
        lambda: tg.one_hot([0], 2, [1.0, 2.0]),
        lambda: tg.gather(META, torch.tensor([0])),
        lambda: tg.tensor_scatter_nd_add(X, [[0], [1]], META),
    )
    assert_expected_inline(
        actual,
        """\
ValueError: gather: params must have at least one axis, but has shape []
ValueError: gather: batch_dims is 1, but params of shape [2, 3] and indices of shape [3, 1] differ in those axes
ValueError: gather: axis is 0, which is one of the 1 batch_dims
ValueError: gather_nd: indices has shape [], but needs at least 1 axis
ValueError: gather_nd: indices of shape [1, 3] holds 3 coordinates for each element, but params of shape [2, 3] takes at most 2
ValueError: gather_nd: indices has shape [2], but needs at least 2 axes
ValueError: gather_nd: bad_indices_policy is 'ignore', but must be one of ('', 'DEFAULT', 'ERROR', 'IGNORE')
ValueError: scatter_nd: indices of shape [3] holds 3 coordinates for each element, but shape [2] takes at most 1
ValueError: scatter_nd: updates has shape [2], but indices of shape [1, 1] and shape [2] call for [1]
ValueError: scatter_nd: shape[0] is -2, but must be at least 0
ValueError: tensor_scatter_nd_update: updates has shape [1], but indices of shape [1, 1] and tensor of shape [2, 3] call for [1, 3]
ValueError: tensor_scatter_nd_add: tensor must have at least one axis, but has shape []
ValueError: one_hot: depth is -1, but must be at least 0
ValueError: one_hot: on_value must be 0-d, but has shape [2]
ValueError: gather: indices is on cpu, but params is on meta
ValueError: tensor_scatter_nd_add: updates is on meta, but tensor is on cpu""",
    )


def test_types():
    actual = errors(
        lambda: tg.gather(X, [0.0]),
        lambda: tg.gather_nd(X, X.bool()),
        lambda: tg.scatter_nd([[0]], [1.0], [2.0]),
        lambda: tg.tensor_scatter_nd_update(X.int(), [[0, 0]], [0.5]),
        lambda: tg.one_hot(X, 2),
        lambda: tg.one_hot([0], 2, dtype="string"),
        lambda: tg.one_hot([0], 2, 0.5, dtype=torch.int32),
        lambda: tg.one_hot([0], 2, X[0, 0], dtype=torch.float64),
    )
    assert_expected_inline(
        actual,
        """\
TypeError: gather: indices has dtype float32, but must be one of int16, int32, int64
TypeError: gather_nd: indices has dtype bool, but must be one of int16, int32, int64
TypeError: scatter_nd: shape[0] must be an integer, but is 2.0
TypeError: tensor_scatter_nd_update: updates is [0.5], which does not fit the dtype int32
TypeError: one_hot: indices has dtype float32, but must be one of uint8, int8, int16, int32, int64
TypeError: one_hot: dtype is 'string', but must be one of float16, bfloat16, float32, float64, complex64, complex128, int8, int16, int32, int64, uint8, uint16, uint32, uint64, bool
TypeError: one_hot: on_value is 0.5, which does not fit the dtype int32
TypeError: one_hot: on_value has dtype float32, but must be one of float64""",
    )


def test_outputs_too_large_to_allocate():
    actual = errors(
        lambda: tg.scatter_nd([[0]], [1.0], [2**50]),
        lambda: tg.scatter_nd([[0, 0]], [1.0], [2**40, 2**40]),
        lambda: tg.one_hot([0, 1], 2**50),
    )
    assert_expected_inline(
        actual,
        """\
OutOfMemoryError: scatter_nd: shape is [1125899906842624], which makes the output too large to allocate (DefaultCPUAllocator: can't allocate memory)
OutOfMemoryError: scatter_nd: shape is [1099511627776, 1099511627776], which makes the output too large to allocate (DefaultCPUAllocator: can't allocate memory)
OutOfMemoryError: one_hot: depth is 1125899906842624, which makes the output too large to allocate (DefaultCPUAllocator: can't allocate memory)""",
    )
