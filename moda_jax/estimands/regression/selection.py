"""The rows and columns that a regression uses, and what is left out."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from math import prod

import numpy as np
import pyarrow as pa
from formulaic.parser.types import Term

from moda_jax.errors import ModaError, listed
from moda_jax.estimands.question import Question
from moda_jax.estimands.regression.formula import Formula, Uses, is_bare, uses_of
from moda_jax.estimands.regression.names import MeasuredName, measured_names
from moda_jax.io.tables.dates import dates_of
from moda_jax.shapes import Bool, Float, Int, Shaped
from moda_jax.stats.projections import crossed, is_nested, renumbered, singletons
from moda_jax.study.covariates import NO_WEIGHT, Levels, covariate_of, levels_of, missing_code_in
from moda_jax.study.draws import Draws
from moda_jax.study.labels import Labels
from moda_jax.study.names import BLANK

# A factor with more levels than this is absorbed, if the family is linear.
_MOST_SHOWN_LEVELS = 100
MOST_TERMS, MOST_MATRIX_SIZE, MOST_FURTHER_LEVELS = 300, 400_000_000, 5000

Column = np.ndarray | Levels


@dataclass(frozen=True)
class Grouping:
    """How a regression's rows belong together. All groups are numbered from 0, without gaps.

    Attributes:
        weights: Any survey weight, over the number of rows in the row's unit.
        units: Within which rows are averaged.
        factors: Whose fixed effects are absorbed.
        clusters: Within which errors may be correlated.
    """

    weights: Float[np.ndarray, " rows"]
    units: Int[np.ndarray, " rows"] | None
    factors: Sequence[Int[np.ndarray, " rows"]]
    clusters: Int[np.ndarray, " rows"] | None

    @property
    def observations(self) -> int:
        return len(self.weights) if self.units is None else int(self.units.max()) + 1

    def parameters(self, terms: int) -> int:
        """The most that a fit of so many terms has, with its fixed effects."""
        return terms + bool(self.factors) + sum(int(each.max()) for each in self.factors)

    def at(self, rows: np.ndarray) -> Grouping:
        units, clusters, *factors = (
            None if each is None else renumbered(each[rows])
            for each in (self.units, self.clusters, *self.factors)
        )
        return Grouping(self.weights[rows], units, factors, clusters)  # pyright: ignore[reportArgumentType]


@dataclass(frozen=True)
class Selection:
    """The `rows` of the table that a regression uses. All else here is about those rows alone.

    Attributes:
        columns: The table's, by their names in the formula.
        answered: The draws at which every measured variable has a label.
        values: Those labels, by the variable's position.
        skipped, skipped_expansions: The other drawn rows, and how many rows each stands for.
        left_out: Numbers of the table's rows, by the reason.
    """

    formula: Formula
    rows: Int[np.ndarray, " rows"]
    columns: dict[str, Column]
    measured: dict[str, MeasuredName]
    grouping: Grouping
    answered: Draws
    values: dict[int, Shaped[np.ndarray, " n"]]
    skipped: Int[np.ndarray, " skipped"]
    skipped_expansions: Float[np.ndarray, " skipped"]
    left_out: dict[str, int]
    warnings: list[str]


def selected(
    formula: Formula,
    table: pa.Table,
    labels: Sequence[Labels],
    question: Question,
    can_absorb: bool,
) -> Selection:
    uses = uses_of([*formula.outcome, *formula.terms])
    absorbed = [name for each in formula.absorbed for name in each]
    measured = measured_names([*uses.names, *absorbed], [each.variable for each in labels], table)
    _check_measured(measured, uses.by_column, absorbed, labels)
    columns = {
        name: dates_of(table, name, question.day_first).days
        if name in uses.dates
        else covariate_of(table, name, name in uses.factors)
        for name in uses.names
        if name not in measured
    }
    _check_comparisons(uses, formula, columns, measured)
    written = len(formula.absorbed)
    formula = _with_large_factors_absorbed(formula, columns, uses.factors, measured, can_absorb)
    warnings = [
        f"{name!r} is a factor with many levels, and became a fixed effect. If it holds dates, "
        f'write years({name}) for a trend, or I({name} >= "2020-12-31") for a change.'
        for (name,) in formula.absorbed[written:]
        if name not in uses.factors
    ]
    warnings += [
        f"{name!r} holds {code:g}, far from its other values. If that means no answer, empty "
        "those cells."
        for name, column in columns.items()
        if name not in (*uses.factors, *uses.dates) and (code := missing_code_in(column))
    ]
    groups = {name: levels_of(table, name).codes for each in formula.absorbed for name in each}
    for flag, name in (("cluster", question.cluster), ("unit", question.unit)):
        groups |= {name: levels_of(table, name, flag).codes} if name else {}

    own = {number: labels[number] for number in sorted({m.number for m in measured.values()})}
    drawn, is_answered = _drawn_for_all([*own.values()])
    reasons = {f"lack {name!r}": _is_missing(each) for name, each in columns.items()}
    reasons |= {f"lack {name!r}": codes == BLANK for name, codes in groups.items()}
    weights = np.ones(len(table)) if question.weights is None else question.weights
    reasons["have a weight of 0"] = weights <= NO_WEIGHT
    is_kept = ~np.any([*reasons.values()], 0)
    has_label = np.isin(drawn.strata, drawn.strata[drawn.rows[is_answered & is_kept[drawn.rows]]])
    reasons["lie in a part of the table that no label speaks for"] = is_kept & ~has_label
    left_out = {reason: int(each.sum()) for reason, each in reasons.items()}
    rows = _some(np.flatnonzero(is_kept & has_label), left_out)

    grouping = Grouping(
        weights[rows],
        groups[question.unit][rows] if question.unit else None,
        [reduce(crossed, [groups[name][rows] for name in each]) for each in formula.absorbed],
        groups[question.cluster][rows] if question.cluster else None,
    )
    is_alone = np.zeros(len(rows), bool)
    if grouping.factors:
        is_alone = singletons(grouping.factors, grouping.units)
        left_out["are alone in a level of a fixed effect"] = int(is_alone.sum())
    rows, grouping = _some(rows[~is_alone], left_out), grouping.at(~is_alone)
    _check_grouping(grouping)
    if grouping.units is not None:
        grouping = replace(
            grouping, weights=grouping.weights / np.bincount(grouping.units)[grouping.units]
        )

    inside, drawn_inside = drawn.within(rows)
    labelled = drawn.rows[inside & is_answered]
    return Selection(
        formula,
        rows,
        {name: _at(each, rows) for name, each in columns.items()},
        measured,
        grouping,
        drawn_inside.thinned(is_answered[inside]),
        {n: each.values[np.searchsorted(each.draws.rows, labelled)] for n, each in own.items()},
        drawn_inside.rows[~is_answered[inside]],
        1 / drawn_inside.probabilities[~is_answered[inside]],
        {reason: count for reason, count in left_out.items() if count},
        warnings,
    )


def _check_measured(
    measured: dict[str, MeasuredName],
    by_column: Sequence[str],
    absorbed: Sequence[str],
    labels: Sequence[Labels],
) -> None:
    if not measured:
        raise ModaError(
            "The formula uses nothing that was measured. Name a class, or "
            f"{listed(each.variable.name for each in labels)}."
        )
    if wrong := [name for name in by_column if name in measured]:
        raise ModaError(
            f"Only labelled rows show {wrong[0]!r}, so its mean and spread are not known. "
            f"Transform it with numbers of your own, as in I({wrong[0]} - 3) or I({wrong[0]}**2)."
        )
    if wrong := [name for name in absorbed if name in measured]:
        raise ModaError(f"{wrong[0]!r} is measured, and cannot be absorbed. Put it before the |.")


def _check_comparisons(
    uses: Uses, formula: Formula, columns: dict[str, Column], measured: dict[str, MeasuredName]
) -> None:
    for name, text in uses.compared:
        column, levels = columns.get(name), []
        if isinstance(column, Levels):
            levels = column.names
        elif name in measured and measured[name].is_factor:
            levels = measured[name].variable.classes
        if text not in levels:
            known = f"Its levels are {listed(levels)}" if levels else "It has no levels"
            raise ModaError(f"The formula compares {name!r} with {text!r}. {known}.")
    bare = uses_of([Term(filter(is_bare, term.factors)) for term in formula.terms]).names
    if both := [name for name in uses.dates if name in bare or name in measured]:
        raise ModaError(
            f"The formula takes {both[0]!r} for dates in one place, and not in another."
        )


def _with_large_factors_absorbed(
    formula: Formula,
    columns: dict[str, Column],
    factors: Sequence[str],
    measured: dict[str, MeasuredName],
    can_absorb: bool,
) -> Formula:
    """Also refuses a formula with too many terms, before its matrix is made."""
    levels = {name: len(m.variable.classes) for name, m in measured.items() if m.is_factor}
    for name, column in columns.items():
        if isinstance(column, Levels):
            levels[name] = len(column.names)
        elif name in factors:
            levels[name] = len(np.unique(column))

    def width(term: Term) -> int:
        bare = Term([factor for factor in term.factors if is_bare(factor)])
        names = {*uses_of([bare]).names, *uses_of([term]).factors}
        return prod(max(levels.get(name, 2) - 1, 1) for name in names)

    large = [
        term
        for term in formula.terms
        if term.degree == 1 and is_bare(term.factors[0]) and width(term) > _MOST_SHOWN_LEVELS
    ]
    if can_absorb and large and sum(term.degree > 0 for term in formula.terms) > len(large):
        formula = formula.absorbing([t for t in large if not {*uses_of([t]).names} & {*measured}])
    if formula.absorbed and not can_absorb:
        raise ModaError("Only --family=linear absorbs fixed effects. Write C(name) before the |.")
    terms, rows = sum(map(width, formula.terms)), max(map(_length, columns.values()), default=0)
    if terms > MOST_TERMS or terms * rows > MOST_MATRIX_SIZE:
        raise ModaError(
            f"The formula has about {terms:,} coefficients, most of them in "
            f"{listed([max(formula.terms, key=width)])}. The limits are {MOST_TERMS}, and "
            f"{MOST_MATRIX_SIZE:,} in coefficients times rows. Under --family=linear, put a "
            "factor with many levels after a |."
        )
    return formula


def _drawn_for_all(labels: Sequence[Labels]) -> tuple[Draws, Bool[np.ndarray, " n"]]:
    """A variable may have been coded for only the first draws. Those are the others' first too."""
    draws = min(labels, key=len).draws
    return draws, np.all([np.isin(draws.rows, each.answered.draws.rows) for each in labels], 0)


