"""Every optimizer of every generation follows TensorFlow's for 40 steps in float64."""

import inspect

import numpy as np
import pytest
import tensorflow as tf
import tf_keras
import torch

import tfgrad_torch as tg
from tests.optimizers import cases
from tfgrad_torch.testing import assert_trains_like_tf

pytestmark = pytest.mark.filterwarnings("ignore:Gradients do not exist")

THEIRS = {
    "default": tf.keras.optimizers,
    "Keras 3": tf.keras.optimizers,
    "Keras 2": tf_keras.optimizers,
    "legacy": tf_keras.optimizers.legacy,
    "v1": tf.compat.v1.train,
}
each_case = pytest.mark.parametrize("case", cases.EVERY, ids=cases.label)
each_layout = pytest.mark.parametrize("is_sparse", [False, True], ids=["dense", "sparse"])


def as_tensorflow(gradient, sums_repeats, shape=(7, 3)):
    if not isinstance(gradient, tuple):
        return None if gradient is None else tf.constant(gradient)
    slices = tf.IndexedSlices(*map(tf.constant, gradient[::-1]), tf.constant(shape, tf.int64))
    return tf.convert_to_tensor(slices) if sums_repeats else slices


def new_variables(generation):
    if generation in ("default", "Keras 3"):
        return [tf.keras.Variable(w, dtype="float64") for w in cases.first_weights()]
    return list(map(tf.Variable, cases.first_weights()))


def check(case, is_sparse, rates=(0.1, 0.1), steps=40, rtol=1e-11, **shared):
    generation, name, options = case
    weights, variables = cases.new_weights(), new_variables(generation)
    ours = cases.make(case, weights, learning_rate=rates[0], **shared)
    theirs = getattr(THEIRS[generation], name)(rates[1], **(options | shared))

    def tf_step(step):
        grads = [
            as_tensorflow(g, generation == "default") for g in cases.gradients_at(step, is_sparse)
        ]
        theirs.apply_gradients([p for p in zip(grads, variables, strict=True) if p[0] is not None])

    def torch_step(step):
        cases.train(ours, weights, [step], is_sparse)

    assert_trains_like_tf(
        torch_step, tf_step, weights, variables, steps=steps, rtol=rtol, atol=rtol
    )
    return ours, theirs, weights, variables


@pytest.mark.sampled(24)
@each_layout
@each_case
def test_every_rule(case, is_sparse):
    check(case, is_sparse)


@pytest.mark.sampled(12)
@pytest.mark.parametrize("decay", [{}, {"weight_decay": 0.3}], ids=["plain", "decayed"])
@pytest.mark.parametrize(
    "case",
    [case for case in cases.EVERY if case[0] in ("default", "Keras 3", "Keras 2")],
    ids=cases.label,
)
def test_a_table_of_which_each_step_names_few_rows(case, decay):
    generation, name, options = case
    rng, shape = np.random.default_rng(0), (60, 3)
    first = rng.normal(size=shape)
    make = tf.Variable if generation == "Keras 2" else tf.keras.Variable
    table, variable = torch.tensor(first, requires_grad=True), make(first, dtype="float64")
    ours = cases.make(case, [table], **decay)
    theirs = getattr(THEIRS[generation], name)(0.1, **(options | decay))
    # The first id comes twice.
    slices = [
        (rng.integers(12, size=4)[[0, 1, 2, 0, 3]], rng.normal(size=(5, 3))) for _ in range(12)
    ]

    def torch_step(step):
        ids, rows = map(torch.tensor, slices[step])
        gradient = torch.sparse_coo_tensor(ids[None], rows, shape, check_invariants=True)
        ours.apply_gradients([(gradient, table)])

    def tf_step(step):
        gradient = as_tensorflow(slices[step], generation == "default", shape)
        theirs.apply_gradients([(gradient, variable)])

    assert_trains_like_tf(
        torch_step, tf_step, [table], [variable], steps=len(slices), rtol=1e-11, atol=1e-11
    )


