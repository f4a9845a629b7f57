"""A training step of ported models, against their originals and against PyTorch by hand."""
