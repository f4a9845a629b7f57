# Written by `make api` from the declarations. Do not edit.
import builtins

import torch
from tfgrad_torch.keras.optimizers import (legacy, schedules)
from tfgrad_torch.optimizers.keras import (Adadelta, Adagrad, Adam, AdamW, Adamax, Ftrl, Nadam,
    RMSprop, SGD)

__all__ = ["Adadelta", "Adagrad", "Adam", "AdamW", "Adamax", "Ftrl", "Nadam", "RMSprop", "SGD",
    "legacy", "schedules"]
