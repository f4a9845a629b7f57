# Written by `make api` from the declarations. Do not edit.
import builtins

import torch
from tfgrad_torch.optimizers.keras import (Adadelta, Adagrad, Adam, AdamW, Adamax, Ftrl, Nadam,
    RMSprop, SGD)
from tfgrad_torch.v1.keras.optimizers import (legacy, schedules)

__all__ = ["Adadelta", "Adagrad", "Adam", "AdamW", "Adamax", "Ftrl", "Nadam", "RMSprop", "SGD",
    "legacy", "schedules"]
