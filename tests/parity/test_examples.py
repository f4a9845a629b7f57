"""The worked ports against their TensorFlow twins, from the same weights."""

import functools
import inspect
import runpy

import numpy as np
import pytest
import tensorflow as tf

from examples import convnet, convnet_tf, message_passing, mixture_of_experts, training, training_tf
from examples.catalog import EXAMPLES
from tfgrad_torch.testing import assert_matches_tf

BY_TITLE = {example.title: example for example in EXAMPLES}
each_example = pytest.mark.parametrize("title", BY_TITLE)


@functools.cache
def twin_history(title):
    return training_tf.train(BY_TITLE[title].twin, BY_TITLE[title].problem, steps=50)


def gaps_to_twin(title, loss):
    history = training.train(loss, BY_TITLE[title].problem, steps=50)
    return training.largest_gaps(history, twin_history(title))


def check(title, loss, problem, **options):
    """`assert_matches_tf`, with each weight and each array of data as an input."""

    def flat(function):
        def call(*tensors):
            named = dict(zip([*problem.weights, *problem.data], tensors, strict=True))
            return function(named, **{name: named[name] for name in problem.data})

        return call

    twin = tf.function(flat(BY_TITLE[title].twin), autograph=False)
    inputs = [*problem.weights.values(), *problem.data.values()]
    assert_matches_tf(flat(loss), twin, inputs, **options)


@each_example
def test_a_port_stays_on_its_twin_for_50_steps(title):
    loss_gap, gradient_gap = gaps_to_twin(title, BY_TITLE[title].port)
    assert loss_gap < 1e-9
    assert gradient_gap < 1e-9
    twin = twin_history(title)
    assert twin[-1].loss < twin[0].loss / 2
    assert twin[0].gradients.keys() == BY_TITLE[title].problem.weights.keys()


@each_example
def test_a_port_passes_the_checker(title):
    check(title, BY_TITLE[title].port, BY_TITLE[title].problem, trials=16)


@each_example
def test_the_obvious_translation_drifts(title):
    assert gaps_to_twin(title, BY_TITLE[title].obvious)[0] > 1e-3


@each_example
def test_the_obvious_translation_is_right_away_from_ties(title):
    """So the drift is no slip of ours in writing it."""
    example, rng = BY_TITLE[title], np.random.default_rng(0)
    weights = {name: rng.normal(size=w.shape) for name, w in example.problem.weights.items()}
    check(title, example.obvious, training.Problem(weights, example.problem.data, "", {}), trials=0)


def test_an_expert_gets_no_tokens():
    last = mixture_of_experts.EXPERTS - 1
    first_step = twin_history("Mixture of experts")[0]
    assert not first_step.gradients[f"output_{last}"].any()
    assert first_step.gradients["output_0"].any()


def test_the_graph_has_padding_lone_nodes_and_masks():
    data = message_passing.make_problem().data
    receivers = set(data["edges"][:, 1])
    assert -1 in receivers and not receivers >= set(range(len(data["nodes"])))
    assert -1 in data["labels"] and not data["allowed"].all()


@pytest.mark.filterwarnings("ignore:.*found in sys.modules")
@pytest.mark.parametrize(
    "name", ["mixture_of_experts", "exit_time", "message_passing", "retrieval"]
)
def test_a_port_and_its_twin_print_the_same_as_scripts(name, capsys):
    def losses(module):
        runpy.run_module(f"examples.{module}", run_name="__main__")
        return [float(line.split()[-1]) for line in capsys.readouterr().out.splitlines()]

    ours = losses(name)
    assert len(ours) == 6
    assert ours == pytest.approx(losses(f"{name}_tf"), abs=1e-9)


def test_the_convolutional_network_differs_in_three_lines_and_trains_alike():
    ours, theirs = convnet.train(), convnet_tf.train()
    assert ours == pytest.approx(theirs, abs=1e-9, rel=0) and theirs[-1] < theirs[0] / 2
    port, twin = (inspect.getsource(module.train).splitlines() for module in (convnet, convnet_tf))
    assert sum(a != b.replace("tf.", "tg.") for a, b in zip(port, twin, strict=True)) == 3
