"""Launchers that measure Moda. Run them from the root, as `python -m experiments.NAME`."""
