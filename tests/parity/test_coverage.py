"""No op escapes the suite, and each takes its arguments as TensorFlow's does."""

import importlib
import inspect
from pathlib import Path

import pytest

import tfgrad_torch as tg

from .harness import tensorflow_op

# The policies are compared in test_policies.py, and the rest has no counterpart.
NOT_OPS = {
    *("GradientTape", "UnconnectedGradients", "default_gradient", "gradients", "stop_gradient"),
    *("cond", "while_loop", "Namespace", "compat", "functions", "show_config", "testing"),
}
OPS = sorted(set(tg.__all__) - NOT_OPS)


def test_every_op_is_compared():
    covered = set()
    for path in Path(__file__).parent.glob("test_*.py"):
        for test in vars(importlib.import_module(f"{__package__}.{path.stem}")).values():
            for mark in getattr(test, "pytestmark", []) if inspect.isfunction(test) else []:
                if mark.name == "parametrize" and mark.args[0] == "op":
                    covered.update(mark.args[1])
    assert sorted(covered) == OPS


@pytest.mark.parametrize("name", OPS)
def test_arguments_have_tensorflows_names_and_order(name):
    def positional(function):
        parameters = inspect.signature(function).parameters.values()
        return [p.name for p in parameters if p.kind == p.POSITIONAL_OR_KEYWORD]

    ours, theirs = positional(getattr(tg, name)), positional(tensorflow_op(name))
    assert ours == (theirs if "name" in theirs else [*theirs, "name"])
