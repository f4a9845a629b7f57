"""Arithmetic, reductions and order."""
