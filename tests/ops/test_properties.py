"""Native against portable, and fused against differentiable, on inputs that hypothesis picks."""

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.backends import PORTABLE
from tests.op_table import Maker, each_op
from tests.running import STRIDE_STYLES, assert_close, scrambled, value_and_gradients, wild_upstream


@each_op(lambda op: op.draw)
@settings(
    max_examples=60,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
@given(rng=st.randoms(use_true_random=False))
def test_all_three_paths_agree(op, rng):
    sample = op.draw(Maker(rng.choice(op.dtypes), rng))
    sample = sample.map(lambda t: scrambled(t, rng.choice(STRIDE_STYLES)))
    native = value_and_gradients(op.function, sample, wild_upstream)
    assert_close(native, value_and_gradients(op.function, sample, wild_upstream, PORTABLE))
    assert_close(native, value_and_gradients(op.function, sample, wild_upstream, create_graph=True))
