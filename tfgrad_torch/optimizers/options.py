"""The generations of optimizers, the options that each shares, and what values are allowed."""

import math
import numbers
from collections.abc import Callable, Mapping
from typing import Any, Literal, NamedTuple, TypeAlias, TypedDict

from torch import Tensor

# A number, a 0-d tensor, or a function of the step.
Rate: TypeAlias = float | Tensor | Callable[..., Any]


class Shared(TypedDict, total=False):
    """The options beside an optimizer's own. Each generation takes those that TensorFlow's does."""

    weight_decay: float | None
    clipnorm: float | None
    clipvalue: float | None
    global_clipnorm: float | None
    use_ema: bool
    ema_momentum: float
    ema_overwrite_frequency: int | None
    loss_scale_factor: float | None
    gradient_accumulation_steps: int | None
    decay: float
    jit_compile: bool
    name: str | None


class Generation(NamedTuple):
    name: str
    defaults: Mapping[str, Any]
    # When the repeated rows of a sparse gradient are summed.
    sums_repeats: Literal["first", "after clipping", "after squaring"]


_CLIPS = {"clipnorm": None, "clipvalue": None, "global_clipnorm": None}
_KERAS = _CLIPS | {
    "weight_decay": None,
    "use_ema": False,
    "ema_momentum": 0.99,
    "ema_overwrite_frequency": None,
}
_KERAS_3 = _KERAS | {"loss_scale_factor": None, "gradient_accumulation_steps": None}

DEFAULT_KERAS = Generation("Keras 3", _KERAS_3, "first")
KERAS_3 = Generation("Keras 3", _KERAS_3, "after squaring")
KERAS_2 = Generation("Keras 2", _KERAS | {"jit_compile": True}, "after clipping")
LEGACY = Generation("legacy Keras", _CLIPS | {"decay": 0.0}, "after clipping")
V1 = Generation("v1", {}, "after clipping")

_FRACTION = "from 0 to 1", lambda x: 0 <= x <= 1
_BETA = "at least 0 and less than 1", lambda x: 0 <= x < 1
_NOT_NEGATIVE = "a finite number that is not negative", lambda x: 0 <= x < math.inf
_LIMITS: dict[str, tuple[str, Callable[[Any], bool]]] = {
    **dict.fromkeys(("momentum", "rho", "ema_momentum"), _FRACTION),
    **dict.fromkeys(("beta_1", "beta_2", "beta1", "beta2"), _BETA),
    **dict.fromkeys(_CLIPS, ("a number that is not negative", lambda x: x >= 0)),
    "learning_rate_power": ("0 or less", lambda x: -math.inf < x <= 0),
    "loss_scale_factor": ("a finite, positive number", lambda x: 0 < x < math.inf),
    "ema_overwrite_frequency": ("an integer of at least 1", lambda x: x >= 1 and x % 1 == 0),
    "gradient_accumulation_steps": ("an integer of at least 2", lambda x: x >= 2 and x % 1 == 0),
}
_FLAGS = ("nesterov", "amsgrad", "centered", "use_ema", "jit_compile", "use_nesterov")


def checked(owner: str, name: str, value: Any, generation: Generation) -> Any:
    """An option's value as a plain Python one, which a `state_dict` can hold."""
    if name in _FLAGS:
        if value not in (False, True):
            raise TypeError(f"{owner}: {name} is {value!r}, but must be True or False")
        return bool(value)
    if value is None and generation.defaults.get(name, 0) is None:
        return None
    is_scalar = isinstance(value, Tensor) and value.dim() == 0 and value.is_floating_point()
    if not (is_scalar or isinstance(value, numbers.Real)):
        raise TypeError(f"{owner}: {name} is {value!r}, but must be a number")
    wanted, holds = _LIMITS.get(name, _NOT_NEGATIVE)
    if not holds(float(value)):
        raise ValueError(f"{owner}: {name} is {value!r}, but must be {wanted}")
    return value if is_scalar and name == "learning_rate" else float(value)


def check_clips(owner: str, group: Mapping[str, Any], generation: Generation) -> None:
    given = [name for name in _CLIPS if group.get(name) is not None]
    # The legacy optimizers clip by value and then by norm.
    if len(set(given) - ({"clipvalue"} if generation is LEGACY else set())) > 1:
        raise ValueError(f"{owner}: {' and '.join(given)} are given, but only one may be")
