"""Checks that labels can be trusted to measure a model and a table."""
