"""Products and convolutions on the routes that only some processors take."""

import pytest

from .harness import each_op

pytestmark = pytest.mark.usefixtures("products_of_any_size")


@pytest.mark.parametrize(
    ("a", "b", "turns"),
    [
        ((70, 33), (33, 40), (False, False)),
        ((33, 70), (40, 33), (True, True)),
        ((2, 3, 17, 32), (32, 5), (False, False)),
        ((4, 4, 17, 130), (4, 4, 70, 130), (False, True)),
        ((16, 33, 18), (16, 33, 32), (True, False)),
    ],
    ids=str,
)
@each_op("linalg.matmul")
def test_matmul(op, a, b, turns, draw):
    a, b = (draw.smooth("float32", *shape) / 16 for shape in (a, b))
    op.check(a, b, *turns, order=2, ulps=256, atol=256)


@pytest.mark.parametrize(
    ("filters", "strides", "padding"),
    [((3, 3), 1, "SAME"), ((2, 3), 2, "SAME"), ((1, 1), 2, "VALID"), ((1, 1), 1, "VALID")],
    ids=str,
)
@each_op("nn.conv2d")
def test_conv2d(op, filters, strides, padding, draw):
    x, filters = draw.smooth("float32", 2, 4, 3, 16), draw.smooth("float32", *filters, 16, 48)
    op.check(x / 4, filters / 16, strides, padding, order=2, ulps=256, atol=256)
