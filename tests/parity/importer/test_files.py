"""Sources that are files, saved ports, and the command."""

import os
import runpy
import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf
import tf_keras
import torch

import tfgrad_torch as tg
from tfgrad_torch.__main__ import main
from tfgrad_torch.importer import REGISTERED

from .twins import assert_same, assert_trains_alike, call, tensors
from .zoo import MODELS, normal, variable

keras, layers = tf.keras, tf.keras.layers
X = normal(4, 3)


def small():
    stack = [layers.Dense(4, "swish"), layers.BatchNormalization(), layers.Dropout(0.5, seed=1)]
    return keras.Sequential([keras.Input([3]), *stack, layers.Dense(2, "tanh")])


@pytest.fixture
def saved(tmp_path):
    small().save(tmp_path / "model.keras")
    return tmp_path / "model.keras"


@pytest.mark.parametrize("suffix", ["keras", "h5"])
def test_a_keras_file_trains_like_its_model(tmp_path, suffix):
    model = small()
    model.save(tmp_path / f"my modèl.{suffix}")
    port = tg.from_tensorflow(tmp_path / f"my modèl.{suffix}")
    assert_trains_alike(model, port, X, by_order=model)


def test_an_exported_model_says_that_it_holds_one_graph(tmp_path):
    model = small()
    model.export(tmp_path, verbose=False)
    with pytest.warns(UserWarning, match="holds one graph"):
        port = tg.from_tensorflow(str(tmp_path / "saved_model.pb"))
    assert "holds one graph" in port.source
    assert_trains_alike(lambda x: model(x, training=False), port, X, by_order=model)


def test_a_saved_model_of_keras_2_has_both_modes(tmp_path):
    stack = [tf_keras.layers.Conv2D(2, 2, bias_regularizer="l1", bias_initializer="ones")]
    stack += [tf_keras.layers.BatchNormalization()]
    model = tf_keras.Sequential([tf_keras.Input([4, 4, 1]), *stack])
    model.save(tmp_path / "folder")
    model.save(tmp_path / "file.keras")
    x = normal(2, 4, 4, 1).astype(np.float32)
    ports = [tg.from_tensorflow(tmp_path / name) for name in ("folder", "file.keras")]
    for training in (True, False):
        expected = model(x, training=training)
        for port in ports:
            found = port.train(training)(tensors(x), return_losses=True)
            assert_same(found, (expected, model.losses), 1e-5)


def test_a_saved_module_keeps_its_loops_and_custom_gradients(tmp_path):
    @tf.custom_gradient
    def reversing(x):
        return tf.identity(x), lambda g: -2 * g

    def run(x):
        while tf.reduce_max(tf.abs(x)) > 1.2:
            x = x * 0.5 + 0.1 * tf.sin(x @ module.w)
        return reversing(x @ module.w)

    module = tf.Module()
    module.w = variable("w", 3, 3)
    module.run = tf.function(run, input_signature=[tf.TensorSpec([None, 3], tf.float64)])
    tf.saved_model.save(module, str(tmp_path), signatures=module.run)
    with pytest.warns(UserWarning, match="holds one graph"):
        port = tg.from_tensorflow(tmp_path)
    assert_trains_alike(run, port, X, by_order=module)


def test_bad_files_name_the_cause(tmp_path, saved):
    small().export(tmp_path / "cut", verbose=False)
    small().save_weights(tmp_path / "only.weights.h5")
    small().save(tmp_path / "cut.h5")
    keras.Sequential([keras.Input([3]), layers.Lambda(lambda x: x)]).save(tmp_path / "code.keras")
    for file in (saved, tmp_path / "cut.h5", tmp_path / "cut" / "saved_model.pb"):
        file.write_bytes(file.read_bytes()[:500])
    (tmp_path / "notes.txt").write_text("text")
    for name, cause in {
        "missing.keras": "does not exist",
        "notes.txt": "no SavedModel folder",
        ".": "no SavedModel folder",
        "model.keras": "not a whole zip archive",
        "cut.h5": "cut short",
        "cut": "cut short",
        "only.weights.h5": "weights but no model",
        "code.keras": "Lambda layers and you trust it.*arbitrary code",
    }.items():
        with pytest.raises((FileNotFoundError, ValueError), match=cause):
            tg.from_tensorflow(tmp_path / name)


def test_a_saved_port_loads_without_tensorflow(tmp_path):
    source, batch = MODELS["residual"]()
    tg.from_tensorflow(source, batch).save(tmp_path / "ported")
    torch.save([tensors(batch), tensors(call(source, batch)[0].numpy())], tmp_path / "case.pt")
    script = (
        "import sys; sys.modules['tensorflow'] = None; import torch, pickle\n"
        "from ported import model\n"
        "x, y = torch.load('case.pt'); port = pickle.loads(pickle.dumps(model.load()))\n"
        "port.save('again'); torch.testing.assert_close(port(x), y)"
    )
    path = os.pathsep.join([os.path.dirname(tg.__path__[0]), str(tmp_path)])
    environment = os.environ | {"PYTHONPATH": path}
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=environment, check=True)
    assert (tmp_path / "again/model.py").read_text() == (tmp_path / "ported/model.py").read_text()


def test_saving_loses_nothing(tmp_path, monkeypatch):
    port = tg.from_tensorflow(small())
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(FileExistsError, match="not empty"):
        port.save(tmp_path)
    with pytest.raises(NotADirectoryError, match="is a file"):
        port.save(tmp_path / "notes.txt", overwrite=True)
    port.save(tmp_path, overwrite=True)
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    assert {file.name for file in before} == {"notes.txt", "model.py", "weights.pt"}

    def fail(*_):
        raise OSError("disk full")

    monkeypatch.setattr("pathlib.Path.write_text", fail)
    port.get_parameter(next(iter(port.state_dict()))).data.zero_()
    for folder in (tmp_path, tmp_path / "new"):
        with pytest.raises(OSError, match="disk full"):
            port.save(folder, overwrite=True)
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == before


def test_the_command_checks_and_saves(tmp_path, saved, capsys):
    assert main(["port", str(saved), str(tmp_path / "out")]) == 0
    assert capsys.readouterr().out.count("Largest gap") == 4
    port = runpy.run_path(str(tmp_path / "out/model.py"))["load"]()
    assert_same(port(tensors(X)), keras.models.load_model(saved)(X, training=True))
    assert main(["port", str(saved), str(tmp_path / "out")]) == 2
    assert "not empty" in capsys.readouterr().err


@pytest.mark.parametrize("wrong", ["{0} * 1.01", "{0} + 0.01 * ({0} - {0}.detach())"])
def test_the_command_names_the_first_op_that_differs(tmp_path, capsys, monkeypatch, wrong):
    stack = [layers.Dense(2), layers.Activation("softsign", name="odd")]
    keras.Sequential([keras.Input([3]), *stack]).export(tmp_path / "model", verbose=False)
    monkeypatch.setitem(REGISTERED, "Softsign", f"F.softsign({wrong})")
    assert main(["port", str(tmp_path / "model"), str(tmp_path / "out")]) == 1
    assert "odd" in capsys.readouterr().out.partition("first op that differs")[2]
    assert not (tmp_path / "out").exists()
