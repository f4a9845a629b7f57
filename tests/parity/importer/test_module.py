"""A port as a PyTorch module, and as the continuation of a run."""

import copy
import pickle

import numpy as np
import pytest
import tensorflow as tf
import tf_keras
import torch

import tfgrad_torch as tg

from .twins import assert_same, call, paired, tensors, tf_stepper, torch_step, varied
from .zoo import MODELS, normal

keras, layers = tf.keras, tf.keras.layers


def ported(name):
    source, batch = MODELS[name]()
    return source, tg.from_tensorflow(source, batch), batch


def test_parameters_are_the_trainable_variables_in_order():
    shared, frozen = layers.Dense(3, name="shared"), layers.Dense(3, name="frozen", trainable=False)
    x = keras.Input([3])
    model = keras.Model(x, layers.BatchNormalization(name="norm")(shared(frozen(shared(x)))))
    port = tg.from_tensorflow(model)
    names = ["shared.kernel", "shared.bias", "norm.gamma", "norm.beta"]
    assert [name for name, _ in port.named_parameters()] == names
    assert_same(list(port.parameters()), [v.value for v in model.trainable_variables])
    assert {"frozen.kernel", "norm.moving_mean"} <= dict(port.named_buffers()).keys()


@pytest.mark.parametrize("name", ["residual", "keras_2"])
def test_converting_leaves_the_source_as_it_was(name):
    first, batch = MODELS[name]()
    keras.utils.set_random_seed(0)
    second, _ = MODELS[name]()
    second.set_weights(first.get_weights())
    tg.from_tensorflow(second, batch)
    assert_same(*[tf.function(lambda m=m: call(m, tf.constant(batch)))() for m in (first, second)])


@pytest.mark.parametrize("api", [keras, tf_keras], ids=["Keras 3", "Keras 2"])
@pytest.mark.parametrize(
    "copied",
    [tuple, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))],
    ids=["itself", "copied", "pickled"],
)
def test_a_carried_optimizer_applies_constraints(api, copied):
    options = {"kernel_constraint": "unit_norm", "bias_constraint": tf.nn.relu, "dtype": "float64"}
    source, batch = api.Sequential([api.layers.Dense(2, **options)]), normal(4, 3)
    with pytest.warns(UserWarning, match="2 variables have a constraint"):
        port = tg.from_tensorflow(source, batch)
    optimizer = api.optimizers.SGD(0.5)
    variables = paired(port)[1]
    port, ours = copied((port, port.optimizer_from(optimizer)))
    kernel, bias = port.parameters()
    before = kernel.detach().clone()
    ours.apply_gradients([(None, kernel), (torch.ones_like(bias), bias)])
    assert kernel.equal(before)
    assert bias.tolist() == [0, 0]
    step = tf_stepper(source, source.trainable_variables, optimizer)
    tg.testing.assert_trains_like_tf(
        lambda _: torch_step(port, ours, batch),
        lambda _: step(batch),
        [kernel, bias],
        variables,
        steps=3,
    )


def test_copies_go_on_with_the_same_random_numbers():
    _, port, batch = ported("noisy")
    port(tensors(batch))
    fresh = ported("noisy")[1]
    fresh.load_state_dict(port.state_dict())
    copies = [copy.deepcopy(port), pickle.loads(pickle.dumps(port)), fresh]
    expected = port(tensors(batch))
    assert all(torch.equal(each(tensors(batch)), expected) for each in copies)


@pytest.mark.parametrize("name", ["residual", "transformer"])
def test_other_dtypes_devices_and_autocast(name):
    source, port, batch = ported(name)
    expected, x = call(source, batch, training=False)[0].numpy(), tensors(batch)
    assert copy.deepcopy(port).to("meta")(x.to("meta")).shape == expected.shape
    keras.config.set_floatx("float32")
    keras.config.set_dtype_policy("float32")
    single = ported(name)[1]
    torch.nn.utils.vector_to_parameters(
        torch.nn.utils.parameters_to_vector(port.parameters()).float(), single.parameters()
    )
    with torch.autocast("cpu"):
        found = single.eval()(x.float() if x.is_floating_point() else x)
    found.sum().backward()
    np.testing.assert_allclose(found.detach().double(), expected, atol=0.1)
    with torch.autocast("cpu"):
        single.train()(x.float() if x.is_floating_point() else x).sum().backward()


