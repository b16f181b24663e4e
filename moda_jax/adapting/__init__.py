"""Fitting an instrument to a table with its labels, and checking that they can be trusted."""