SHARED = [
    ("Keras 3", {"loss_scale_factor": 8.0}),
    ("Keras 3", {"gradient_accumulation_steps": 3, "clipnorm": 0.5, "weight_decay": 0.1}),
    ("Keras 3", {"gradient_accumulation_steps": 2, "use_ema": True, "ema_overwrite_frequency": 3}),
    ("legacy", {"decay": 0.1}),
    *(
        (g, {"clipvalue": 0.5, norm: 1.0})
        for g in ("legacy", "Keras 2")
        for norm in ("clipnorm", "global_clipnorm")
    ),
    *((g, {"weight_decay": 0.3}) for g in ("Keras 3", "Keras 2")),
    *(
        (g, {"use_ema": True, "ema_momentum": 0.7, "ema_overwrite_frequency": 3})
        for g in ("Keras 3", "Keras 2")
    ),
    *(
        (g, {clip: 0.7})
        for g in list(THEIRS)[:4]
        for clip in ("clipnorm", "clipvalue", "global_clipnorm")
    ),
]


@pytest.mark.sampled(12)
@each_layout
@pytest.mark.parametrize("name", ["SGD", "Adam", "Adagrad", "Nadam"])
@pytest.mark.parametrize(("generation", "shared"), SHARED, ids=str)
def test_shared_options(generation, shared, name, is_sparse):
    options = {"momentum": 0.9} if name == "SGD" else {}
    # Keras 3 cannot divide slices by a loss scale.
    generation = "default" if "loss_scale_factor" in shared else generation
    check((generation, name, options), is_sparse, **shared)


@pytest.mark.sampled(6)
@pytest.mark.parametrize("shared", [shared for g, shared in SHARED if g == "Keras 3"][1:], ids=str)
@pytest.mark.parametrize("case", [c for c in cases.RECENT if c[0] == "Keras 3"], ids=cases.label)
def test_shared_options_of_the_recent_optimizers(case, shared):
    check(case, False, steps=12, **shared)


@pytest.mark.filterwarnings("ignore:The `lr` argument")
@pytest.mark.parametrize(
    ("case", "steps"),
    [
        (("Keras 2", "RMSprop", {"use_ema": True}), 101),
        (("Keras 2", "SGD", {"clipnorm": 0.0, "clipvalue": 0.5}), 3),
        (("legacy", "Adam", {"epsilon": 0}), 3),
        (("legacy", "RMSprop", {"epsilon": None}), 3),
        (("legacy", "Nadam", {"lr": 0.3}), 3),
        (("legacy", "Ftrl", {"clipvalue": 0.0}), 3),
    ],
    ids=str,
)
def test_what_one_generation_reads_its_own_way(case, steps):
    check(case, False, steps=steps)


@pytest.mark.parametrize("generation", ["Keras 3", "Keras 2", "legacy"])
def test_the_loss_scale_grows_and_shrinks(generation):
    release = {"Keras 3": "2.16", "Keras 2": "2.15", "legacy": "2.10"}[generation]
    api, options = tf.keras if generation == "Keras 3" else tf_keras, {"clipnorm": 1.0}
    weights, variables = cases.new_weights(torch.float32), cases.first_weights()
    variables = [tf.Variable(w.astype("float32")) for w in variables]
    scaling = {"initial_scale": 2.0, "dynamic_growth_steps": 3}
    inner = cases.make((generation, "Adam", options), weights)
    ours = tg.compat(release).keras.mixed_precision.LossScaleOptimizer(inner, **scaling)
    inner = THEIRS[generation].Adam(0.1, **options)
    theirs = api.mixed_precision.LossScaleOptimizer(inner, **scaling)

    def loss(ops, weights, step):
        factor = {1: np.inf, 2: np.nan, 3: np.inf, 11: np.inf}.get(step, 1.0)
        return ops.reduce_sum(ops.sin(weights[0])) + ops.reduce_sum(weights[1] ** 2) * factor

    def step_of(ops, optimizer, weights):
        scale = optimizer.scale_loss if generation == "Keras 3" else optimizer.get_scaled_loss

        def step(number):
            with ops.GradientTape() as tape:
                scaled = scale(loss(ops, weights, number))
            grads = tape.gradient(scaled, weights[:2])
            if ops is tg and number % 2:
                weights[0].grad, weights[1].grad = grads
                optimizer.step()
            else:
                if generation != "Keras 3":
                    grads = optimizer.get_unscaled_gradients(grads)
                optimizer.apply_gradients(zip(grads, weights[:2], strict=True))
            return [float(scale(ops.ones([]))), int(optimizer.iterations)]

        return step

    steps = step_of(tg, ours, weights), step_of(tf, theirs, variables)
    assert_trains_like_tf(*steps, weights, variables, steps=14)


