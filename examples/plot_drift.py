"""Plots how the obvious translations drift from TensorFlow. Needs TensorFlow and matplotlib."""

import argparse

import numpy as np
import tensorflow as tf
from matplotlib.figure import Figure

from examples import training, training_tf
from examples.catalog import EXAMPLES

# Where a gap of exactly 0 is drawn, since the scale is logarithmic.
FLOOR = 1e-17


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", nargs="?", default="docs/drift.png")
    path = parser.parse_args().output

    figure = Figure(figsize=(2.8 * len(EXAMPLES), 4.6), layout="constrained")
    axes = figure.subplots(2, len(EXAMPLES), sharex=True, squeeze=False)
    steps = np.arange(1, training.STEPS + 1)
    for example, (above, below) in zip(EXAMPLES, axes.T, strict=True):
        twin = training_tf.train(example.twin, example.problem)
        wanted = np.array([step.loss for step in twin])
        above.plot(steps, wanted, color="0.78", lw=5, label=f"TensorFlow {tf.__version__}")
        for label, loss, color in (
            ("tfgrad_torch", example.port, "#0072b2"),
            ("obvious PyTorch", example.obvious, "#d55e00"),
        ):
            history = training.train(loss, example.problem)
            losses = np.array([step.loss for step in history])
            above.plot(steps, losses, color=color, label=label)
            below.semilogy(steps, np.maximum(abs(losses - wanted), FLOOR), color=color)
            gaps = training.largest_gaps(history, twin)
            print(f"{example.title:26}{label:17}loss {gaps[0]:.1e}  gradients {gaps[1]:.1e}")
        above.set(title=example.title, ylim=(0, None))
        below.set(xlabel="step", ylim=(FLOOR / 5, 5), yticks=[1e-16, 1e-12, 1e-8, 1e-4, 1])
    axes[0, 0].set_ylabel("loss")
    axes[1, 0].set_ylabel("gap to TensorFlow's loss")
    axes[0, 0].legend(frameon=False)
    figure.savefig(path, dpi=100, metadata={"Software": None})


if __name__ == "__main__":
    main()
