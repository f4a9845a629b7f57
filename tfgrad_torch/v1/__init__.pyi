# Written by `make api` from the declarations. Do not edit.
import torch
from tfgrad_torch.v1 import (train)

__all__ = ["train"]
