"""Estimates, intervals and tests, on NumPy arrays."""
