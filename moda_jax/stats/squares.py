"""Expected squared errors, as a power of something that is known of each row."""

from __future__ import annotations

import numpy as np

from moda_jax.shapes import Float

_STEPS, _LONGEST_STEP = 12, 0.5
# Far smaller squares come from a sample that has not met a real error yet, and say little.
_SMALLEST_CASE = 0.2


def fitted_power(
    squares: Float[np.ndarray, "n k"], base: Float[np.ndarray, "n #k"], mean: float, spread: float
) -> Float[np.ndarray, " k"]:
    """The `b` for which `squares` are about proportional to `base ** b`, under a normal prior.

    They are those of errors from 0 to 1. This is a Poisson regression, in which a few large squares
    among small ones count as that few cases.

    >>> base = np.linspace(1, 2, 1000)[:, None]
    >>> fitted_power(base**3, base, mean=0, spread=10).round(2).tolist()
    [3.0]
    """
    logs, totals = np.log(base), np.maximum(squares.sum(0), 1e-100)
    cases = totals**2 / (np.square(squares).sum(0) + _SMALLEST_CASE**2)
    observed, power = (squares * logs).sum(0) / totals, np.full(len(totals), float(mean))
    for _ in range(_STEPS):
        shares = shares_by_power(base, power)
        expected = (shares * logs).sum(0)
        information = cases * (shares * np.square(logs - expected)).sum(0) + spread**-2
        score = cases * (observed - expected) - (power - mean) / spread**2
        power += np.clip(score / information, -_LONGEST_STEP, _LONGEST_STEP)
    return power


def shares_by_power(
    base: Float[np.ndarray, "n #k"], power: Float[np.ndarray, " k"]
) -> Float[np.ndarray, "n k"]:
    raised = (base / base.mean(0)) ** power
    return raised / raised.sum(0)
