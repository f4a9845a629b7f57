"""The update rules. Every optimizer of every generation is one of these, with its own numbers.

`apply` changes a weight `w` and its slots in place. `g` is the gradient, and `size` its square:
Keras 3 squares the repeated rows of a sparse gradient one by one, so that is not always g·g.
Each rule has a twin of the same name in csrc/functors/updates.h.
"""

from typing import Any, NamedTuple, TypeAlias

import torch
from torch import Tensor

# A float, or under torch.compile a 0-d tensor.
Number: TypeAlias = Any


class Descent(NamedTuple):
    gain: Number
    rate: Number
    momentum: Number
    nesterov: bool

    def apply(self, w: Tensor, g: Tensor, size: Tensor, *slots: Tensor) -> None:
        step = g * self.gain
        for m in slots:
            m.copy_(m * self.momentum + step)
            step = m * self.momentum + step if self.nesterov else m
        w += step * self.rate


class AdamRule(NamedTuple):
    rate: Number
    m_gain: Number
    v_gain: Number
    epsilon: Number

    def apply(self, w: Tensor, g: Tensor, size: Tensor, *slots: Tensor) -> None:
        m, v, *peaks = slots
        m += (g - m) * self.m_gain
        v += (size - v) * self.v_gain
        for peak in peaks:
            v = peak.copy_(torch.maximum(peak, v))
        w -= m * self.rate / (v.sqrt() + self.epsilon)


class AdamaxRule(NamedTuple):
    """Here `size` is the magnitude, not the square."""

    rate: Number
    m_gain: Number
    beta_2: Number
    epsilon: Number

    def apply(self, w: Tensor, g: Tensor, size: Tensor, *slots: Tensor) -> None:
        m, u = slots
        m += (g - m) * self.m_gain
        u.copy_(torch.maximum(u * self.beta_2, size))
        w -= m * self.rate / (u + self.epsilon)


class NadamRule(NamedTuple):
    m_rate: Number
    g_rate: Number
    m_gain: Number
    v_gain: Number
    v_scale: Number
    epsilon: Number

    def apply(self, w: Tensor, g: Tensor, size: Tensor, *slots: Tensor) -> None:
        m, v = slots
        m += (g - m) * self.m_gain
        v += (size - v) * self.v_gain
        w -= (m * self.m_rate + g * self.g_rate) / ((v * self.v_scale).sqrt() + self.epsilon)


class RMSpropRule(NamedTuple):
    rate: Number
    rho: Number
    gain: Number
    momentum: Number
    centered: bool
    inner_epsilon: Number
    outer_epsilon: Number

    def apply(self, w: Tensor, g: Tensor, size: Tensor, *slots: Tensor) -> None:
        v, *rest = slots
        spread = v.copy_(v * self.rho + size * self.gain)
        if self.centered:
            mean, *rest = rest
            mean.copy_(mean * self.rho + g * self.gain)
            spread = v - mean * mean
        step = g * self.rate / ((spread + self.inner_epsilon).sqrt() + self.outer_epsilon)
        for m in rest:
            step = m.copy_(m * self.momentum + step)
        w -= step


class AdagradRule(NamedTuple):
    rate: Number
    inner_epsilon: Number
    outer_epsilon: Number

    def apply(self, w: Tensor, g: Tensor, size: Tensor, *slots: Tensor) -> None:
        (total,) = slots
        total += size
        w -= g * self.rate / ((total + self.inner_epsilon).sqrt() + self.outer_epsilon)


class AdadeltaRule(NamedTuple):
    rate: Number
    rho: Number
    gain: Number
    epsilon: Number

    def apply(self, w: Tensor, g: Tensor, size: Tensor, *slots: Tensor) -> None:
        gradients, steps = slots
        gradients.copy_(gradients * self.rho + size * self.gain)
        ratio = (steps + self.epsilon) / (gradients + self.epsilon)
        steps.copy_(steps * self.rho + ratio * size * self.gain)
        w -= ratio.sqrt() * g * self.rate


class FtrlRule(NamedTuple):
    rate: Number
    power: Number
    l1: Number
    l2: Number
    shrinkage: Number
    # Whether a weight within the l1 bound is 0 even where the quotient is 0 / 0.
    guards: bool

    def apply(self, w: Tensor, g: Tensor, size: Tensor, *slots: Tensor) -> None:
        total, linear = slots
        before, after = total**self.power, total.add_(size) ** self.power
        linear += g + 2 * self.shrinkage * w - (after - before) / self.rate * w
        beyond = torch.where(linear > self.l1, self.l1 - linear, -self.l1 - linear)
        excess = torch.where(linear.abs() <= self.l1, 0, beyond)
        quotient = excess / (after / self.rate + 2 * self.l2)
        w.copy_(torch.where(excess == 0, 0, quotient) if self.guards else quotient)


Rule: TypeAlias = (
    Descent
    | AdamRule
    | AdamaxRule
    | NadamRule
    | RMSpropRule
    | AdagradRule
    | AdadeltaRule
    | FtrlRule
)
