"""Each example in its three spellings: the TensorFlow twin, our port and the obvious one."""

from collections.abc import Callable
from dataclasses import dataclass

import tensorflow as tf
from torch import Tensor

from examples import (
    exit_time,
    exit_time_tf,
    message_passing,
    message_passing_tf,
    mixture_of_experts,
    mixture_of_experts_tf,
    obvious,
    retrieval,
    retrieval_tf,
)
from examples.training import Problem


@dataclass(frozen=True)
class Example:
    title: str
    problem: Problem
    twin: Callable[..., tf.Tensor]
    port: Callable[..., Tensor]
    obvious: Callable[..., Tensor]


EXAMPLES = [
    Example(
        "Mixture of experts",
        mixture_of_experts.make_problem(),
        mixture_of_experts_tf.loss,
        mixture_of_experts.loss,
        obvious.mixture_of_experts,
    ),
    Example(
        "Physics-informed network",
        exit_time.make_problem(),
        exit_time_tf.loss,
        exit_time.loss,
        obvious.exit_time,
    ),
    Example(
        "Message passing",
        message_passing.make_problem(),
        message_passing_tf.loss,
        message_passing.loss,
        obvious.message_passing,
    ),
    Example(
        "Retrieval", retrieval.make_problem(), retrieval_tf.loss, retrieval.loss, obvious.retrieval
    ),
]
