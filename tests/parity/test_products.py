"""Products large enough for the route through oneDNN."""

import pytest

from tests.running import num_threads
from tfgrad_torch.ops.linalg import products

from .harness import each_op


@pytest.mark.parametrize(
    ("a", "b", "turns"),
    [
        ((1024, 128), (128, 256), (False, False)),
        ((128, 1025), (256, 128), (True, True)),
        ((2, 3, 171, 256), (256, 129), (False, False)),
    ],
    ids=str,
)
@each_op("linalg.matmul")
def test_a_product_as_a_convolution(op, a, b, turns, draw, monkeypatch):
    calls, convolved = [], products._convolved
    monkeypatch.setattr(products, "_PREFERS_ONEDNN", True)
    monkeypatch.setattr(products, "_convolved", lambda *x: calls.append(1) or convolved(*x))
    a, b = (draw.smooth("float32", *shape) / 16 for shape in (a, b))
    with num_threads(2):
        op.check(a, b, *turns, order=2, ulps=256, atol=256)
    assert calls
