# Written by `make api` from the declarations. Do not edit.
import builtins

import torch
from tfgrad_torch.ops.nn.initializers import (GlorotNormal, GlorotUniform, HeNormal, HeUniform,
    LecunNormal, LecunUniform, TruncatedNormal, VarianceScaling)

__all__ = ["GlorotNormal", "GlorotUniform", "HeNormal", "HeUniform", "LecunNormal", "LecunUniform",
    "TruncatedNormal", "VarianceScaling"]
