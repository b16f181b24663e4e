"""Pearson's correlation under weights."""

from __future__ import annotations

import numpy as np

from moda_jax.shapes import Float


def correlation(
    first: Float[np.ndarray, " n"],
    second: Float[np.ndarray, " n"],
    weights: Float[np.ndarray, " n"],
) -> float | None:
    """The `weights` sum to 1. It is `None` for under four values, or if one side is constant."""
    if len(first) < 4 or not (np.ptp(first) and np.ptp(second)):
        return None
    return float(weights @ (standardised(first, weights) * standardised(second, weights)))


def standardised(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    deviations = values - weights @ values
    return deviations / (weights @ deviations**2) ** 0.5
