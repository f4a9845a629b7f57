"""Adds what the installed TensorFlow gives to recorded.json. It runs on Python 3.7 too.

python -m tests.releases.record
"""

import json
from pathlib import Path

import numpy as np
import tensorflow as tf

from .cases import CASES, slope


def run(source, point):
    x = tf.Variable(np.array(point, "float64"))
    try:
        with tf.GradientTape() as tape:
            y = eval(source, {"tf": tf, "x": x, "slope": slope})
    except (AttributeError, TypeError, tf.errors.NotFoundError):
        return None  # The release lacks the op.
    results = y, tape.gradient(y, x)
    return [None if t is None else tf.convert_to_tensor(t).numpy().tolist() for t in results]


if __name__ == "__main__":
    tf.compat.v1.enable_eager_execution()
    path = Path(__file__).with_name("recorded.json")
    recorded = json.loads(path.read_text()) if path.exists() else {}
    recorded[tf.__version__] = {source: run(source, point) for source, point in CASES.items()}
    lines = [f"{json.dumps(v)}: {json.dumps(results)}" for v, results in sorted(recorded.items())]
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n")
