# Written by `make api` from the declarations. Do not edit.
import builtins

import torch
from tfgrad_torch.ops.image import (ResizeMethod, resize_bicubic, resize_bilinear,
    resize_nearest_neighbor, resize_v1 as resize, resize_v1 as resize_images)

__all__ = ["ResizeMethod", "resize", "resize_bicubic", "resize_bilinear", "resize_images",
    "resize_nearest_neighbor"]
