"""Activations, layers and losses."""
