"""What convnet.py and its twin start from: noisy copies of four patterns, and the first weights."""

import numpy as np

STEPS = 50

_rng = np.random.default_rng(0)
LABELS = _rng.integers(4, size=32)
IMAGES = _rng.normal(size=(4, 12, 12, 1))[LABELS] + 2 * _rng.normal(size=(32, 12, 12, 1))
WEIGHTS = {
    "first": _rng.normal(size=(3, 3, 1, 4)) / 3,
    "gamma": np.ones(4),
    "beta": np.zeros(4),
    "second": _rng.normal(size=(3, 3, 4, 2)) / 3,
    "dense": _rng.normal(size=(72, 4)) / 8,
}
