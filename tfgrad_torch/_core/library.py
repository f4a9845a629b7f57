"""Finds and loads the compiled kernels."""

import ctypes
import os
from pathlib import Path

import torch

from .memory import HOST_BYTES

OLDEST_TORCH = (2, 11)
_PACKAGE = Path(__file__).parents[1]
# The variable lets the tests load a build with sanitizers.
LIBRARY_PATH = Path(os.environ.get("TFGRAD_LIBRARY") or _PACKAGE / "libtfgrad.so")


def load(path: Path = LIBRARY_PATH) -> None:
    """Register the native kernels with PyTorch, or raise an ImportError that says what to do."""
    if tuple(map(int, torch.__version__.split(".")[:2])) < OLDEST_TORCH:
        raise ImportError(
            f"tfgrad_torch needs torch 2.11 or later, but found {torch.__version__}. "
            "Run `pip install --upgrade torch`."
        )
    if not path.exists():
        raise ImportError(
            f"tfgrad_torch's compiled library is missing: {path}. If this is a source checkout, "
            "run `pip install -e .` in it, or start Python outside it to use an installed copy."
        )
    try:
        torch.ops.load_library(str(path))
    except OSError as error:
        raise ImportError(
            f"tfgrad_torch's compiled library {path} does not load: {error.__cause__ or error}. "
            "Rebuild it for this machine: run `pip install --force-reinstall --no-deps .` in the "
            "source checkout."
        ) from error
    ctypes.CDLL(str(path)).tfgrad_set_host_memory(ctypes.c_int64(HOST_BYTES))


def build_fact(name: str) -> str | None:
    """The text that the library's function `tfgrad_<name>` returns, if it has that function."""
    function = getattr(ctypes.CDLL(str(LIBRARY_PATH)), f"tfgrad_{name}", None)
    if function is None:
        return None
    function.restype = ctypes.c_char_p
    return function().decode()