SCHEDULES = [
    ("ExponentialDecay", (0.1, 7, 0.6)),
    ("ExponentialDecay", (0.1, 7, 0.6, True)),
    ("InverseTimeDecay", (0.1, 7, 0.6)),
    ("InverseTimeDecay", (0.1, 7, 0.6, True)),
    ("PiecewiseConstantDecay", ([3, 20], [0.1, 0.03, 0.007])),
    ("PolynomialDecay", (0.1, 30)),
    ("PolynomialDecay", (0.1, 7, 0.01, 0.6, True)),
    ("CosineDecay", (0.1, 30, 0.2)),
    ("CosineDecay", (0.001, 25, 0.2, "warm", 0.1, 6)),
    ("CosineDecayRestarts", (0.1, 3)),
    ("CosineDecayRestarts", (0.1, 6, 1.0, 0.8, 0.1)),
    ("CosineDecayRestarts", (0.1, 4, 1.5, 0.8, 0.1)),
]


def both_schedules(name, args, home=tf.keras.optimizers):
    return [getattr(side.schedules, name)(*args) for side in (tg.keras.optimizers, home)]


@pytest.mark.parametrize(("name", "args"), SCHEDULES, ids=str)
def test_schedules_agree_to_float32_rounding(name, args):
    ours, theirs = both_schedules(name, args)
    for step in range(48):
        assert ours(step).dtype == torch.float32
        np.testing.assert_allclose(ours(step), theirs(step), rtol=2**-22, atol=0.1 * 2**-23)


@pytest.mark.parametrize("rate", [0.1, np.float64(0.1)], ids=["float32", "float64"])
@pytest.mark.parametrize("t_mul", [0.5, 1.25, 1.5, 2.0, 2.5, 3.0, 5.0])
def test_a_restart_falls_on_the_same_step(t_mul, rate):
    ours, theirs = both_schedules("CosineDecayRestarts", (rate, 256, t_mul))
    for step in np.cumsum(256 * t_mul ** np.arange(5)).astype(int).tolist():
        assert (ours(step) > 0.05) == (theirs(step).numpy() > 0.05)


@pytest.mark.parametrize("generation", ["Keras 3", "Keras 2", "legacy"])
@pytest.mark.parametrize("schedule", [1, 2, 4, 5, 8])
def test_scheduled_training(generation, schedule):
    name, args = SCHEDULES[schedule]
    home = tf.keras.optimizers if generation == "Keras 3" else tf_keras.optimizers
    takes_powers = name in ("ExponentialDecay", "CosineDecay")
    rates = both_schedules(name, args, home)
    check((generation, "Adam", {}), True, rates, rtol=2**-22 if takes_powers else 1e-11)


def test_the_averages_can_be_kept():
    ours, theirs, weights, variables = check(("Keras 3", "SGD", {}), False, steps=5, use_ema=True)
    assert_trains_like_tf(
        lambda _: ours.finalize_variable_values(),
        lambda _: theirs.finalize_variable_values(variables),
        weights,
        variables,
        steps=1,
    )


# Keras 2 has gained the first ahead of `amsgrad`, and ours is a keyword. The rest do nothing.
UNORDERED = ("adaptive_epsilon", "name", "use_own_namescope_for_non_slot_vars", "kwargs")


@pytest.mark.parametrize(
    "case", {c[:2]: c for c in cases.EVERY}.values(), ids=lambda c: "-".join(c[:2])
)
def test_names_and_defaults_are_tensorflows(case):
    generation, name, _ = case
    ours, theirs = (inspect.signature(getattr(h[generation], name)) for h in (cases.HOMES, THEIRS))
    own = [p for p in ours.parameters.values() if p.kind == p.POSITIONAL_OR_KEYWORD][1:]
    own = [p for p in own if p.name != "name"]
    in_order = [p for p in theirs.parameters.values() if p.name not in UNORDERED]
    assert [(p.name, p.default) for p in own] == [(p.name, p.default) for p in in_order][: len(own)]
    if generation == "v1":
        assert len(own) == len(in_order)
        return
    expected = {p.name: p.default for p in in_order}
    expected["lr"] = expected.pop("learning_rate")
    group = getattr(cases.HOMES[generation], name)([("w", torch.ones(1))]).param_groups[0]
    assert {option: group.get(option, "missing") for option in expected} == expected


