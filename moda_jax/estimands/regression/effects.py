"""A logit's average marginal effects: what each variable adds to the outcome's probability."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

from moda_jax.estimands.regression.formula import uses_of
from moda_jax.estimands.regression.matrices import Matrices, Values
from moda_jax.estimands.regression.preparing import Transform
from moda_jax.estimands.regression.selection import Grouping
from moda_jax.shapes import Bool, Float, Int

# In a larger table, effects are averaged over this many random rows.
MOST_ROWS = 20_000
_STEP = 1e-5


class Change(NamedTuple):
    """Two states of some columns of the model matrix, and the `distance` between them."""

    name: str
    columns: list[int]
    before: Float[np.ndarray, "cases changed"]
    after: Float[np.ndarray, "cases changed"]
    distance: Float[np.ndarray, " cases"] | float


class MarginalEffects:
    """A number's effect is a slope. That of a level or a 0/1 variable is a difference.

    A step or a date has the effect of its term. If it has several terms, it is `left_out`.

    Args:
        rows, values, weights: The cases to average over.
        grouping: Theirs, if they are averaged within units.
        classes: For each class in the formula, those of the same variable.
    """

    def __init__(
        self,
        matrices: Matrices,
        rows: Int[np.ndarray, " cases"],
        values: Values,
        weights: Float[np.ndarray, " cases"],
        grouping: Grouping | None,
        classes: dict[str, list[str]],
    ) -> None:
        self._matrices, self._weights = matrices, weights / weights.sum()
        self._averaged = Transform(grouping) if grouping else np.asarray
        self._frame = matrices.frame(matrices.on_right, rows, values)
        self._x = self._averaged(matrices.columns_at(rows, values))
        self.left_out: list[str] = []
        self._changes = [c for name in matrices.on_right for c in self._of(name, classes.get(name))]
        self._changes = [*{each.name: each for each in self._changes}.values()]
        self.names = [each.name for each in self._changes]

    def depends_on(self, terms: Bool[np.ndarray, " terms"]) -> Bool[np.ndarray, " effects"]:
        """Which effects move any of these columns."""
        return np.array(
            [(c.after != c.before)[:, terms[c.columns]].any() for c in self._changes], bool
        )

    def at(
        self, coefficients: Float[np.ndarray, " terms"]
    ) -> tuple[Float[np.ndarray, " effects"], Float[np.ndarray, "terms effects"]]:
        """The effects, and their gradients."""
        logits, effects = self._x @ coefficients, np.zeros(len(self.names))
        gradients = np.zeros((len(coefficients), len(self.names)))
        for number, (_, columns, before, after, distance) in enumerate(self._changes):
            own, weights = coefficients[columns], self._weights / distance
            rest = logits - self._x[:, columns] @ own
            low, high = expit(rest + before @ own), expit(rest + after @ own)
            effects[number] = weights @ (high - low)
            of_low, of_high = weights * low * (1 - low), weights * high * (1 - high)
            gradients[:, number] = (of_high - of_low) @ self._x
            gradients[columns, number] = of_high @ after - of_low @ before
        return effects, gradients

    def _of(self, name: str, siblings: list[str] | None) -> Iterator[Change]:
        """`siblings` are the formula's classes of the same variable, which a row cannot also be."""
        matrices, column, moved = self._matrices, self._frame[name], siblings or [name]
        part = matrices.part_with(moved)
        columns, is_plain = part.columns, [matrices.names[n] for n in part.columns] == [name]

        def under(value: Any) -> np.ndarray:
            if is_plain:  # The commonest case needs no formula.
                return self._averaged(np.broadcast_to(value, len(column))[:, None])
            changed = self._frame[part.names].assign(**dict.fromkeys(moved, 0.0) | {name: value})
            return self._averaged(matrices.evaluate(part.spec, changed))

        uses = uses_of(part.terms)
        if isinstance(column.dtype, pd.CategoricalDtype) or name in uses.factors:
            levels = column.astype("category").cat.categories
            same = [
                pd.Categorical.from_codes(np.full(len(column), k), levels)
                for k in range(len(levels))
            ]
            first, *others = map(under, same)
            shown = [f"{each:g}" if isinstance(each, float) else each for each in levels]
            for level, after in zip(shown[1:], others, strict=True):
                yield Change(f"{name}: {level} - {shown[0]}", columns, first, after, 1.0)
        elif name not in uses.dates and np.isin(column, [0, 1]).all():
            yield Change(name, columns, under(0.0), under(1.0), 1.0)
        elif name in (*uses.in_conditions, *uses.dates):
            own = self._x[:, columns]
            if len(columns) > 1:
                self.left_out.append(name)
            elif np.isin(matrices.x[:, columns], [0, 1]).all():
                yield Change(matrices.names[columns[0]], columns, 0 * own, 0 * own + 1, 1.0)
            else:
                yield Change(matrices.names[columns[0]], columns, own, own + _STEP, _STEP)
        else:
            # A move in proportion keeps a small positive number positive, for its logarithm.
            values = column.to_numpy()
            spread = float(values.std()) or 1.0
            steps = _STEP * np.where(values > 0, np.minimum(values, spread), spread)
            steps[values + steps > values.max()] *= -1  # A spline ends where the data do.
            yield Change(name, columns, under(values), under(values + steps), steps)
