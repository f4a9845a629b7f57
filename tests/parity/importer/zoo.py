"""Small float64 models of every kind. Each function gives a source and a batch of its inputs."""

import numpy as np
import tensorflow as tf

keras, layers = tf.keras, tf.keras.layers
MODELS = {}


def model(function):
    MODELS[function.__name__] = function
    return function


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape)


def ids(count, *shape):
    return np.random.default_rng(shape).integers(0, count, shape, np.int32)


def variable(name, *shape):
    return tf.Variable(normal(*shape) / 2, name=name)


@model
def perceptron():
    stack = [layers.Dense(8, "gelu", kernel_regularizer="l2"), layers.Dropout(0.3)]
    stack += [layers.Dense(8, "swish", activity_regularizer="l1"), layers.Dense(2, "tanh")]
    return keras.Sequential([keras.Input([5]), *stack]), normal(6, 5)


@model
def residual():
    x = inputs = keras.Input([9, 8, 3])
    x = layers.BatchNormalization()(layers.Conv2D(4, 3, 2, "same")(x))
    x = layers.MaxPooling2D(2, 1, "same")(layers.ReLU()(x))
    y = layers.Activation("hard_swish")(layers.DepthwiseConv2D(3, padding="same")(x))
    y = layers.BatchNormalization(scale=False, momentum=0.9)(layers.Conv2D(4, 1)(y))
    x = layers.GlobalAveragePooling2D()(layers.SpatialDropout2D(0.2)(x + y))
    return keras.Model(inputs, layers.Dense(3, "softmax")(x)), normal(4, 9, 8, 3)


@model
def masked_lstm():
    stack = [layers.Embedding(7, 4, mask_zero=True), layers.LSTM(3, recurrent_dropout=0.2)]
    return keras.Sequential([keras.Input([5], dtype="int32"), *stack]), ids(7, 4, 5)


@model
def bidirectional_gru():
    stack = [layers.Bidirectional(layers.GRU(3, return_sequences=True)), layers.SimpleRNN(2)]
    return keras.Sequential([keras.Input([None, 3]), *stack]), normal(2, 4, 3)


@model
def stateful_lstm():
    stack = [keras.Input([3, 2], batch_size=2), layers.LSTM(3, stateful=True)]
    return keras.Sequential(stack), normal(2, 3, 2)


@model
def transformer():
    inputs = keras.Input([None], dtype="int32")
    x = layers.Embedding(11, 8)(inputs)
    attention = layers.MultiHeadAttention(2, 4, dropout=0.1)(x, x, use_causal_mask=True)
    x = layers.LayerNormalization()(x + attention)
    x = layers.LayerNormalization()(x + layers.Dense(8)(layers.Dense(12, "relu")(x)))
    return keras.Model(inputs, layers.Dense(3)(x)), ids(11, 3, 5)


@model
def recommender():
    inputs = {name: keras.Input([], dtype="int32", name=name) for name in ("user", "item")}
    shared = layers.Embedding(5, 3)
    score = layers.Dot(-1)([shared(inputs["user"]), shared(inputs["item"])])
    return keras.Model(inputs, {"score": score}), {"user": ids(5, 8), "item": ids(4, 9)[:8]}


@model
def autoencoder():
    class Sampling(layers.Layer):
        def __init__(self):
            super().__init__()
            self.seeds = keras.random.SeedGenerator(3)

        def call(self, x):
            mean, spread = tf.split(x, 2, -1)
            self.add_loss(tf.reduce_mean(mean**2 + tf.exp(spread) - spread))
            return mean + tf.exp(spread / 2) * keras.random.normal(tf.shape(mean), seed=self.seeds)

    stack = [layers.Dense(8), Sampling(), layers.Reshape([2, 2, 1])]
    stack += [layers.Conv2DTranspose(2, 3, 2, "same", activation="elu"), layers.UpSampling2D()]
    return keras.Sequential([keras.Input([5]), *stack]), normal(3, 5)


@model
def critic_with_a_penalty():
    stack = [layers.Conv2D(3, 3, 2, "same"), layers.LeakyReLU(), layers.LayerNormalization()]
    stack += [layers.AveragePooling2D(2), layers.Flatten(), layers.Dense(1)]
    critic = keras.Sequential([keras.Input([7, 7, 2]), *stack])

    def loss(real):
        mixed = real * tf.random.uniform([3, 1, 1, 1], dtype=tf.float64, seed=5)
        with tf.GradientTape() as tape:
            tape.watch(mixed)
            score = critic(mixed)
        return score + (tf.norm(tape.gradient(score, mixed)) - 1) ** 2

    return loss, normal(3, 7, 7, 2)


