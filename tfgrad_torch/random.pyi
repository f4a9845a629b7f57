# Written by `make api` from the declarations. Do not edit.
import builtins

import torch
from tfgrad_torch.ops.random import (normal, stateless_normal, stateless_truncated_normal,
    stateless_uniform, truncated_normal, uniform)

__all__ = ["normal", "stateless_normal", "stateless_truncated_normal", "stateless_uniform",
    "truncated_normal", "uniform"]
