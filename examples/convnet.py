"""A convolutional network with batch norm, dropout and scheduled momentum.

It is convnet_tf.py with `tg.` for `tf.`, but for the variables, which the optimizer is given.
"""

import torch

import tfgrad_torch as tg
from examples.convnet_data import IMAGES, LABELS, STEPS, WEIGHTS


def train() -> list[float]:
    weights = {name: torch.tensor(w, requires_grad=True) for name, w in WEIGHTS.items()}
    rate = tg.keras.optimizers.schedules.PiecewiseConstantDecay([20, 40], [0.125, 0.0625, 0.03125])
    optimizer = tg.keras.optimizers.SGD(weights.values(), rate, momentum=0.875)
    losses = []
    for step in range(STEPS):
        with tg.GradientTape() as tape:
            x = tg.nn.conv2d(IMAGES, weights["first"], 2, "SAME")
            mean, variance = tg.nn.moments(x, [0, 1, 2])
            x = tg.nn.batch_normalization(
                x, mean, variance, weights["beta"], weights["gamma"], 1e-3
            )
            x = tg.nn.max_pool2d(tg.nn.relu(x), 3, 2, "SAME")
            x = tg.nn.leaky_relu(tg.nn.depthwise_conv2d(x, weights["second"], [1] * 4, "SAME"))
            x = tg.nn.experimental.stateless_dropout(x, 0.25, [7, step])
            logits = tg.matmul(tg.reshape(x, [tg.shape(x)[0], -1]), weights["dense"])
            loss = tg.reduce_mean(tg.nn.sparse_softmax_cross_entropy_with_logits(LABELS, logits))
        gradients = tape.gradient(loss, list(weights.values()))
        optimizer.apply_gradients(zip(gradients, weights.values(), strict=True))
        losses.append(loss.item())
    return losses


if __name__ == "__main__":
    print(*train()[::9], sep="\n")