@pytest.mark.sampled(3)
@pytest.mark.parametrize("how", ["compile", "export"])
@pytest.mark.parametrize("name", ["residual", "transformer", "masked_lstm", "noisy", "perceptron"])
def test_one_graph(name, how):
    source, port, batch = ported(name)
    if how == "compile":
        run = torch.compile(port, fullgraph=True, backend="aot_eager")
    else:
        run = torch.export.export(port, (tensors(batch),)).module()
    expected = tf.function(lambda x: call(source, x)[0])
    for _ in range(2):
        result = run(tensors(batch))
        assert_same(result, expected(batch), 1e-9)
    result.sum().backward()


@pytest.mark.sampled(1)
@pytest.mark.parametrize("name", ["residual", "transformer", "masked_lstm", "perceptron"])
def test_onnx(name):
    # onnxruntime has few kernels for float64.
    keras.config.set_floatx("float32")
    keras.config.set_dtype_policy("float32")
    source, batch = MODELS[name]()
    batch = batch.astype(np.float32) if batch.dtype.kind == "f" else batch
    model = torch.onnx.export(tg.from_tensorflow(source, batch).eval(), (tensors(batch),))
    assert_same(model(tensors(varied(batch, 1)))[0], source(varied(batch, 1)), 1e-5)


def test_dynamic_sizes_stay_dynamic_and_static_ones_are_checked():
    source, port, _ = ported("bidirectional_gru")
    assert_same(port(tensors(normal(5, 2, 3))), source(normal(5, 2, 3)))
    with pytest.raises(ValueError, match=r"shape \[5, 2, 4\].*ported for \[None, None, 3\]"):
        port(tensors(normal(5, 2, 4)))


SCHEDULE = {"initial_learning_rate": 0.25, "decay_steps": 2, "decay_rate": 0.5}


@pytest.mark.sampled(8)
@pytest.mark.parametrize("generation", ["3", "2", "legacy"])
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("SGD", {"momentum": 0.5, "nesterov": True}),
        ("Adam", {"amsgrad": True, "clipnorm": 0.1}),
        ("Adamax", {}),
        ("Nadam", {}),
        ("RMSprop", {"centered": True, "momentum": 0.5}),
        ("Adagrad", {}),
        ("Adadelta", {}),
        ("Ftrl", {}),
    ],
)
def test_a_run_moves_midway(name, options, generation):
    home = {"3": keras.optimizers, "2": tf_keras.optimizers, "legacy": tf_keras.optimizers.legacy}
    schedules = (keras if generation == "3" else tf_keras).optimizers.schedules
    rate = 0.125 if name == "Nadam" else schedules.ExponentialDecay(**SCHEDULE)
    optimizer = getattr(home[generation], name)(rate, **options)
    api = keras if generation == "3" else tf_keras
    source, batch = api.Sequential([api.layers.Dense(2, dtype="float64")]), normal(4, 3)
    source(batch)
    # Eager, since in a graph Keras 2's Nadam moves its product once for each variable.
    step = tf_stepper(source, source.trainable_variables, optimizer).python_function
    for i in range(3):
        step(varied(batch, i))
    port = tg.from_tensorflow(source, batch)
    ours = port.optimizer_from(optimizer)
    tg.testing.assert_trains_like_tf(
        lambda i: torch_step(port, ours, varied(batch, i)),
        lambda i: step(varied(batch, i)),
        *paired(port),
        steps=4,
        rtol=1e-7,
        atol=1e-7,
    )


def test_decay_exclusions_and_averages_move_too():
    source, batch = MODELS["perceptron"]()
    optimizer = keras.optimizers.AdamW(0.1, 0.5, use_ema=True, ema_overwrite_frequency=3)
    optimizer.exclude_from_weight_decay(var_names=["bias"])
    step = tf_stepper(source, source.trainable_variables, optimizer)
    step(batch), step(batch)
    port = copy.deepcopy(tg.from_tensorflow(source, batch))
    ours = port.optimizer_from(optimizer, source)
    tg.testing.assert_trains_like_tf(
        lambda _: torch_step(port, ours, batch), lambda _: step(batch), port, source, steps=3
    )
    with pytest.raises(NotImplementedError, match="Lion, which has no twin"):
        port.optimizer_from(keras.optimizers.Lion(), source)


@pytest.mark.parametrize("is_copied", [False, True])
def test_trained_weights_are_written_back(is_copied):
    source, port, batch = ported("residual")
    port = copy.deepcopy(port) if is_copied else port
    torch_step(port, tg.keras.optimizers.SGD(port.parameters(), 1.0), batch)
    if is_copied:
        with pytest.raises(ValueError, match="copied or loaded"):
            port.write_back()
        with pytest.raises(ValueError, match="another model"):
            port.write_back(MODELS["perceptron"]()[0])
    port.write_back(source if is_copied else None)
    for training in (False, True):
        assert_same(port.train(training)(tensors(batch)), source(batch, training=training))
