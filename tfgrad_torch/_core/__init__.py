"""What every op stands on: the registry, the binding to PyTorch, conversion and checks."""
