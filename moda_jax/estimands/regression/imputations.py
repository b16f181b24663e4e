"""The values that measured variables may have in a row, with the chances that a model gives them.

A regression's row stands once for each such imputation. Any chances leave the corrected estimate
consistent, and good ones make it precise.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from math import prod
from typing import NamedTuple

import numpy as np

from moda_jax.estimands.regression.matrices import Matrices, Positions, Values
from moda_jax.estimands.regression.selection import Selection
from moda_jax.shapes import Float, Int, Shaped
from moda_jax.stats.calibration import calibrated
from moda_jax.stats.glm import Cases
from moda_jax.stats.probabilities import softmax
from moda_jax.study.rating import MOST_POINTS, Rating

# Beyond this many combinations of values, or cells in their matrix, each row gets random ones.
_MOST_IMPUTATIONS, _MOST_IMPUTED_VALUES = 48, 45_000_000
_POINTS, _MEANS = 9, 400
# Prior variances for calibration: of all the other terms together, and of the outcome, or another
# measured variable. `experiments.estimates.regression` checks them.
_OF_TERMS, _OF_OUTCOME, _OF_VARIABLE = 0.5, 1.0, 0.1


class Distribution(NamedTuple):
    values: Shaped[np.ndarray, " values"]
    chances: Float[np.ndarray, "rows values"]


def support_of(selection: Selection, number: int) -> Shaped[np.ndarray, " values"]:
    """A few values that span a rating's labels, or the classes that a formula tells apart."""
    uses = [each for each in selection.measured.values() if each.number == number]
    variable, labels = uses[0].variable, selection.values[number]
    if isinstance(variable, Rating):
        seen = np.unique(labels)
        return seen if len(seen) <= MOST_POINTS else np.linspace(seen[0], seen[-1], _POINTS)
    classes = np.arange(len(variable.classes))
    if any(each.is_factor for each in uses):
        return classes
    named = np.unique([each.one_class or 0 for each in uses])
    return np.append(named, np.setdiff1d(classes, named)[:1])


def distributions_of(
    selection: Selection,
    matrices: Matrices,
    probabilities: Mapping[int, Float[np.ndarray, "rows classes"]],
    supports: Values,
    seed: int,
) -> dict[int, Distribution]:
    """Each variable's, calibrated on the formula's other columns, its outcome among them."""
    draws, found = selection.answered, {}
    variables = {each.number: each.variable for each in selection.measured.values()}
    merged = {
        number: each if isinstance(variables[number], Rating) else _merged(each, supports[number])
        for number, each in probabilities.items()
    }
    terms = matrices.x if matrices.is_known.all() else matrices.x[:, matrices.is_known]
    for number, variable in variables.items():
        blocks = [(terms, _OF_TERMS / max(terms.shape[1] - 1, 1))]
        if not matrices.variables_in(matrices.on_left):
            blocks.append((_without_tails(matrices.y)[:, None], _OF_OUTCOME))
        blocks += [(each[:, 1:], _OF_VARIABLE) for n, each in merged.items() if n != number]
        outcomes, support = variable.outcomes(selection.values[number]), supports[number]
        chances = calibrated(
            merged[number],
            terms if len(blocks) == 1 else np.hstack([each for each, _ in blocks]),
            np.concatenate([np.full(each.shape[1], variance) for each, variance in blocks]),
            draws.rows,
            outcomes if isinstance(variable, Rating) else _merged(outcomes, support),
            draws.design.units,
            seed,
        )
        if isinstance(variable, Rating):
            means = variable.on_scale(chances[:, 1])
            error = np.square(selection.values[number] - means[draws.rows]).mean()
            chances = _around(means, error, support)
        found[number] = Distribution(support, chances)
    return found


def _merged(
    shares: Float[np.ndarray, "rows classes"], support: Int[np.ndarray, " values"]
) -> Float[np.ndarray, "rows values"]:
    """The last of the support stands for all the classes that it leaves out."""
    named = shares[:, support[:-1]].astype(float)
    return np.column_stack([named, np.maximum(1 - named.sum(1), 0)])


def _without_tails(values: Float[np.ndarray, " rows"]) -> Float[np.ndarray, " rows"]:
    """The values without their far tails, where one row would decide a calibration."""
    return np.clip(values, *(values.mean() + np.array([-3, 3]) * values.std()))


