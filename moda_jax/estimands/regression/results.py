"""A regression's fits, and the choice between the corrected one and that of the labels alone."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from moda_jax.estimands.regression.variance import Spread
from moda_jax.shapes import Bool, Float

# A corrected interval may be this many times as wide as that from the labels alone.
_MOST_WIDTH = 1.03
# With fewer degrees of freedom, the narrower of two intervals is too often narrow by chance.
# `experiments.estimates.regression` checks it.
_FREEDOM_TO_CHOOSE = 15


class Fit(NamedTuple):
    """The coefficients, and after them any marginal effects. What cannot be given is NaN.

    `bias` holds how far the truth may be below and above, given any labels for skipped rows.
    """

    estimates: Float[np.ndarray, " k"]
    spread: Spread
    bias: Float[np.ndarray, "2 k"] | float = 0.0

    def ends(self, level: float) -> Float[np.ndarray, "2 k"]:
        return self.estimates + self.bias + np.outer([-1, 1], self.spread.margin(level))

    def p(self) -> Float[np.ndarray, " k"]:
        low, high = np.broadcast_to(self.estimates + self.bias, (2, len(self.estimates)))
        return self.spread.p(abs(np.clip(0, low, high)))

    def at_least(self, margins: Float[np.ndarray, " k"], level: float) -> Fit:
        """With intervals that reach this far. The usual fit keeps its standard errors."""
        spread = self.spread
        factors = np.maximum(margins / np.maximum(spread.margin(level), 1e-100), 1) ** 2
        if not np.any(spread.of_labelling > 0):
            return self._replace(spread=spread._replace(inflation=spread.inflation * factors))
        added = (factors - 1) * spread.scale**2
        return self._replace(spread=spread._replace(of_labelling=spread.of_labelling + added))

    def only(self, is_given: Bool[np.ndarray, " k"]) -> Fit:
        blank = np.where(is_given, 1.0, np.nan)
        spread = Spread(*(each * blank for each in self.spread))
        return self._replace(estimates=self.estimates * blank, spread=spread)


class Fits(NamedTuple):
    """A fit for comparison is `None` if it fails, or its coefficients would mean something else.

    Attributes:
        is_kept: The terms that are not collinear.
        is_unseen: The estimates that no label speaks for.
        is_from_labels: Those for which `corrected` holds the fit to the labels alone.
    """

    corrected: Fit
    labels_only: Fit | None
    uncorrected: Fit | None
    is_kept: Bool[np.ndarray, " terms"]
    is_unseen: Bool[np.ndarray, " k"]
    is_from_labels: Bool[np.ndarray, " k"]


def no_wider_than(
    labels_only: Fit, corrected: Fit, bread: Float[np.ndarray, "terms terms"], level: float
) -> tuple[Fit, Bool[np.ndarray, " k"]]:
    """Take an estimate from the labels alone where a weak model only adds noise to it.

    The other coefficients are refitted around those, so that they still make one equation.
    """
    own, other = corrected.spread, labels_only.spread
    is_taken = own.margin(level) > _MOST_WIDTH * other.margin(level)
    is_taken &= np.minimum(own.freedom, other.freedom) >= _FREEDOM_TO_CHOOSE
    taken, estimates = np.flatnonzero(is_taken[: len(bread)]), corrected.estimates.copy()
    moves = (labels_only.estimates - estimates)[taken]
    estimates[: len(bread)] += bread[:, taken] @ np.linalg.solve(bread[np.ix_(taken, taken)], moves)
    # Both parts shrink alike, so that they still say what more labels would take away.
    scale = np.where(is_taken, other.scale / np.maximum(own.scale, 1e-300), 1) ** 2
    freedom = np.where(is_taken, other.freedom, own.freedom)
    spread = Spread(scale * own.of_labelling, scale * own.of_table, own.inflation, freedom)
    return Fit(np.where(is_taken, labels_only.estimates, estimates), spread), is_taken
