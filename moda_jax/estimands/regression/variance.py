"""The variance of a corrected regression, and its intervals.

It has two parts. One is from labelling only some rows, and follows the sample's design. The other
is from the table being a sample itself, and is the usual sandwich, robust or clustered.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.special import stdtr, stdtrit

from moda_jax.estimands.estimand import Estimand
from moda_jax.estimands.regression.equations import Errors, SolvedEquation
from moda_jax.estimands.regression.selection import Grouping
from moda_jax.shapes import Float
from moda_jax.stats.design import totals_by
from moda_jax.stats.glm import LINEAR
from moda_jax.stats.intervals import wilson
from moda_jax.stats.leverage import Leverage
from moda_jax.stats.projections import crossed, is_nested
from moda_jax.study.draws import Draws

# A term's own labels may show no error by chance. The mean error of all the labels counts as this
# many degrees of freedom beside them. It was set with `experiments.estimates.regression`.
_PRIOR_FREEDOM = 4.0
# A row that decides a fit by itself would otherwise give it an endless variance.
_MOST_LEVERAGE = 0.7
# In a targeted sample, errors are compared with those that the imputations expect. No row expects
# less than the first share of the mean, and the second share of the errors is spread over all rows.
_LEAST_SIZE, _PRIOR_SHARE = 1e-3, 0.05


class Spread(NamedTuple):
    """The uncertainty of some estimates. It is NaN where the data cannot show it.

    Attributes:
        of_labelling, of_table: The parts of the variance, the second as other packages give it.
        inflation: Of the second part, for what the fit hides of a few heavy rows or clusters.
        freedom: The degrees of freedom of Student's t.
    """

    of_labelling: Float[np.ndarray, " k"]
    of_table: Float[np.ndarray, " k"]
    inflation: Float[np.ndarray, " k"]
    freedom: Float[np.ndarray, " k"]

    @property
    def std_error(self) -> Float[np.ndarray, " k"]:
        return np.sqrt(self.of_labelling + self.of_table)

    @property
    def scale(self) -> Float[np.ndarray, " k"]:
        return np.sqrt(self.of_labelling + self.inflation * self.of_table)

    def margin(self, level: float) -> Float[np.ndarray, " k"]:
        return stdtrit(self.freedom, (1 + level) / 2) * self.scale

    def p(self, distances: Float[np.ndarray, " k"]) -> Float[np.ndarray, " k"]:
        with np.errstate(divide="ignore", invalid="ignore"):
            return 2 * stdtr(self.freedom, -distances / self.scale)


def spread_of(
    solution: SolvedEquation,
    grouping: Grouping,
    draws: Draws,
    gradients: Float[np.ndarray, "kept k"],
    allows_for_leverage: bool = True,
) -> Spread:
    """For functions of the coefficients that have these `gradients`."""
    directions, errors = solution.bread.T @ gradients, solution.errors
    groups = grouping.units if grouping.clusters is None else grouping.clusters
    groups = np.arange(len(grouping.weights)) if groups is None else groups
    family, (x, y, weights) = solution.family, solution.table.cases
    means, count = family.mean(x @ solution.coefficients), int(groups.max()) + 1
    of_cases, x = np.tile(groups, len(x)), x.reshape(-1, x.shape[2])
    scores = totals_by(of_cases, x, (weights * (y - means)).ravel())

    conventional = _small_sample_factor(solution, grouping)
    factor, table_freedom = np.full((2, gradients.shape[1]), [[conventional], [count - 1]])
    if allows_for_leverage:
        leverage = Leverage(
            x, (weights * family.variance(means)).ravel(), of_cases, solution.information
        )
        of_group = np.bincount(groups, grouping.weights**2) / np.bincount(groups, grouping.weights)
        hidden, table_freedom = leverage.shortfall(directions, of_group)
        factor = np.maximum(hidden, conventional)

    of_labelling = noise = np.zeros(gradients.shape[1])
    label_freedom = np.inf
    if errors:
        own, total = groups[draws.rows], errors.to_total(errors.own)
        np.add.at(scores, own, total - errors.own)
        scores -= np.outer(np.bincount(groups) / len(groups), scores.sum(0))
        cells, spared = crossed(own, draws.design.units), np.sqrt(draws.design.variance_factors)
        noise = np.square(totals_by(cells, total @ directions, spared)).sum(0)
        of_labelling, label_freedom = _labelling(errors, draws, directions)
    sandwich = ((scores.T @ scores) @ directions * directions).sum(0)
    of_table = np.maximum(factor * sandwich - noise, 0)
    # Few clusters may show no variance of their own by chance, so its share is taken generously.
    generous = of_table + noise / np.sqrt(2 * table_freedom)
    labelling_share = of_labelling / np.maximum(of_table + of_labelling, 1e-300)
    table_share = generous / np.maximum(generous + of_labelling, 1e-300)
    freedom = 1 / np.maximum(labelling_share**2 / label_freedom + table_share / table_freedom, 1e-9)
    inflation = factor / conventional
    return Spread(of_labelling, of_table / inflation, inflation, freedom)


def _small_sample_factor(solution: SolvedEquation, grouping: Grouping) -> float:
    """As in statsmodels and, for fixed effects, in fixest: those within clusters do not count."""
    rows, terms, clusters = grouping.observations, len(solution.coefficients), grouping.clusters
    if grouping.observations <= grouping.parameters(terms):
        return np.nan
    if grouping.factors:
        counted = (f for f in grouping.factors if clusters is None or not is_nested(f, clusters))
        terms += 1 + sum(int(each.max()) for each in counted)
    if clusters is None:
        return rows / (rows - terms) if solution.family is LINEAR else 1.0
    return (clusters.max() + 1) / max(clusters.max(), 1e-9) * (rows - 1) / (rows - terms)


def _labelling(
    errors: Errors, draws: Draws, directions: Float[np.ndarray, "kept k"]
) -> tuple[Float[np.ndarray, " k"], Float[np.ndarray, " k"]]:
    """The variance from labelling, and its degrees of freedom.

    It is moderated as by Smyth (2004), towards what it would be if all rows erred alike.
    """
    design, influence = draws.design, errors.to_total(errors.own) @ directions
    influence /= 1 - np.clip(errors.leverages, 0, _MOST_LEVERAGE)[:, None]
    variance = Estimand(influence / design.weights[:, None]).variance(design)
    expected = np.square(errors.to_total(errors.typical) @ directions).sum(0)
    squares, sizes = np.square(errors.own).sum(1), np.square(errors.typical).sum((0, 2))
    if design.targeted is not None:  # Its rows do not err alike: the heavy ones seldom do.
        ratios = squares / (sizes + _LEAST_SIZE * sizes.mean() + 1e-300)
        relative = len(sizes) * design.error_shares(ratios[:, None], _PRIOR_SHARE * ratios.sum())
        expected, sizes = expected * relative, sizes * relative[:, 0]
    parts = totals_by(design.units, expected, design.variance_factors)
    mean_square = squares.sum() / max(sizes.sum(), 1e-300)
    missed = 1.0
    if errors.typical_of_others is not None:
        # A sample often lacks the few rows whose extreme outcomes make their errors count most.
        of_table = np.square(errors.typical_of_others @ directions).sum(0).mean(0)
        of_sample = design.weights @ np.square(errors.typical @ directions).sum(0)
        missed = np.maximum(of_table / np.maximum(of_sample, 1e-300), 1)
    # Errors that are rare and large say less of their variance than normal ones do.
    kurtosis = np.square(squares).sum() / max(np.square(mean_square * sizes).sum(), 1e-300)
    units = np.square(parts.sum(0)) / np.maximum(np.square(parts).sum(0), 1e-300)
    if draws.clusters is None:
        freedom = np.maximum(units - 1, 0) * 2 / max(kurtosis - 1, 2)
    else:
        freedom = np.maximum(np.minimum(units, design.effective_units) - 1, 0)
    prior = mean_square * parts.sum(0)
    moderated = (freedom * variance + _PRIOR_FREEDOM * prior) / (freedom + _PRIOR_FREEDOM)
    if draws.clusters is None:
        return missed * moderated, freedom + _PRIOR_FREEDOM
    # Rows that err alike say nothing of whole clusters.
    return missed * np.maximum(moderated, variance), np.where(freedom > 0.5, freedom, np.nan)


def margin_for_unseen_errors(
    solution: SolvedEquation, draws: Draws, gradients: Float[np.ndarray, "kept k"], level: float
) -> Float[np.ndarray, " k"]:
    """For an outcome of 0 or 1: how far off an estimate may be if its own labels show no error.

    This is Wilson's bound for no case among the few labels that carry the estimate.
    """
    assert solution.errors is not None
    errors, factors = solution.errors, draws.design.variance_factors
    pulls = abs(errors.to_total(errors.of_unit_error) @ solution.bread.T @ gradients)
    pulls *= draws.design.untargeted[:, None]
    squares = np.maximum((factors > 0) @ pulls**2, 1e-100)
    typical = np.maximum((factors > 0) @ pulls**3 / squares, 1e-50)
    # For the mean of n labels, `typical` and `squares` are both 1 / n.
    unit_variance = factors @ pulls**2 / squares * typical**2 / squares
    return squares / typical * wilson(0.0, unit_variance, level)[1]
