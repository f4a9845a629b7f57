"""`show_config`: which kernel serves which op."""

import torch

from . import library
from .binding import PORTABLE_KERNELS, has_native_kernel
from .registry import public


@public("show_config")
def show_config() -> None:
    """Print the build's facts, and whether a native or a portable kernel serves each op."""
    architectures = library.build_fact("cuda_architectures")
    cuda = f"built for {architectures}" if architectures else "not built, so portable ones serve"
    print(f"torch {torch.__version__}, {torch.get_num_threads()} threads")
    print(f"library: {library.LIBRARY_PATH}")
    print(f"CPU kernels: {library.build_fact('cpu_isa')}")
    print(f"CUDA kernels: {cuda}")
    print(f"\n{'op':36}{'CPU':10}{'CUDA':10}other devices")
    for name in sorted(PORTABLE_KERNELS):
        kinds = [
            "native" if has_native_kernel(name, key) else "portable" for key in ("CPU", "CUDA")
        ]
        print(f"{name:36}{kinds[0]:10}{kinds[1]:10}portable")
