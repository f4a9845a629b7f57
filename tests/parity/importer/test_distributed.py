"""Ports under DDP and FSDP2, on two local gloo ranks."""

import os
import re
import socket
import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf
import tf_keras
import torch

import tfgrad_torch as tg
from examples import distributed, mixture_of_experts, training
from tests.distributed.conftest import ranks  # noqa: F401
from tests.distributed.ports import (
    buffers_after_ranks_part,
    mirrored_steps,
    results_of_uneven_inputs,
    trained_weights,
)
from tests.docs import ROOT
from tests.running import assert_close
from tfgrad_torch.importer.frontends.arrays import unwrapped
from tfgrad_torch.importer.port import ORIGINS
from tfgrad_torch.testing._ports import in_layout

from .twins import assert_same, call
from .zoo import normal


def test_the_example_has_the_hand_ports_losses_on_one_rank_and_on_two(ranks):  # noqa: F811
    problem = mixture_of_experts.make_problem()
    port = distributed.ported(problem)
    # Ranks that each port the model have to agree on this order.
    assert [name for name, _ in port.named_parameters()] == list(problem.weights)
    expected = [step.loss for step in training.train(mixture_of_experts.loss, problem)]
    alone = distributed.train(port, problem)
    np.testing.assert_allclose(alone, expected, rtol=0, atol=1e-12)
    for wrapper in distributed.WRAPPERS:
        for losses in ranks.run(distributed.train, port, problem, wrapper):
            np.testing.assert_allclose(losses, alone, rtol=0, atol=1e-12)

    # So some expert is idle at the first step, which DDP notices at the second if it gets None.
    weights = {name: torch.tensor(array) for name, array in problem.weights.items()}
    _, experts = mixture_of_experts.route(weights, torch.tensor(problem.data["tokens"]))
    assert len(experts.unique()) < mixture_of_experts.EXPERTS


@pytest.mark.sampled(0)
@pytest.mark.parametrize("wrapper", distributed.WRAPPERS)
def test_a_keras_model_with_an_embedding_and_a_regulariser(ranks, wrapper):  # noqa: F811
    layers = tf.keras.layers
    model = tf.keras.Sequential(
        [
            tf.keras.Input([3], dtype="int64"),
            layers.Embedding(7, 4),
            layers.LayerNormalization(),
            layers.GRU(3),
            layers.Dense(1, kernel_regularizer="l2"),
        ]
    )
    batches = torch.randint(7, (3, 4, 3), generator=torch.Generator().manual_seed(0))
    port = tg.from_tensorflow(model, batches[0].numpy())
    alone = trained_weights(port, batches)
    assert_close(ranks.run(trained_weights, port, batches, wrapper), [alone] * 2)


def keras_3_with_state():
    layers = tf.keras.layers
    stack = [layers.BatchNormalization(), layers.Dropout(0.5), layers.SimpleRNN(2, stateful=True)]
    return tf.keras.Sequential([tf.keras.Input([2, 3], batch_size=4), *stack])


def keras_2_with_dropout():
    layers, wide = tf_keras.layers, {"dtype": "float64"}
    stack = [layers.BatchNormalization(**wide), layers.Dropout(0.5, seed=1, **wide)]
    return tf_keras.Sequential([tf_keras.Input([2, 3], **wide), *stack])


def with_a_generator():
    w, generator = tf.Variable(normal(3)), tf.random.Generator.from_seed(1)
    return lambda x: x * w + generator.normal([3], dtype=tf.float64)


def assigning_on_one_rank():
    w, local = tf.Variable(normal(3)), {"synchronization": tf.VariableSynchronization.ON_READ}
    count = tf.Variable(np.float64(1), False, **local, aggregation=tf.VariableAggregation.MEAN)

    def run(x):
        if tf.reduce_min(x) > 0:
            count.assign_add(1)
        return x * w * count

    return run


