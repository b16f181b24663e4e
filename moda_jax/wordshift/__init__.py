"""Scores of how differently two groups of texts use a word."""
