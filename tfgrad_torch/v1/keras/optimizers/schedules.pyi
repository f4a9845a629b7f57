# Written by `make api` from the declarations. Do not edit.
import builtins

import torch
from tfgrad_torch.optimizers.schedules import (CosineDecay, CosineDecayRestarts, ExponentialDecay,
    InverseTimeDecay, LearningRateSchedule, PiecewiseConstantDecay, PolynomialDecay)

__all__ = ["CosineDecay", "CosineDecayRestarts", "ExponentialDecay", "InverseTimeDecay",
    "LearningRateSchedule", "PiecewiseConstantDecay", "PolynomialDecay"]
