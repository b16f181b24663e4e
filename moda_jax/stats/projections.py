"""Means within groups and fixed effects, as weighted least-squares projections."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy.linalg import cho_solve, solve_triangular
from scipy.sparse import csr_array, diags_array, hstack

from moda_jax.shapes import Bool, Float, Int
from moda_jax.stats.design import totals_by

# Factors that overlap are collinear. This share of each level's weight settles that.
_JITTER = 1e-11


class FactorProjection:
    """The fitted values from a regression on the levels of some factors.

    The factor with the most levels gives group means. The others are then solved exactly, so the
    time grows with the cube of their levels.
    """

    def __init__(
        self, factors: Sequence[Int[np.ndarray, " rows"]], weights: Float[np.ndarray, " rows"]
    ) -> None:
        self._largest, *others = sorted(factors, key=np.max, reverse=True)
        self._weights, self._totals = weights, np.bincount(self._largest, weights)
        self._others = csr_array(hstack([*map(_indicators, others)])) if others else None
        if self._others is not None:
            weighted = diags_array(weights) @ self._others
            crossed = _indicators(self._largest).T @ weighted
            self._means_of_others = csr_array(diags_array(1 / self._totals) @ crossed)
            gram = (self._others.T @ weighted - crossed.T @ self._means_of_others).toarray()
            self._root = np.linalg.cholesky(gram + _JITTER * np.diag(weighted.sum(0)))

    def __call__(self, values: Float[np.ndarray, "rows k"]) -> Float[np.ndarray, "rows k"]:
        weights = self._weights[:, None]
        means = totals_by(self._largest, values, factors=self._weights) / self._totals[:, None]
        if self._others is None:
            return means[self._largest]
        left = self._others.T @ (weights * (values - means[self._largest]))
        effects = cho_solve((self._root, True), left)
        return (means - self._means_of_others @ effects)[self._largest] + self._others @ effects

    def among(
        self,
        rows: Int[np.ndarray, " n"],
        blocks: Int[np.ndarray, " n"],
        values: Float[np.ndarray, "n k"],
    ) -> Float[np.ndarray, "n k"]:
        """What the `values` of some rows add to the projections of the rows in their own block."""
        own, weighted = self._largest[rows], self._weights[rows, None] * values
        cells = crossed(blocks, own)
        result = totals_by(cells, weighted)[cells] / self._totals[own, None]
        if self._others is not None:
            left = (self._others[rows] - self._means_of_others[own]).toarray()
            axes = solve_triangular(self._root, left.T, lower=True).T
            for column, each in enumerate(weighted.T):
                result[:, column] += (axes * totals_by(blocks, axes, factors=each)[blocks]).sum(1)
        return result


def _indicators(levels: Int[np.ndarray, " rows"]) -> csr_array:
    return csr_array((np.ones(len(levels)), levels, np.arange(len(levels) + 1)))


def renumbered(groups: Int[np.ndarray, " rows"]) -> Int[np.ndarray, " rows"]:
    """The same groups in the same order, numbered from 0 without gaps."""
    return (np.cumsum(np.bincount(groups) > 0) - 1)[groups]


def crossed(
    first: Int[np.ndarray, " rows"], second: Int[np.ndarray, " rows"]
) -> Int[np.ndarray, " rows"]:
    """Each row's combination of two groups, numbered from 0."""
    return np.unique(first * (second.max() + 1) + second, return_inverse=True)[1]


def is_nested(inner: Int[np.ndarray, " rows"], outer: Int[np.ndarray, " rows"]) -> bool:
    """Whether each of the `inner` groups lies in one of the `outer`."""
    of_inner = np.zeros(inner.max() + 1, int)
    of_inner[inner] = outer
    return bool((of_inner[inner] == outer).all())


def singletons(
    factors: Sequence[Int[np.ndarray, " rows"]], units: Int[np.ndarray, " rows"] | None = None
) -> Bool[np.ndarray, " rows"]:
    """The rows, or whole `units`, that are alone in a level once the other such rows are gone.

    A fixed effect fits them exactly, so they would only make a sample look larger.
    """
    rows = len(factors[0])
    shares = np.ones(rows) if units is None else 1 / np.bincount(units)[units]
    found = np.zeros(rows, bool)
    while True:
        alone = np.any([np.bincount(each, shares * ~found)[each] < 1.5 for each in factors], 0)
        if not (alone & ~found).any():
            return found
        found |= alone