def _around(
    means: Float[np.ndarray, " rows"], variance: float, points: Float[np.ndarray, " values"]
) -> Float[np.ndarray, "rows values"]:
    """Normal curves on a few points, each tilted until it has its mean."""
    span = np.ptp(points)
    places, grid = (points - points[0]) / span, (np.arange(_MEANS) + 0.5) / _MEANS
    curves = -np.square(places - grid[:, None]) / (2 * max(variance / span**2, 0.003))
    chances = softmax(curves)
    for _ in range(30):
        own = chances @ places
        tilts = (grid - own) / np.maximum(chances @ places**2 - own**2, 1e-6)
        curves += np.clip(tilts, -10, 10)[:, None] * places
        chances = softmax(curves)
    return chances[np.clip((means - points[0]) / span * _MEANS, 0, _MEANS - 1).astype(int)]


class Imputer:
    """Makes a regression's `Cases` from the variables' distributions."""

    def __init__(
        self, matrices: Matrices, distributions: Mapping[int, Distribution], seed: int
    ) -> None:
        self._matrices, self._distributions, self._seed = matrices, distributions, seed
        self._on_right = matrices.variables_in(matrices.on_right)
        on_left = matrices.variables_in(matrices.on_left)
        self._only_on_left = [number for number in on_left if number not in self._on_right]

    def predictors(
        self, rows: Int[np.ndarray, " m"], labelled: Positions, labels: Values
    ) -> tuple[dict[int, np.ndarray], Float[np.ndarray, "imputations m"]]:
        """The measured predictors in each imputation in turn, and the imputations' chances.

        The `labelled` ones among the rows have their `labels` in all of them.
        """
        most = _MOST_IMPUTED_VALUES // max(len(rows) * self._matrices.x.shape[1], 1)
        found = [*self._imputed(self._on_right, rows, labelled, labels, most)]
        values = {n: np.concatenate([each[n] for each, _ in found]) for n in self._on_right}
        return values, np.stack([chances for _, chances in found])

    def cases(self, rows: Int[np.ndarray, " m"], labelled: Positions, labels: Values) -> Cases:
        """A score is linear in the outcome, so that is imputed by its expectation alone."""
        values, chances = self.predictors(rows, labelled, labels)
        count, is_table = len(chances), len(rows) == len(self._matrices.y)
        repeated = slice(None) if is_table and count == 1 else np.tile(rows, count)
        x, y = self._matrices.columns_at(repeated, values), np.zeros(chances.shape)
        for own, shares in self._imputed(self._only_on_left, rows, labelled, labels):
            both = values | {number: np.tile(each, count) for number, each in own.items()}
            y += shares * self._matrices.outcome_at(repeated, both).reshape(y.shape)
        return Cases(x.reshape(*y.shape, -1), y, chances)

    def possibilities(self, rows: Int[np.ndarray, " m"]) -> Iterator[Cases]:
        """The rows under each combination of values in turn, however unlikely."""
        for values, _ in self._imputed([*self._distributions], rows, rows[:0], {}, evenly=True):
            yield known_cases(self._matrices, rows, values)

    def _imputed(
        self,
        numbers: Sequence[int],
        rows: np.ndarray,
        labelled: Positions,
        labels: Values,
        most: int = _MOST_IMPUTATIONS,
        evenly: bool = False,
    ) -> Iterator[tuple[dict[int, np.ndarray], Float[np.ndarray, " m"]]]:
        supports = [self._distributions[number].values for number in numbers]
        chances = [self._distributions[number].chances[rows] for number in numbers]
        count = max(min(most, _MOST_IMPUTATIONS), 1)
        if is_listed := prod(map(len, supports)) <= count:
            picks = product(*(range(len(each)) for each in supports))
        else:
            rng = np.random.default_rng(self._seed)
            shares = [np.ones_like(each) / each.shape[1] if evenly else each for each in chances]
            picks = zip(*(_stratified_picks(each, count, rng) for each in shares), strict=True)
        for picked in picks:
            values, weights = {}, np.full(len(rows), 1.0 if is_listed else 1 / count)
            for number, support, own, pick in zip(numbers, supports, chances, picked, strict=True):
                values[number] = support[np.broadcast_to(pick, len(rows))]
                weights *= own[:, pick] if is_listed else 1
                if labels:
                    values[number][labelled] = labels[number]
            yield values, weights


def _stratified_picks(
    chances: Float[np.ndarray, "m values"], count: int, rng: np.random.Generator
) -> Iterator[Int[np.ndarray, " m"]]:
    """Each row's picks spread evenly over its quantiles, in an order of their own."""
    cumulative, starts = chances.cumsum(1)[:, :-1], rng.random(len(chances))
    for step in rng.permutation(count):
        yield (cumulative < ((starts + step / count) % 1)[:, None]).sum(1)


def known_cases(matrices: Matrices, rows: Positions, values: Values) -> Cases:
    y = matrices.outcome_at(rows, values)[None]
    return Cases(matrices.columns_at(rows, values)[None], y, np.ones(y.shape))
