"""Generalised linear models with their canonical links, fitted by Newton's method."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from moda_jax.shapes import Bool, Float

# A block of rows that stays in the processor's cache while it is used several times.
_BLOCK_ROWS = 8192
# A large table is first fitted on about this many of its rows.
_ROWS_TO_START = 30_000
_MOST_STEPS = 25
# Steps are in units of the linear predictor's root mean square. Newton's method squares the error.
_LONGEST_STEP, _LAST_STEP = 2.0, 1e-5
# A column is collinear if the earlier ones leave less than this share of its variance.
_COLLINEAR = 1e-10


class Family(NamedTuple):
    """From the linear predictor to the `mean`, back by the `link`, and a mean's `variance`."""

    name: str
    mean: Callable[[np.ndarray], np.ndarray]
    link: Callable[[np.ndarray], np.ndarray]
    variance: Callable[[np.ndarray], np.ndarray]


LINEAR = Family("linear", np.asarray, np.asarray, np.ones_like)
LOGIT = Family("logit", expit, logit, lambda mean: mean * (1 - mean))
POISSON = Family("poisson", lambda value: np.exp(np.minimum(value, 300)), np.log, np.asarray)
FAMILIES = {each.name: each for each in (LINEAR, LOGIT, POISSON)}


class Cases(NamedTuple):
    """A regression's rows. Each stands once for every imputation, which weighs its chance."""

    x: Float[np.ndarray, "imputations rows terms"]
    y: Float[np.ndarray, "imputations rows"]
    weights: Float[np.ndarray, "imputations rows"]

    def times(self, factors: Float[np.ndarray, " rows"]) -> Cases:
        return self._replace(weights=self.weights * factors)

    def at(self, rows: np.ndarray | slice) -> Cases:
        return Cases(*(each[:, rows] for each in self))

    def blocks(self) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        for x, y, weights in zip(*self, strict=True):
            yield from ((x[rows], y[rows], weights[rows]) for rows in blocks_of(len(y)))

    def scores(
        self, family: Family, coefficients: Float[np.ndarray, " terms"]
    ) -> Float[np.ndarray, "rows terms"]:
        """Each row's gradient of the weighted log-likelihood."""
        residuals = self.weights * (self.y - family.mean(self.x @ coefficients))
        return np.einsum("sn,snk->nk", residuals, self.x)

    def derivatives(
        self, family: Family, coefficients: Float[np.ndarray, " terms"]
    ) -> tuple[Float[np.ndarray, " terms"], Float[np.ndarray, "terms terms"]]:
        """The total score, and the information, which is the Hessian with its sign turned."""
        score, information = np.zeros(len(coefficients)), np.zeros(2 * coefficients.shape)
        for x, y, weights in self.blocks():
            mean = family.mean(x @ coefficients)
            score += (weights * (y - mean)) @ x
            information += _gram(x, weights * family.variance(mean))
        return score, information


def blocks_of(rows: int, at_least: int = 0) -> Iterator[slice]:
    size = max(_BLOCK_ROWS, at_least)
    return (np.s_[start : start + size] for start in range(0, rows, size))


def _gram(x: Float[np.ndarray, "rows terms"], weights: Float[np.ndarray, " rows"]) -> np.ndarray:
    scaled = np.sqrt(weights)[:, None] * x
    return scaled.T @ scaled  # NumPy sees that this is symmetric, and does half the work.


class Basis(NamedTuple):
    """Coordinates in which the columns `is_kept` are uncorrelated, with a mean square of 1.

    `x @ matrix` are the new columns, and `matrix @ coefficients` those of the old ones.
    """

    matrix: Float[np.ndarray, "terms kept"]
    is_kept: Bool[np.ndarray, " terms"]


def basis_of(
    cases: Cases, has_intercept: bool, variances: Float[np.ndarray, " terms"] | None = None
) -> Basis:
    """Leave out each column that the earlier ones explain.

    An intercept is the first column. `variances` are those before any fixed effects were absorbed.
    """
    terms, total = cases.x.shape[2], cases.weights.sum()
    centre, gram = np.zeros(terms), np.zeros((terms, terms))
    if has_intercept:  # Years and their squares would otherwise lose all their digits.
        centre[1:] = cases.x[0, :: -(-cases.x.shape[1] // 1000), 1:].mean(0)
    for x, _, weights in cases.blocks():
        gram += _gram(x - centre, weights / total)
    least = _COLLINEAR * (np.diag(gram) if variances is None else variances) + (1e-13 * centre) ** 2
    root, is_kept = np.zeros((terms, terms)), np.zeros(terms, bool)
    for term in range(terms):
        left = gram[term] - root[:, term] @ root
        if left[term] > least[term]:
            root[term], is_kept[term] = left / left[term] ** 0.5, True
    centring = np.eye(terms)
    centring[0] -= centre
    inverse = np.linalg.inv(np.triu(root)[is_kept][:, is_kept])
    return Basis(centring[:, is_kept] @ inverse, is_kept)


class Root(NamedTuple):
    """Where Newton's method ended. Unless it `converged`, `step` is the way that it was going."""

    coefficients: Float[np.ndarray, " terms"]
    information: Float[np.ndarray, "terms terms"]
    step: Float[np.ndarray, " terms"]
    converged: bool


def find_root(
    family: Family,
    derivatives: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]],
    start: Float[np.ndarray, " terms"],
) -> Root:
    """Solve `score = 0`, for coefficients in a `Basis`."""
    coefficients, information, step = start, np.eye(len(start)), np.zeros_like(start)
    for _ in range(_MOST_STEPS):
        score, information = derivatives(coefficients)
        if not np.isfinite(information).all() or np.linalg.cond(information) > 1e13:
            break
        step = np.linalg.solve(information, score)
        if family is LINEAR:
            return Root(coefficients + step, information, step, True)
        length = float(np.linalg.norm(step))
        coefficients = coefficients + step / max(length / _LONGEST_STEP, 1)
        if length < _LAST_STEP:
            return Root(coefficients, information, step, True)
    return Root(coefficients, information, step, False)


def fit_glm(family: Family, cases: Cases, is_rough: bool = False) -> Root:
    """The weighted maximum-likelihood fit, for columns in a `Basis`. Separation leaves none.

    A fit that `is_rough` may be that of only some of many rows.
    """
    stride, start = cases.y.size // _ROWS_TO_START, np.zeros(cases.x.shape[2])
    some = fit_glm(family, cases.at(np.s_[::stride])) if stride > 2 else None
    if some and some.converged:
        if is_rough:
            return some
        start = some.coefficients
    elif family is not LINEAR:
        y = np.clip(cases.y, 0, 1 if family is LOGIT else None)  # A corrected outcome may stray.
        halfway = family.link((y + np.average(y, weights=cases.weights)) / 2)
        start = cases._replace(y=halfway).derivatives(LINEAR, start)[0] / cases.weights.sum()
    return find_root(family, lambda coefficients: cases.derivatives(family, coefficients), start)
