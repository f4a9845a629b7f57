# Written by `make api` from the declarations. Do not edit.
import builtins

import torch
from tfgrad_torch.keras.losses import (binary_crossentropy)
from tfgrad_torch.ops.nn.keras_losses import (categorical_crossentropy,
    sparse_categorical_crossentropy)

__all__ = ["binary_crossentropy", "categorical_crossentropy", "sparse_categorical_crossentropy"]
