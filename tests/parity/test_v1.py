import inspect
import operator

import pytest
import tensorflow as tf

import tfgrad_torch as tg
from tfgrad_torch._v1 import ALIASES
from tools import stubs

from .harness import API


def test_each_name_has_the_parameters_of_version_1():
    compared, different = 0, []
    for module in stubs.modules(tg.v1):
        for name in module.__all__:
            path = f"{module.__name__}.{name}".removeprefix("tfgrad_torch.")
            try:
                theirs = operator.attrgetter(path)(tf.compat)
            except AttributeError:
                assert name not in ALIASES or module is not tg.v1
                continue
            if inspect.isfunction(theirs):
                sides = [
                    inspect.signature(f).parameters.values()
                    for f in (getattr(module, name), theirs)
                ]
                names = [
                    [p.name for p in side if p.kind == p.POSITIONAL_OR_KEYWORD] for side in sides
                ]
                compared, different = compared + 1, different + [path] * (names[0] != names[1])
    assert compared > 300 and different == []


@pytest.mark.parametrize(
    "source",
    [
        "v1.reduce_mean(x, reduction_indices=[1], keep_dims=True)",
        "v1.gather(x, [1, 0], None, 'name', 1)",
        "v1.argmax(x, dimension=1) + v1.cast(v1.shape(x, 'name')[0], v1.int64)",
        "v1.nn.softmax(x, dim=0) + v1.log(v1.expand_dims(x, dim=0))",
        "v1.nn.dropout(x, keep_prob=1.0) + v1.matrix_inverse(x)",
        "v1.nn.conv2d(x[None, :, :, None], filter=x[:, :, None, None], strides=1, padding='SAME')",
        "v1.nn.moments(x, [0], keep_dims=True)[1]",
        "v1.while_loop(lambda s: s[0, 0] < 9, lambda s: s * 2, [x], None, 10)",
        "v1.cond(x[0, 0] > 0, fn1=lambda: [x], fn2=lambda: [-x])",
    ],
)
def test_old_spellings(source):
    ours, theirs = (
        eval(source, {"v1": api.compat.v1, "x": api.constant([[1.0, 2], [5, 3]])})
        for api in (API, tf)
    )
    assert ours.shape == tuple(theirs.shape)
    assert ours.flatten().tolist() == pytest.approx(theirs.numpy().ravel().tolist(), rel=1e-6)
