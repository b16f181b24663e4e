"""Several coders' labels, given as votes per row and class."""

from __future__ import annotations

import numpy as np

from moda_jax.shapes import Int


def krippendorff_alpha(votes: Int[np.ndarray, "rows classes"]) -> float | None:
    """Krippendorff's alpha for nominal labels; `None` if it is undefined."""
    shared = votes[votes.sum(1) > 1]
    coders, totals = shared.sum(1), shared.sum(0)
    expected = totals.sum() ** 2 - totals @ totals
    if not expected:
        return None
    observed = ((coders**2 - (shared**2).sum(1)) / (coders - 1)).sum()
    return float(1 - (totals.sum() - 1) * observed / expected)


def majority(votes: Int[np.ndarray, "rows classes"], seed: int) -> Int[np.ndarray, " rows"]:
    """The commonest label, or -1 with no votes.

    Ties are broken at random. Dropping them would keep only the easy rows.
    """
    winners = (votes + np.random.default_rng(seed).random(votes.shape) / 2).argmax(1)
    return np.where(votes.any(1), winners, -1)
