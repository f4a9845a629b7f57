"""Runs a source and its port side by side."""

import inspect

import numpy as np
import tensorflow as tf
import torch

import tfgrad_torch as tg
from tfgrad_torch.importer.port import ORIGINS
from tfgrad_torch.testing._frameworks import as_array

theirs = tg.compat(tf.__version__)


def tensors(nest):
    return tf.nest.map_structure(torch.tensor, nest)


def call(source, batch, training=True):
    """The result and the regularisation losses."""
    if hasattr(source, "losses"):
        return source(batch, training=training), source.losses
    has_modes = "training" in inspect.signature(source).parameters
    return source(batch, **{"training": training} if has_modes else {}), []


def loss_of(ops, result, losses):
    return sum(ops.reduce_mean(ops.sin(y + 1)) for y in tf.nest.flatten(result)) + sum(losses)


def varied(batch, step):
    return tf.nest.map_structure(
        lambda x: x * (0.3 + step % 3) if x.dtype.kind == "f" else np.roll(x, step) // (1 + step % 2),
        batch,
    )


def paired(port):
    ours = port.state_dict(keep_vars=True)
    return {key: ours[key] for key in ORIGINS[port]}, ORIGINS[port]


def tf_stepper(source, variables, optimizer):
    @tf.function
    def step(batch):
        with tf.GradientTape() as tape:
            loss = loss_of(tf, *call(source, batch))
        optimizer.apply_gradients(zip(tape.gradient(loss, variables), variables, strict=True))
        return loss

    return step


def torch_step(port, optimizer, batch):
    optimizer.zero_grad()
    loss = loss_of(tg, *port(tensors(batch), return_losses=True))
    loss.backward()
    optimizer.step()
    return loss


def assert_trains_alike(source, port, batch, steps=20):
    """With weight decay and momentum, which tell None from zeros, and sparse from dense."""
    ours, variables = paired(port)
    trained = [variables[key] for key in ours if ours[key].requires_grad]
    step = tf_stepper(source, trained, tf.keras.optimizers.AdamW(2**-7, weight_decay=0.125))
    optimizer = theirs.keras.optimizers.AdamW(port.parameters(), 2**-7, weight_decay=0.125)
    tg.testing.assert_trains_like_tf(
        lambda i: torch_step(port, optimizer, varied(batch, i)),
        lambda i: step(varied(batch, i)),
        ours,
        variables,
        steps=steps,
        rtol=1e-9,
        atol=1e-9,
    )


def assert_same(ours, expected, tolerance=1e-12):
    tf.nest.assert_same_structure(ours, expected, check_types=False)
    for a, b in zip(tf.nest.flatten(ours), tf.nest.flatten(expected), strict=True):
        assert (a is None) == (b is None)
        if a is not None:
            np.testing.assert_allclose(as_array(a), as_array(b), tolerance, tolerance, strict=True)
