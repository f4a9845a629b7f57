"""Worked ports. Run them from the root of the repository, as in `python -m examples.exit_time`."""
