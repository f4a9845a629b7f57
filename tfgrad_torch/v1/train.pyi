# Written by `make api` from the declarations. Do not edit.
import builtins

import torch
from tfgrad_torch.optimizers.v1 import (AdadeltaOptimizer, AdagradOptimizer, AdamOptimizer,
    FtrlOptimizer, GradientDescentOptimizer, MomentumOptimizer, RMSPropOptimizer)

__all__ = ["AdadeltaOptimizer", "AdagradOptimizer", "AdamOptimizer", "FtrlOptimizer",
    "GradientDescentOptimizer", "MomentumOptimizer", "RMSPropOptimizer"]
