"""Regressions in which measured variables are the outcome, predictors, or both."""
