"""Small seeded programs, and an interpreter that runs them in TensorFlow or in PyTorch.

A program is a list of steps. Each reads earlier values by position and appends its results.
Every value is a float64 vector of length 3.
"""

import dataclasses
import random

import numpy as np
import tensorflow as tf
import torch

import tfgrad_torch as tg

INPUTS = 4


class TensorFlow:
    policies, sin, atan, sum, gather = tf, tf.sin, tf.atan, tf.reduce_sum, tf.gather
    to_int = staticmethod(lambda x: tf.cast(x, tf.int32))
    to_float = staticmethod(lambda x: tf.cast(x, tf.float64))
    table = tf.constant([2, 0, 0, 1, 2])


class PyTorch:
    policies, sin, atan, sum, gather = tg, torch.sin, torch.atan, torch.sum, torch.take
    to_int, to_float = torch.Tensor.long, torch.Tensor.double
    table = torch.tensor([2, 0, 0, 1, 2])


# The odd constants keep casts and comparisons away from values that rounding could tip.
OPS = {
    "add": lambda f, a, b: a + b,
    "subtract": lambda f, a, b: a - 0.5 * b,
    "multiply": lambda f, a, b: f.atan(a * b),
    "sin": lambda f, a, b: f.sin(a),
    "spread": lambda f, a, b: a + 0.3 * f.sum(b),
    "through_int": lambda f, a, b: f.to_float(f.to_int(2.3 * a + 0.137)),
    "times_int": lambda f, a, b: a * f.to_float(f.to_int(1.7 * f.atan(b) + 0.137)),
    "mask": lambda f, a, b: a * f.to_float(b > 0.137),
    "stop": lambda f, a, b: a + f.policies.stop_gradient(b),
    "lookup": lambda f, a, b: a + f.gather(a, f.gather(f.table, f.to_int(2 * f.sin(b) + 2.137))),
}


@dataclasses.dataclass
class Op:
    name: str
    reads: list[int]

    def run(self, f, values):
        return [OPS[self.name](f, *(values[i] for i in self.reads))]


@dataclasses.dataclass
class Slope:
    """Calls `gradients` in the middle of a program."""

    reads: list[int]

    def run(self, f, values):
        # Adding an input makes it require grad.
        x, other = values[self.reads[0]] + values[self.reads[2]], values[self.reads[1]]
        return f.policies.gradients(f.sin(x * other), [x])


@dataclasses.dataclass
class Block:
    steps: list
    results: list[int]

    @property
    def reads(self):
        return [i for step in self.steps for i in step.reads] + self.results

    def run(self, f, values):
        values = run_steps(f, self.steps, values)
        return [values[i] for i in self.results]


@dataclasses.dataclass
class Cond:
    tested: int
    branches: list[Block]

    @property
    def reads(self):
        return [self.tested, *self.branches[0].reads, *self.branches[1].reads]

    def run(self, f, values):
        true, false = self.branches
        pred = f.sum(values[self.tested]) > 0.137
        return f.policies.cond(pred, lambda: true.run(f, values), lambda: false.run(f, values))


@dataclasses.dataclass
class Loop:
    turns: int
    limit: int | None
    initial: list[int]
    body: Block

    @property
    def reads(self):
        return self.initial + self.body.reads

    def run(self, f, values):
        captured = sorted({i for i in self.body.reads if i < len(values)})

        def turn(i, *carried):
            *first, last = self.body.run(f, [*values, *carried])
            # TensorFlow connects even what a body uses only as a constant, and we do not. So one
            # variable uses it all differentiably; test_policies.py pins the difference.
            for index in captured:
                last = last + 0.01 * values[index]
            return [i + 1, *first, last + 0.1 * f.to_float(i)]

        start = [0, *(values[i] for i in self.initial)]
        return f.policies.while_loop(
            lambda i, *carried: i < self.turns, turn, start, maximum_iterations=self.limit
        )[1:]


def run_steps(f, steps, values):
    values = list(values)
    for step in steps:
        values += step.run(f, values)
    return values


@dataclasses.dataclass
class Program:
    inputs: np.ndarray
    steps: list
    ys: list[int]
    # The upstream gradient of each y, or None.
    seeds: list
    xs: list[int]
    stops: list[int]


def generate(seed, depth):
    """A program whose branches and loops nest at most `depth` deep."""
    rng, arrays = random.Random(seed), np.random.default_rng(seed)
    inputs = arrays.uniform(-1.5, 1.5, (INPUTS, 3))
    steps, size, loners = _steps(rng, INPUTS, rng.randint(3, 7), depth, depth > 0)
    ys = [size - 1, *rng.choices(range(size), k=rng.randint(0, 2))]
    seeds = [rng.choice([None, arrays.uniform(-1, 1, 3)]) for _ in ys]
    # TensorFlow treats the results of one op alike, which test_policies.py pins as departures.
    loners = [*range(INPUTS), *loners]
    values = run_steps(PyTorch, steps, [torch.tensor(x, requires_grad=True) for x in inputs])
    recorded = [i for i in loners if values[i].requires_grad]
    xs = [*range(INPUTS), *rng.choices(recorded, k=3)]
    stops = rng.sample(loners, k=rng.randint(0, 3))
    return Program(inputs, steps, ys, seeds, xs, stops)


def _steps(rng, size, count, depth, needs_control_flow=False):
    """Steps that follow `size` values, the new size, and the results that have no siblings."""
    steps, loners = [], []
    forced = rng.randrange(count // 2, count) if needs_control_flow else None
    for position in range(count):
        # Recent values are likelier, which makes chains; the rest become dead ends.
        reads = rng.choices(range(size), weights=range(2, size + 2), k=2)
        width = rng.randint(1, 2)
        if position != forced and (depth == 0 or rng.random() < 0.8):
            is_slope = rng.random() < 0.08
            op = Op(rng.choice(list(OPS)), reads)
            steps.append(Slope([*reads, rng.randrange(INPUTS)]) if is_slope else op)
            width = 1
        elif rng.random() < 0.5:
            steps.append(Cond(reads[0], [_block(rng, size, width, depth) for _ in range(2)]))
        else:
            turns, limit = rng.choice([0, 0, 1, 2, 3]), rng.choice([None, None, 2])
            steps.append(Loop(turns, limit, reads[:width], _block(rng, size + width, width, depth)))
        if width == 1 and not isinstance(steps[-1], Loop):
            loners.append(size)
        size += width
    return steps, size, loners


def _block(rng, size, width, depth):
    steps, size, _ = _steps(rng, size, rng.randint(1, 3), depth - 1)
    return Block(steps, [size - 1, *rng.choices(range(size), k=width - 1)])
