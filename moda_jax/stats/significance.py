"""McNemar's test of two classifiers on the same rows, and its power (Card et al. 2020)."""

import numpy as np
from scipy.special import bdtr

_SIMULATED_TEST_SETS = 5000


def mcnemar_p(only_first: int | np.ndarray, only_second: int | np.ndarray) -> np.ndarray:
    """The exact two-sided p-value, from the counts of rows that only one model got right.

    >>> float(mcnemar_p(0, 0)), float(mcnemar_p(0, 5))
    (1.0, 0.0625)
    """
    fewer = np.minimum(only_first, only_second)
    return np.minimum(1.0, 2 * bdtr(fewer, np.add(only_first, only_second), 0.5))


def mcnemar_power(only_first: int, only_second: int, rows: int, alpha: float, seed: int) -> float:
    """How often a new test set of this size would show the same winner at `p <= alpha`."""
    chances = np.array([only_first, only_second, rows - only_first - only_second]) / rows
    first, second, _ = (
        np.random.default_rng(seed).multinomial(rows, chances, _SIMULATED_TEST_SETS).T
    )
    same_winner = np.sign(first - second) == np.sign(only_first - only_second)
    return float(np.mean(same_winner & (mcnemar_p(first, second) <= alpha)))
