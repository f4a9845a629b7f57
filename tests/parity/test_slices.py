"""Sparse gradients against `IndexedSlices`: the same ids, repeats included, and the same rows."""

import numpy as np
import pytest
import tensorflow as tf
import torch

import tfgrad_torch as tg

API = tg.compat(tf.__version__, sparse_gradients=True)
TABLE = np.arange(18.0).reshape(3, 3, 2) / 8

USES = [
    "tf.nn.embedding_lookup(w, [[2, 0], [2, 2]])",
    "tf.nn.embedding_lookup([w], [1, 1], max_norm=1.0)",
    "tf.gather(w, [2, 0, 2])",
    "tf.gather(w, 1, axis=0)",
    "tf.gather(w, [2, 0, 2])[:2] * tf.gather(w, [2, 1]) + tf.gather(w, [2] * 40)[:2]",
    "tf.gather(w, [2, 0, 2]) * w",
    "tf.gather(w, [1], axis=-3)",
    "tf.gather(w, [1], axis=1)",
    "tf.gather(w, [1, 1, 0], batch_dims=1)",
    "tf.gather(2 * w, [1, 1])",
    "tf.gather_nd(w, [[1], [1]])",
    "tf.gather_nd(w, [[[1], [1]]])",
    "tf.gather_nd(w, [[1, 1]])",
]
CLIPS = [
    "g",
    "tf.clip_by_norm(g, 1.0)",
    "tf.clip_by_norm(g, 1.0, [2])",
    "tf.clip_by_value(g, 0.25, 1.0)",
    "tf.linalg.global_norm([g, None, w])",
    "tf.clip_by_global_norm([None, g, w], 1.0)[0][1]",
]


def rows_of(gradient):
    """The rows with their ids in front, in one order; or else the dense tensor."""
    if isinstance(gradient, tf.IndexedSlices):
        ids, rows = gradient.indices.numpy(), gradient.values.numpy()
    elif torch.is_tensor(gradient) and gradient.is_sparse:
        ids, rows = gradient.detach()._indices()[0].numpy(), gradient.detach()._values().numpy()
    else:
        return (gradient.detach() if torch.is_tensor(gradient) else gradient).numpy()
    return np.array(sorted(np.column_stack([ids, rows.reshape(len(ids), -1)]).tolist()))


def run(api, w, use, clip):
    with api.GradientTape() as outer:
        with api.GradientTape() as tape:
            y = eval(use, {"tf": api, "w": w}) ** 2
        result = eval(clip, {"tf": api, "w": w, "g": tape.gradient(y, w)})
        dense = result.to_dense() if api is API else tf.convert_to_tensor(result)
        penalty = dense**2
    second = outer.gradient(penalty, w)
    return rows_of(result), (second.to_dense() if api is API else tf.convert_to_tensor(second))


@pytest.mark.parametrize(("use", "clip"), [(u, "g") for u in USES] + [(USES[4], c) for c in CLIPS])
def test_slices_and_their_derivatives(use, clip):
    ours = run(API, torch.tensor(TABLE, requires_grad=True), use, clip)
    for mine, theirs in zip(ours, run(tf, tf.Variable(TABLE), use, clip), strict=True):
        np.testing.assert_allclose(mine, theirs, rtol=1e-12, atol=1e-12, strict=True)
