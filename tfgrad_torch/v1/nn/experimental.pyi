# Written by `make api` from the declarations. Do not edit.
import builtins

import torch
from tfgrad_torch.ops.random import (stateless_dropout)

__all__ = ["stateless_dropout"]