@model
def physics_informed():
    net = keras.Sequential([keras.Input([2]), layers.Dense(6, "tanh"), layers.Dense(1)])

    def burgers(points):
        with tf.GradientTape() as outer:
            outer.watch(points)
            with tf.GradientTape() as inner:
                inner.watch(points)
                u = net(points)
            first = inner.gradient(u, points)
            u_x = first[:, :1]
        return first[:, 1:] + u * u_x - 0.01 * outer.gradient(u_x, points)[:, :1]

    return burgers, normal(7, 2)


@model
def graph_network():
    class Network(tf.Module):
        def __init__(self):
            self.message, self.update = variable("message", 3, 4), variable("update", 8, 2)

        def __call__(self, graph):
            nodes, senders, receivers = graph
            messages = tf.nn.relu(tf.gather(nodes @ self.message, senders))
            most = tf.math.unsorted_segment_max(messages, receivers, tf.shape(nodes)[0])
            mean = tf.math.unsorted_segment_mean(messages, receivers, tf.shape(nodes)[0])
            return tf.nn.l2_normalize(tf.concat([tf.maximum(most, 0), mean], 1) @ self.update, 1)

    return Network(), (normal(5, 3), ids(5, 9), ids(4, 10)[:9])


@model
def experts():
    class Experts(tf.Module):
        def __init__(self):
            self.gate, self.rare = variable("gate", 3, 2), variable("rare", 3, 3)
            self.experts = [variable("expert", 3, 3), variable("expert", 3, 3)]
            self.calls = tf.Variable(0, trainable=False)

        def __call__(self, x):
            weights, choice = tf.math.top_k(tf.nn.softmax(x @ self.gate))
            rows = tf.dynamic_partition(tf.range(tf.shape(x)[0]), choice[:, 0], 2)
            parts = [tf.gather(x, r) @ w for r, w in zip(rows, self.experts, strict=True)]
            y = weights * tf.dynamic_stitch(rows, parts)
            return tf.cond(self.calls.assign_add(1) % 3 == 0, lambda: y @ self.rare, lambda: y)

    return Experts(), normal(6, 3)


@model
def pondering():
    w, scale = variable("w", 3, 3), variable("scale", 3)

    def ponder(x):
        # Autograph makes this a loop that some batches leave after no turn.
        while tf.reduce_max(tf.abs(x)) > 1.2:
            x = tf.sin(x @ w) * 0.5 + x * 0.4
        return tf.scan(lambda total, row: total * scale + row, x)

    return ponder, normal(3, 3)


@model
def quantised():
    w = variable("w", 3, 3)

    @tf.custom_gradient
    def rounded(x):
        return tf.round(x * 4) / 4, lambda g: g * tf.exp(-x * x)

    def run(x):
        for _ in tf.range(3):
            x = rounded(x @ w) + tf.nn.silu(x)
        return x

    return run, normal(4, 3)


@model
def penalised_recurrence():
    net = keras.Sequential([keras.Input([3, 2]), layers.GRU(2)])

    def loss(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = net(x)
            y = tf.cond(tf.reduce_sum(y) > 0, lambda: y * y, lambda: tf.sin(y))
        return tape.gradient(y, x)

    return loss, normal(2, 3, 2)


@model
def noisy():
    w, generator = variable("w", 4, 4), tf.random.Generator.from_seed(7)

    def run(x, training):
        x = x @ w + generator.normal([4], dtype=tf.float64)
        x += tf.random.truncated_normal([4], dtype=tf.float64, seed=2)
        return tf.nn.dropout(x, 0.5, seed=1) if training else x

    return run, normal(3, 4)


@model
def keras_2():
    import tf_keras

    old = {"dtype": "float64"}
    stack = [
        tf_keras.layers.Embedding(6, 3, **old),
        tf_keras.layers.Conv1D(3, 2, padding="causal", kernel_regularizer="l2", **old),
        tf_keras.layers.BatchNormalization(**old),
        tf_keras.layers.Dropout(0.2, seed=4, **old),
        tf_keras.layers.LSTM(2, **old),
    ]
    return tf_keras.Sequential([tf_keras.Input([4], dtype="int32"), *stack]), ids(6, 3, 4)
