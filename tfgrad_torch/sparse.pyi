# Written by `make api` from the declarations. Do not edit.
import builtins

import torch
from tfgrad_torch.ops.sparse import (SparseTensor, segment_mean, segment_sqrt_n, segment_sum)

__all__ = ["SparseTensor", "segment_mean", "segment_sqrt_n", "segment_sum"]
