# Written by `make api` from the declarations. Do not edit.
import builtins

import torch
from tfgrad_torch.ops.image import (ResizeMethod, resize)

__all__ = ["ResizeMethod", "resize"]
