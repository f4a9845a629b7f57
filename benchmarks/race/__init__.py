"""Races the ops against every peer on the CPU: `python -m benchmarks.race`."""
