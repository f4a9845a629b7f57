# Written by `make api` from the declarations. Do not edit.
import builtins

import torch
from tfgrad_torch.optimizers.legacy import (Adadelta, Adagrad, Adam, Adamax, Ftrl, Nadam, RMSprop,
    SGD)

__all__ = ["Adadelta", "Adagrad", "Adam", "Adamax", "Ftrl", "Nadam", "RMSprop", "SGD"]
