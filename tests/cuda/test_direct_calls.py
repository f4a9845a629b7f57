"""The CPU kernels' test of unchecked arguments, on the emulated CUDA kernels."""

import pytest

from tests.backends import EMULATED
from tests.kernels import test_direct_calls as on_cpu


@pytest.mark.parametrize("name", on_cpu.NATIVE_OPS)
def test_any_emulated_call_returns_or_raises_with_the_name(name):
    with EMULATED.context():
        on_cpu.test_any_call_returns_or_raises_with_the_name(name)
