import os

# TensorFlow reads this as it is imported.
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

import pytest
import tensorflow as tf

from .arrays import Draw
from .harness import Op

tf.get_logger().setLevel("ERROR")

_wanted = os.environ.get("TFGRAD_TF_VERSION")
assert _wanted in (None, "", tf.__version__), (
    f"TFGRAD_TF_VERSION is {_wanted}, but {tf.__file__} is {tf.__version__}"
)


@pytest.fixture
def op(request):
    """The op that `each_op` names. A test that compares nothing with it does not pass."""
    op = Op(request.param)
    failures_before = request.session.testsfailed
    yield op
    assert op.comparisons or request.session.testsfailed > failures_before, "nothing was compared"


@pytest.fixture
def draw(request):
    return Draw(request.node.name)


@pytest.fixture
def keras_in_float64():
    before = tf.keras.config.floatx(), tf.keras.config.dtype_policy()
    tf.keras.config.set_floatx("float64")
    tf.keras.config.set_dtype_policy("float64")
    yield
    tf.keras.config.set_floatx(before[0])
    tf.keras.config.set_dtype_policy(before[1])
