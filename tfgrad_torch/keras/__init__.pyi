# Written by `make api` from the declarations. Do not edit.
import torch
from tfgrad_torch.keras import (optimizers)

__all__ = ["optimizers"]
