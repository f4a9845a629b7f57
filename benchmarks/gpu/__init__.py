"""Builds, tests, sanitizes and benchmarks the CUDA kernels on a GPU: `python -m benchmarks.gpu`."""