@pytest.mark.sampled(1)
@pytest.mark.parametrize("how", ["flat", "modules", "compiled"])
@pytest.mark.parametrize(
    "make", [keras_3_with_state, keras_2_with_dropout, with_a_generator, assigning_on_one_rank]
)
def test_each_rank_does_what_a_mirrored_replica_does(ranks, make, how):  # noqa: F811
    strategy = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])
    with strategy.scope():
        source = make()
    batches = normal(3, 2, 4, 2, 3)
    batches[:, 1] = np.abs(batches[:, 1])
    port = tg.from_tensorflow(source, batches[0, 0], modules=how == "modules")
    found = ranks.run(mirrored_steps, port, torch.tensor(batches), how == "compiled")

    @tf.function
    def step(pair):
        shares = strategy.experimental_distribute_values_from_function(
            lambda replica: pair[replica.replica_id_in_sync_group]
        )
        return strategy.experimental_local_results(strategy.run(source_call, (shares,)))

    def source_call(x):
        return call(source, x)[0]

    expected = [step(pair) for pair in batches]
    for rank, (results, state) in enumerate(found):
        assert_same(results, [pair[rank] for pair in expected], 1e-9)
        for link in port._links:
            variable = unwrapped(ORIGINS[port].variables[link.number])
            own = strategy.experimental_local_results(variable)[rank]
            assert_same(state[link.key], in_layout(link, own), 1e-9)


def frozen_port():
    frozen = tf.keras.layers.Dense(3, trainable=False, dtype="float32", name="frozen")
    return tg.from_tensorflow(tf.keras.Sequential([tf.keras.Input([3], dtype="float32"), frozen]))


def test_a_rank_may_join_with_no_batch_for_a_frozen_port(ranks):  # noqa: F811
    idle, busy = ranks.run(results_of_uneven_inputs, frozen_port())
    assert idle == []
    assert_close(busy, [busy[0]] * 3)


@pytest.mark.sampled(1)
@pytest.mark.parametrize("compiled", [False, True])
def test_frozen_weights_are_sent_once_though_one_rank_alone_calls_the_port(ranks, compiled):  # noqa: F811
    (start, _), (first, second) = ranks.run(buffers_after_ranks_part, frozen_port(), compiled)
    assert list(start) == ["own", "teacher.frozen.kernel", "teacher.frozen.bias"]
    assert_close(first, start)
    assert_close(second, {name: x if name == "own" else x + 1 for name, x in start.items()})


def torchrun(folder):
    loopback = next(name for _, name in socket.if_nameindex() if name.startswith("lo"))
    # PyTorch's TCP store listens on every interface, so the ranks meet through files instead.
    environment = {
        **os.environ,
        "GLOO_SOCKET_IFNAME": loopback,
        "TORCH_DISABLE_SHARE_RDZV_TCP_STORE": "1",
        "OMP_NUM_THREADS": "1",
    }
    command = [
        *(sys.executable, "-m", "torch.distributed.run", "--nnodes=1", "--nproc-per-node=2"),
        *("--rdzv-backend=c10d", "--rdzv-conf=store_type=file", "--local-addr=127.0.0.1"),
        *(f"--rdzv-endpoint={folder / 'agent'}", f"--log-dir={folder / 'logs'}"),
        *("-m", "examples.distributed", f"--init-method=file://{folder / 'ranks'}"),
    ]
    with subprocess.Popen(
        command, cwd=ROOT, env=environment, stdout=subprocess.PIPE, text=True
    ) as process:
        try:
            output, _ = process.communicate(timeout=300)
        finally:
            # Not a kill: torchrun has to live long enough to end its ranks.
            process.terminate()
    assert process.returncode == 0
    return output


@pytest.mark.sampled(0)
@pytest.mark.parametrize("wrappers", [list(distributed.WRAPPERS)])
def test_the_example_under_torchrun(tmp_path, wrappers):
    gaps = dict(re.findall(r"(\w+): .* one process (\S+)", torchrun(tmp_path)))
    assert list(gaps) == wrappers and max(map(float, gaps.values())) < 1e-12
