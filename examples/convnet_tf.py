"""The TensorFlow twin of convnet.py."""

import tensorflow as tf

from examples.convnet_data import IMAGES, LABELS, STEPS, WEIGHTS


def train() -> list[float]:
    weights = {name: tf.Variable(w) for name, w in WEIGHTS.items()}
    rate = tf.keras.optimizers.schedules.PiecewiseConstantDecay([20, 40], [0.125, 0.0625, 0.03125])
    optimizer = tf.keras.optimizers.SGD(rate, momentum=0.875)
    losses = []
    for step in range(STEPS):
        with tf.GradientTape() as tape:
            x = tf.nn.conv2d(IMAGES, weights["first"], 2, "SAME")
            mean, variance = tf.nn.moments(x, [0, 1, 2])
            x = tf.nn.batch_normalization(
                x, mean, variance, weights["beta"], weights["gamma"], 1e-3
            )
            x = tf.nn.max_pool2d(tf.nn.relu(x), 3, 2, "SAME")
            x = tf.nn.leaky_relu(tf.nn.depthwise_conv2d(x, weights["second"], [1] * 4, "SAME"))
            x = tf.nn.experimental.stateless_dropout(x, 0.25, [7, step])
            logits = tf.matmul(tf.reshape(x, [tf.shape(x)[0], -1]), weights["dense"])
            loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(LABELS, logits))
        gradients = tape.gradient(loss, list(weights.values()))
        optimizer.apply_gradients(zip(gradients, weights.values(), strict=True))
        losses.append(float(loss))
    return losses


if __name__ == "__main__":
    print(*train()[::9], sep="\n")
