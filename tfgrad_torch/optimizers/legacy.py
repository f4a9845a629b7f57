"""The optimizers of Keras up to 2.10, where they differ from today's.

They hold every hyperparameter in float32, and most leave alone the rows that a sparse gradient
does not name.
"""

from typing import Any

from torch.optim.optimizer import ParamsT

from . import keras
from .applying import Moves, Update
from .base import Optimizer
from .gradients import Group
from .options import LEGACY, Rate
from .rules import AdagradRule, RMSpropRule
from .step import Step


class Legacy(Optimizer):
    generation = LEGACY


class _Lazy(Legacy):
    def update(self, group: Group, step: Step) -> Update:
        return Update(super().update(group, step).rule, Moves.NOTHING)


class SGD(_Lazy, keras.SGD):
    """Keras's SGD. Momentum moves only the rows that a sparse gradient names."""


class Adam(Legacy, keras.Adam):
    """Keras's Adam."""


class Adamax(_Lazy, keras.Adamax):
    """Keras's Adamax, on the rows that a sparse gradient names."""


class Adadelta(_Lazy, keras.Adadelta):
    """Keras's Adadelta, on the rows that a sparse gradient names."""


class Nadam(Legacy, keras.Nadam):
    """Keras's Nadam, whose momentum rises as beta_1·(1 − 0.96^(schedule_decay·t) / 2)."""

    def __init__(
        self,
        params: ParamsT,
        learning_rate: Rate = 0.001,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float = 1e-7,
        *,
        schedule_decay: float = 0.004,
        **options: Any,
    ) -> None:
        own = {"beta_1": beta_1, "beta_2": beta_2, "epsilon": epsilon}
        options.pop("decay", None)  # TensorFlow's does not read it.
        Optimizer.__init__(
            self, params, learning_rate, options, **own, schedule_decay=schedule_decay
        )

    def update(self, group: Group, step: Step) -> Update:
        return Update(super().update(group, step).rule, Moves.SLOTS)


class RMSprop(Legacy, keras.RMSprop):
    """Keras's RMSprop. Without momentum, `epsilon` is added after the root is taken."""

    def update(self, group: Group, step: Step) -> Update:
        rule = super().update(group, step).rule
        if group["momentum"]:
            return Update(rule, Moves.NOTHING)
        assert isinstance(rule, RMSpropRule)
        return Update(RMSpropRule(*rule[:5], 0, group["epsilon"]))


class Adagrad(Legacy, keras.Adagrad):
    """Keras's Adagrad, with `epsilon` added after the root is taken."""

    def update(self, group: Group, step: Step) -> Update:
        return Update(AdagradRule(step.rate, 0, group["epsilon"]), Moves.NOTHING)


class Ftrl(_Lazy, keras.Ftrl):
    """Keras's Ftrl, on the rows that a sparse gradient names."""
