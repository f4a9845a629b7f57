import numpy as np
import pytest
import torch
from expecttest import assert_expected_inline

from tests.autodiff.helpers import failure, lookup_table
from tfgrad_torch import default_gradient


@pytest.mark.parametrize("dtype", [torch.float16, torch.complex64, torch.int32, torch.bool])
def test_a_tensor_describes_its_own_gradient(dtype):
    t = torch.ones(2, 3, dtype=dtype)
    assert default_gradient.supports_default_grad(t)
    assert default_gradient.get_zeros_dtype(t) == dtype
    assert default_gradient.shape_and_dtype(t) == ((2, 3), dtype)
    torch.testing.assert_close(default_gradient.zeros_like(t), torch.zeros(2, 3, dtype=dtype))
    torch.testing.assert_close(default_gradient.ones_like(t), torch.ones(2, 3, dtype=dtype))


def test_arrays_and_lists_stand_for_tensors():
    assert default_gradient.shape_and_dtype(np.ones(2)) == ((2,), torch.float64)
    assert default_gradient.zeros_like([1.0, 2.0]).tolist() == [0, 0]


@pytest.mark.parametrize(
    "make", [torch.nn.UninitializedParameter, torch.nn.UninitializedBuffer, lookup_table]
)
@pytest.mark.parametrize("name", ["get_zeros_dtype", "shape_and_dtype", "zeros_like", "ones_like"])
def test_a_handle_has_no_default_gradient(make, name):
    assert not default_gradient.supports_default_grad(make())
    with pytest.raises(ValueError, match=f"default_gradient.{name}: .* no default gradient"):
        getattr(default_gradient, name)(make())


def test_a_lazy_parameter_gains_one_when_its_module_runs():
    layer = torch.nn.LazyLinear(3)
    layer(torch.ones(2))
    assert default_gradient.shape_and_dtype(layer.weight) == ((3, 2), torch.float32)


def test_messages():
    messages = [
        failure(default_gradient.zeros_like, torch.nn.UninitializedParameter()),
        failure(default_gradient.ones_like, lookup_table()),
        failure(default_gradient.supports_default_grad, "x"),
    ]
    assert_expected_inline(
        "\n".join(messages),
        """\
ValueError: default_gradient.zeros_like: t is an UninitializedParameter, which has no shape and so no default gradient. Run its module once to initialise it.
ValueError: default_gradient.ones_like: t is a torch.ScriptObject, which has no shape and so no default gradient. Leave it out; supports_default_grad tells which to leave.
TypeError: default_gradient.supports_default_grad: t must be a tensor, an array or a number, got 'x' (str)""",  # noqa: E501
    )
