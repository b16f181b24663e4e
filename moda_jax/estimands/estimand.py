"""Correcting a model with labels, by prediction-powered inference (Angelopoulos et al. 2023).

    estimate = mean over all rows of p  +  weighted mean over labelled rows of (y - p)

Whatever the predictions `p` are, this is unbiased, as long as no row's own label shaped its `p`.
"""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from moda_jax.shapes import Float
from moda_jax.stats.design import Design

# Added to both sums of squares in the variance ratio. It shrinks the model's gain towards none, so
# that a few lucky rows of a rare class or a small group cannot narrow an interval. It was set with
# `experiments.coverage`.
_PRIOR_SUM_OF_SQUARES = 0.5


class Corrected(NamedTuple):
    """An estimate, which may stray just outside 0 to 1.

    Its variance is `variance_ratio * design.unit_variance * estimate * (1 - estimate)`, so the
    ratio is 1 for counting the labels of a simple sample, and less where the model helps.
    """

    estimate: Float[np.ndarray, " k"]
    variance_ratio: Float[np.ndarray, " k"]


class Estimand(NamedTuple):
    """The means over a table's rows of `k` outcomes, which only labelled rows show.

    A class's share is such a mean, and so are accuracy, precision and recall. To first order, so is
    a coefficient: the mean of its influence function. `corrected` takes outcomes from 0 to 1.

    Attributes:
        observed: The labelled rows' outcomes.
        predicted: What a model expected of those rows, if one helps.
        mean_predicted: The mean of what it expects of all the rows.
        step: The size of one error. It is 1 for classes, and less for a rating between 0 and 1.
        variance_of_mean: That of `mean_predicted`, if it is estimated from random rows.
    """

    observed: Float[np.ndarray, "n k"]
    predicted: Float[np.ndarray, "n k"] | float = 0.0
    mean_predicted: Float[np.ndarray, " k"] | float = 0.0
    step: float = 1.0
    variance_of_mean: Float[np.ndarray, " k"] | float = 0.0

    def variance(self, design: Design) -> Float[np.ndarray, " k"]:
        """That of the corrected means, over the samples that might have been drawn."""
        return design.variance(self.observed - self.predicted) + self.variance_of_mean

    def corrected(self, design: Design) -> Corrected:
        rows, residuals = len(self.observed), self.observed - self.predicted
        estimate = self.mean_predicted + design.weights @ residuals
        if not design.unit_variance:
            return Corrected(estimate, np.ones_like(estimate))
        prior = _PRIOR_SUM_OF_SQUARES * self.step**2
        if design.targeted is not None:
            share = np.clip(estimate, 0, 1)
            variance = design.targeted_variance(residuals, prior) + self.variance_of_mean
            counted = design.unit_variance * (share * (1 - share) + prior / rows)
            return Corrected(estimate, variance / counted)
        counted = design.weights @ self.observed
        unexplained = self.variance(design) / design.unit_variance * (rows - 1)
        total = counted * (1 - counted) * rows
        return Corrected(estimate, (unexplained + prior) / (total + prior))


def prediction_weight(
    outcomes: Float[np.ndarray, "n classes"],
    predicted: Float[np.ndarray, "n classes"],
    design: Design,
) -> float:
    """The factor on the predictions that gives the least total variance: the lambda of PPI++.

    One weight serves all classes, so the shares sum to 1 and rare classes cannot overfit it.
    """
    design = replace(design, clusters=None)  # A few clusters would overfit it too.
    spread = design.variance(predicted).sum()
    covariance = (
        design.variance(outcomes + predicted) - design.variance(outcomes - predicted)
    ).sum() / 4
    return float(np.clip(covariance / spread, 0, 1)) if spread > 1e-15 else 0.0
