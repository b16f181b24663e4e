"""A formula's outcome and columns, for any rows and any values of the measured variables."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from formulaic import ModelSpec
from formulaic.errors import FormulaicError
from formulaic.materializers import NAAction
from formulaic.parser.types import Term

from moda_jax.errors import ModaError, listed
from moda_jax.estimands.regression.formula import FUNCTIONS, uses_of
from moda_jax.estimands.regression.selection import Selection
from moda_jax.shapes import Float
from moda_jax.stats.projections import FactorProjection
from moda_jax.study.covariates import Levels
from moda_jax.study.variable import Categorical

# The values of measured variables, by their position.
Values = Mapping[int, np.ndarray]
Positions = np.ndarray | slice
EVERY_ROW = slice(None)


@dataclass(frozen=True)
class Part:
    """Some `terms` of the `whole` formula, with their `columns` and the `names` that they use."""

    whole: ModelSpec
    terms: list[Term]
    columns: list[int]
    names: list[str]

    @cached_property
    def spec(self) -> ModelSpec:
        return self.whole.subset([*self.terms])


class Matrices:
    """Levels and transforms are settled once, on the whole table.

    Args:
        guesses: The model's own value for each row. `x` and `y` are those under these guesses.
        supports: All the values that each variable can take.
    """

    def __init__(self, selection: Selection, guesses: Values, supports: Values) -> None:
        formula, grouping = selection.formula, selection.grouping
        self._measured, self._supports = selection.measured, supports
        self.on_left, self.on_right = uses_of(formula.outcome).names, uses_of(formula.terms).names
        self._columns = {name: _as_pandas(each) for name, each in selection.columns.items()}
        self._factors = uses_of(formula.terms).factors
        if grouping.units is not None:
            unit_means = FactorProjection([grouping.units], grouping.weights)
            for name, column in self._columns.items():
                if column.dtype == float and name not in self._factors:
                    self._columns[name] = unit_means(column[:, None])[:, 0]
        self._take_yes_as_outcome(selection)
        specs = (
            ModelSpec(each, output="pandas", na_action=NAAction.IGNORE) for each in formula[:2]
        )
        (y, self._outcome), (self.x, self.spec) = (
            _evaluated(spec, self.frame(names, EVERY_ROW, guesses), len(grouping.weights))
            for spec, names in zip(specs, (self.on_left, self.on_right), strict=True)
        )
        if y.shape[1] != 1:
            raise ModaError(
                f"The outcome must be one number for each row, and {listed(formula.outcome)} has "
                f"the levels {listed(self._outcome.column_names, 5)}. For a measured class, write "
                'its name. For a level of a column, write I(column == "level").'
            )
        self.y = y[:, 0]
        self.names = [re.sub(r"\.0\]", "]", name) for name in self.spec.column_names]
        self._names_by_term = {term: uses_of([term]).names for term in self.spec.term_indices}
        self._changing = self.part_with(self._measured)
        self.is_known = ~np.isin(np.arange(len(self.names)), self._changing.columns)

    def variables_in(self, names: list[str]) -> list[int]:
        return sorted({self._measured[name].number for name in names if name in self._measured})

    def part_with(self, names: Collection[str]) -> Part:
        """The terms that use any of these names."""
        terms = [term for term, own in self._names_by_term.items() if {*own} & {*names}]
        columns = [index for term in terms for index in self.spec.term_indices[term]]
        return Part(self.spec, terms, columns, uses_of(terms).names)

    def columns_at(self, rows: Positions, values: Values) -> Float[np.ndarray, "cases terms"]:
        if self.is_known.all():
            return self.x[rows]
        x = self.x[rows].copy() if isinstance(rows, slice) else self.x[rows]
        changing = self._changing
        x[:, changing.columns] = self.evaluate(
            changing.spec, self.frame(changing.names, rows, values)
        )
        return x

    def outcome_at(self, rows: Positions, values: Values) -> Float[np.ndarray, " cases"]:
        if not self.variables_in(self.on_left):
            return self.y[rows]
        return self.evaluate(self._outcome, self.frame(self.on_left, rows, values))[:, 0]

    @staticmethod
    def evaluate(spec: ModelSpec, frame: pd.DataFrame) -> Float[np.ndarray, "cases columns"]:
        return _evaluated(spec, frame, len(frame))[0]

    def frame(self, names: list[str], rows: Positions, values: Values) -> pd.DataFrame:
        columns = {}
        for name in names:
            if not (measured := self._measured.get(name)):
                columns[name] = self._columns[name][rows]
                continue
            columns[name] = measured.column(values[measured.number])
            if name in self._factors and not measured.is_factor:
                # Its levels must not depend on which of them the model happens to guess.
                levels = np.unique(measured.column(self._supports[measured.number]))
                nearest = np.searchsorted((levels[1:] + levels[:-1]) / 2, columns[name])
                columns[name] = pd.Categorical.from_codes(nearest, pd.Index(levels))  # pyright: ignore[reportArgumentType]
        return pd.DataFrame(columns, copy=False)

    def _take_yes_as_outcome(self, selection: Selection) -> None:
        column = selection.columns.get(name := str(selection.formula.outcome[0]))
        if isinstance(column, Levels) and (yes := Categorical(tuple(column.names)).yes) is not None:
            self._columns[name] = (column.codes == yes).astype(float)


def _as_pandas(column: np.ndarray | Levels) -> Any:
    if isinstance(column, Levels):
        return pd.Categorical.from_codes(column.codes, pd.Index(column.names))  # pyright: ignore[reportArgumentType]
    return column


def _evaluated(spec: ModelSpec, frame: pd.DataFrame, rows: int) -> tuple[np.ndarray, ModelSpec]:
    """The columns, and the `spec` with its levels and transforms settled."""
    try:
        with np.errstate(all="ignore"):
            data = frame if frame.shape[1] else pd.DataFrame(index=pd.RangeIndex(rows))
            matrix: Any = spec.get_model_matrix(data, context=FUNCTIONS)
            values = np.asarray(matrix, float)
            totals = values.sum(0)
    except (FormulaicError, TypeError, ValueError, KeyError) as error:
        raise ModaError(f"Cannot work out the formula: {str(error).splitlines()[0]}") from error
    if not np.isfinite(totals).all():
        wrong = np.array(matrix.model_spec.column_names)[~np.isfinite(totals)]
        raise ModaError(
            f"{listed(wrong, 3)} is not a finite number in some rows. For the logarithm of a "
            "column with zeros, write log1p."
        )
    return values, matrix.model_spec
