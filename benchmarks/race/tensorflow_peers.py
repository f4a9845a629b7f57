"""Each op in `tf.function`, with and without XLA."""

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from .cases import MOVES, Case, Inputs
from .model_ops import MODEL_OPS, Array

_NAMES = {"div_no_nan": "divide_no_nan", "mul_no_nan": "multiply_no_nan"}


def _forward(op: str, data: list[Any], ids: list[Any], size: int, xla: bool) -> list[Any]:
    if op in MODEL_OPS:
        return [MODEL_OPS[op].spelled(tf, *data, *ids)]
    if op == "dynamic_stitch":
        return [tf.dynamic_stitch(ids, data)]
    if op == "dynamic_partition":
        return tf.dynamic_partition(data[0], ids[0], size)
    if "segment" not in op:
        return [getattr(tf.math, _NAMES.get(op, op))(*data)]
    if op.startswith("segment") and not xla:
        return [getattr(tf.math, op)(data[0], ids[0])]
    # XLA needs the output's size, and only the unsorted ops both take it and have a gradient.
    return [getattr(tf.math, "unsorted_" + op.removeprefix("unsorted_"))(data[0], ids[0], size)]


def prepare(peer: str, case: Case, inputs: Inputs) -> tuple[Callable[[], Any], Array] | None:
    """One forward and backward step, and the forward value. None if the peer lacks the op."""
    xla = peer == "XLA"
    if xla and case.op in MOVES:
        return None  # A stitch of this size takes many minutes to compile.
    data = [tf.constant(array) for array in inputs.data]
    # TensorFlow's stitch and partition take int32 only.
    ids = [tf.constant(a.astype(np.int32) if case.op in MOVES else a) for a in inputs.ids]
    upstream = [
        tf.random.uniform(out.shape) for out in _forward(case.op, data, ids, inputs.size, xla)
    ]

    def both_ways(data: list[Any], ids: list[Any], upstream: list[Any]) -> Any:
        with tf.GradientTape() as tape:
            tape.watch(data)
            outputs = _forward(case.op, data, ids, inputs.size, xla)
        return outputs, [tf.convert_to_tensor(g) for g in tape.gradient(outputs, data, upstream)]

    function = tf.function(both_ways, jit_compile=xla, autograph=False)
    value = np.concatenate([out.numpy().ravel() for out in function(data, ids, upstream)[0]])
    return lambda: function(data, ids, upstream), value