def _check_grouping(grouping: Grouping) -> None:
    for groups in (grouping.clusters, *grouping.factors):
        if not (grouping.units is None or groups is None or is_nested(grouping.units, groups)):
            raise ModaError(
                "A --unit must lie in one --cluster, and in one level of a fixed effect."
            )
    if grouping.clusters is not None and not grouping.clusters.any():
        raise ModaError("All rows lie in one cluster, which shows no spread. Check --cluster.")
    further = sum(sorted(int(each.max()) + 1 for each in grouping.factors)[:-1])
    if further > MOST_FURTHER_LEVELS:
        raise ModaError(
            f"Beside the largest, the fixed effects have {further:,} levels. The limit is "
            f"{MOST_FURTHER_LEVELS:,}."
        )


def _some(rows: np.ndarray, left_out: dict[str, int]) -> np.ndarray:
    if not len(rows):
        reasons = "; ".join(f"{count:,} {reason}" for reason, count in left_out.items() if count)
        raise ModaError(f"No row is left for the regression: {reasons}.")
    return rows


def _is_missing(column: Column) -> Bool[np.ndarray, " rows"]:
    return column.codes == BLANK if isinstance(column, Levels) else np.isnan(column)


def _length(column: Column) -> int:
    return len(column.codes if isinstance(column, Levels) else column)


def _at(column: Column, rows: Int[np.ndarray, " kept"]) -> Column:
    if not isinstance(column, Levels):
        return column if len(rows) == len(column) else column[rows]
    codes = column.codes[rows]
    return Levels([column.names[n] for n in np.flatnonzero(np.bincount(codes))], renumbered(codes))
