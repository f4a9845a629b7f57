"""The ops, by family. Importing them declares them; their public names are in `tfgrad_torch`."""

import importlib
import pkgutil

from .._core import library

library.load()
for _module in pkgutil.walk_packages(__path__, f"{__name__}."):
    importlib.import_module(_module.name)