@pytest.mark.parametrize("generation", ["Keras 3", "Keras 2", "legacy"])
def test_every_class_of_keras_has_a_twin(generation):
    for ours, theirs in [
        (cases.HOMES[generation], THEIRS[generation]),
        (tg.keras.optimizers.schedules, tf.keras.optimizers.schedules),
    ]:
        classes = {name for name in dir(theirs) if name[0].isupper()}
        assert classes - {"Optimizer", "OptimizerMap"} <= set(ours.__all__)


# From w = 1 with a rate of 0.1: TensorFlow's optimizer, ours, PyTorch's, and the gradients.
def rate_drop(step):
    return 0.1 if step == 0 else 0.01


DRIFTS = {
    "a falling rate": (("Keras 3", "SGD", {"momentum": 0.9}), ("SGD", {"momentum": 0.9}), 0.700),
    "Adam's epsilon": (("Keras 3", "Adam", {}), ("Adam", {"eps": 1e-7}), 0.910),
    "RMSprop's epsilon": (
        ("Keras 3", "RMSprop", {}),
        ("RMSprop", {"alpha": 0.9, "eps": 1e-7}),
        0.999,
    ),
    "a first average of 1": (
        ("v1", "RMSPropOptimizer", {}),
        ("RMSprop", {"alpha": 0.9, "eps": 1e-10}),
        0.700,
    ),
    "a row left alone": (
        ("v1", "MomentumOptimizer", {"momentum": 0.9}),
        ("SGD", {"momentum": 0.9}),
        0.900,
    ),
    "a repeated id": (("Keras 3", "Adam", {}), ("Adam", {"eps": 1e-7}), 0.576),
}


def rows_at(drift, step):
    if drift == "a row left alone":
        return ([0], [1.0]) if step == 0 else ([1], [1.0])
    return (
        ([0, 0], [0.5, 0.5])
        if drift == "a repeated id"
        else ([0], [1e-6 if "eps" in drift else 1.0])
    )


@pytest.mark.parametrize("drift", DRIFTS)
def test_the_checker_catches_pytorchs_optimizers_and_passes_ours(drift):
    case, (torch_name, torch_options), last = DRIFTS[drift]

    def compare(make):
        w, v = (
            torch.ones(2, 1, dtype=torch.float64, requires_grad=True),
            tf.Variable(np.ones((2, 1))),
        )
        ours, theirs = make([w]), getattr(THEIRS[case[0]], case[1])(0.1, **case[2])

        def torch_step(step):
            ids, rows = rows_at(drift, step)
            ours.param_groups[0]["lr"] = rate_drop(step) if drift == "a falling rate" else 0.1
            ours.zero_grad()
            (tg.nn.embedding_lookup(w, ids)[:, 0] @ w.new_tensor(rows)).backward()
            w.grad = w.grad if hasattr(ours, "apply_gradients") else w.grad.to_dense()
            ours.step()

        def tf_step(step):
            ids, rows = rows_at(drift, step)
            if drift == "a falling rate":
                theirs.learning_rate = rate_drop(step)
            with tf.GradientTape() as tape:
                loss = tf.tensordot(tf.nn.embedding_lookup(v, ids)[:, 0], np.array(rows), 1)
            theirs.apply_gradients([(tape.gradient(loss, v), v)])

        assert_trains_like_tf(torch_step, tf_step, {"table": w}, [v], steps=3)
        return w[0].item()

    assert compare(lambda params: cases.make(case, params)) == pytest.approx(last, abs=6e-4)
    parted = r"^After step \d, weight 'table' at \[0, 0\] is \S+ in PyTorch and \S+ in TensorFlow"
    with pytest.raises(AssertionError, match=parted):
        compare(lambda params: getattr(torch.optim, torch_name)(params, 0.1, **torch_options))


def test_the_checker_refuses_what_it_cannot_compare():
    w, v = torch.ones(1), tf.Variable([1.0])

    def idle(step):
        pass

    with pytest.raises(ValueError, match="has 2 weights and tf_weights 1"):
        assert_trains_like_tf(idle, idle, [w, w], [v])
    with pytest.raises(AssertionError, match=r"^Before the first step, weight 0 at \[0\] is 2.0"):
        assert_trains_like_tf(idle, idle, [w + 1], [v])
    with pytest.raises(AssertionError, match=r"^In step 1, the result is 1 in PyTorch and 0"):
        assert_trains_like_tf(lambda step: step, lambda step: 0, w, v)
    with pytest.raises(ValueError, match="changed none of the weights"):
        assert_trains_like_tf(idle, idle, [w], [v])
