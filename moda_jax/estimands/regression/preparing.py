"""A regression's rows as they are fitted: weighted, averaged in units, and less fixed effects."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from moda_jax.errors import ModaError
from moda_jax.estimands.regression.selection import Grouping
from moda_jax.shapes import Float
from moda_jax.stats.glm import Basis, Cases, basis_of
from moda_jax.stats.projections import FactorProjection


class UnsettledError(ModaError):
    """The data do not settle a regression's coefficients."""


class Transform:
    """Averages rows within their units, and takes the fixed effects out."""

    def __init__(self, grouping: Grouping) -> None:
        units, weights = grouping.units, grouping.weights
        self._means = None if units is None else FactorProjection([units], weights)
        self._effects = FactorProjection(grouping.factors, weights) if grouping.factors else None
        self.mixes_rows = bool(self._means or self._effects)

    def __call__(self, values: Float[np.ndarray, "rows k"]) -> Float[np.ndarray, "rows k"]:
        averaged = self._means(values) if self._means else values
        return averaged - self._effects(values) if self._effects else averaged

    def among(self, rows: np.ndarray, blocks: np.ndarray, values: np.ndarray) -> np.ndarray:
        """As in `FactorProjection.among`."""
        averaged = self._means.among(rows, blocks, values) if self._means else values
        return averaged - self._effects.among(rows, blocks, values) if self._effects else averaged


class Prepared(NamedTuple):
    """A table as it is fitted: weighted, through the `transform`, and in the `basis`."""

    cases: Cases
    transform: Transform
    basis: Basis

    def with_outcome(self, y: Float[np.ndarray, " rows"]) -> Prepared:
        return self._replace(cases=self.cases._replace(y=self.transform(y[:, None]).T))


def prepared(cases: Cases, grouping: Grouping, names: Sequence[str]) -> Prepared:
    """Units and fixed effects take rows with one imputation."""
    cases, transform, variances = cases.times(grouping.weights), Transform(grouping), None
    if transform.mixes_rows:
        [x], [y] = cases.x, cases.y
        if grouping.factors:
            some = x[:: -(-len(x) // 10_000)]
            variances = np.maximum(some.var(0), np.square(np.ptp(x, axis=0)) / len(x))
            variances += 1e-12 * np.square(some).mean(0)
        cases = Cases(transform(x)[None], transform(y[:, None]).T, cases.weights)
    basis = basis_of(cases, names[0] == "Intercept" and not grouping.factors, variances)
    if not basis.is_kept.any():
        raise UnsettledError("No term of the formula varies, once fixed effects are taken out.")
    if grouping.observations <= grouping.parameters(basis.is_kept.sum()):
        raise UnsettledError("The formula has as many coefficients as there are rows to fit.")
    return Prepared(cases._replace(x=cases.x @ basis.matrix), transform, basis)
