"""Shares and means by group and by period, as tidy tables."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from scipy.special import ndtr

from moda_jax.errors import ModaError, listed
from moda_jax.estimands.clustering import ByCluster
from moda_jax.estimands.measurement import Measurement
from moda_jax.estimands.question import Question, Reply, labels_needed, left_out_warning, tidy
from moda_jax.estimands.tabulation import Cell, Partition, Tabulator, partition
from moda_jax.estimands.trends import FEWEST_LABELS, FEWEST_PERIODS
from moda_jax.io.tables.columns import column_key, text_of, with_columns
from moda_jax.stats.intervals import Interval, difference
from moda_jax.study.covariates import NO_WEIGHT, Levels, levels_of
from moda_jax.study.names import BLANK, MOST_GROUPS, groups_of, label_key, refuse_identifiers
from moda_jax.study.periods import Periods

ALL = "(all)"
MOST_CELLS = 20_000

# A cell's value in each column of --by, and then its period.
Key = tuple[str, ...]


class Found(NamedTuple):
    key: Key
    cell: Cell
    errors: ByCluster | None
    curve: np.ndarray | None


def tabulate(
    measurement: Measurement,
    by: Sequence[str],
    periods: Periods | None,
    references: Sequence[str],
    question: Question,
) -> Reply:
    """Every combination of `by`, each column alone and the whole table; in all, and by period."""
    table, names = measurement.table, [*by, *([periods.column] if periods else [])]
    if len({*map(column_key, names)}) < len(names):
        raise ModaError(f"--by and --time name a column twice: {listed(names)}. Give each once.")
    measured = {column_key(each.name) for each in measurement.variables}
    if wrong := [name for name in by if column_key(name) in measured]:
        raise ModaError(
            f"{wrong[0]!r} is measured, so only labelled rows show their group. Make it a term of "
            f"a --formula, as in 'outcome ~ 0 + {wrong[0]}'."
        )
    factors = [Levels(*groups_of(text_of(table, name, "by"))) for name in by]
    for factor in factors:
        refuse_identifiers(factor.names, len(table), MOST_GROUPS, "groups", "by")
    ids = {
        flag: levels_of(table, name, flag).codes
        for flag, name in (("unit", question.unit), ("cluster", question.cluster))
        if name
    }
    reasons = {f"lack {getattr(question, flag)!r}": codes == BLANK for flag, codes in ids.items()}
    if question.weights is not None:
        reasons["have a weight of 0"] = question.weights <= NO_WEIGHT
    rows = np.flatnonzero(~np.any([np.zeros(len(table), bool), *reasons.values()], 0))
    left_out = {reason: int(each.sum()) for reason, each in reasons.items() if each.any()}
    if not len(rows):
        raise ModaError(f"No row is left. {left_out_warning(left_out)}")

    crossings = dict.fromkeys([(), *((n,) for n in range(len(by))), tuple(range(len(by)))])
    partitions: list[tuple[Partition, Partition | None]] = []
    for used in crossings:
        own = [f if n in used else None for n, f in enumerate(factors)]
        over_time = None
        if periods:
            over_time = partition(
                [*own, periods.levels], rows[periods.levels.codes[rows] != BLANK], ALL
            )
        partitions.append((partition([*own, *[None] * bool(periods)], rows, ALL), over_time))
    if (cells := sum(len(p.keys) for pair in partitions for p in pair if p)) > MOST_CELLS:
        raise ModaError(
            f"These groups and periods make {cells:,} cells, and the limit is {MOST_CELLS:,}. Give "
            "--time a longer period, or --by fewer columns."
        )

    estimates, gaps, found = [], [], []
    for number in range(len(measurement.labels)):
        tabulator = Tabulator(measurement, number, question, ids)
        found = [each for pair in partitions for each in _found(tabulator, *pair, periods)]
        estimates.append(_estimates(found, names, tabulator, question, periods is not None))
        if by:
            chosen = _references(by, factors, references)
            gaps.append(_differences(found, names, chosen, tabulator, question))
    tables = {"estimates": pa.concat_tables(estimates)}
    if by and len(differences := pa.concat_tables(gaps, promote_options="default")):
        tables["differences"] = differences
    facts = {
        "by": tables["estimates"].column_names[1 : 1 + len(by)],
        "time": periods and tables["estimates"].column_names[1 + len(by)],
        "period": periods and periods.period,
        "starts": periods
        and dict(zip(periods.levels.names, map(str, periods.starts), strict=True)),
        "variables": [each.name for each in measurement.variables],
        "rows": len(rows),
        "labelled": found[0].cell.labelled,
        "left_out": left_out,
        "lone_clusters": int(sum(np.isinf(each.cell.of_table).any() for each in found)),
        "units": len(np.unique(ids["unit"][rows])) if "unit" in ids else None,
        "clusters": len(np.unique(ids["cluster"][rows])) if "cluster" in ids else None,
    }
    return Reply(tables, facts, [*_warnings(found, left_out, periods)])


def _found(
    tabulator: Tabulator, whole: Partition, over_time: Partition | None, periods: Periods | None
) -> Iterator[Found]:
    """Each group in all, and then its periods."""
    by_group: dict[Key, list[Found]] = {}
    if over_time and periods:
        curves = tabulator.curves(over_time, periods)
        for key, (cell, _), curve in zip(
            over_time.keys, tabulator.cells(over_time), curves, strict=True
        ):
            by_group.setdefault(key[:-1], []).append(Found(key, cell, None, curve))
    for key, cell in zip(whole.keys, tabulator.cells(whole), strict=True):
        yield Found(key, *cell, None)
        yield from by_group.get(key[:-1], ())


def _estimates(
    found: Sequence[Found],
    names: Sequence[str],
    tabulator: Tabulator,
    question: Question,
    has_time: bool,
) -> pa.Table:
    def column(values: Any) -> Any:
        """From a value or a row of values for each cell, to one for each term and cell."""
        return np.broadcast_to(np.array(values).T, (len(tabulator.terms), len(found))).ravel()

    cells = Cell(*map(column, zip(*(each.cell for each in found), strict=True)))
    error = (cells.high - cells.low) / 2 / question.quantile
    columns = {"estimate": cells.estimate, "std_error": error, "low": cells.low, "high": cells.high}
    columns |= {"p": np.full(len(error), np.nan), "rows": cells.rows, "labelled": cells.labelled}
    columns |= {"labels_only": cells.labels_only, "uncorrected": cells.uncorrected}
    if has_time:
        blank = np.full((3, len(tabulator.terms)), np.nan)
        curves = np.stack([blank if each.curve is None else each.curve for each in found], 1)
        columns |= dict(
            zip(("smooth", "smooth_low", "smooth_high"), map(column, curves), strict=True)
        )
    if question.width is not None:
        wanted = np.full(len(error), (question.width / 2 / question.quantile) ** 2)
        of_table = np.minimum(cells.of_table, error**2)
        columns["labels_for_width"] = labels_needed(
            wanted, error**2 - of_table, of_table, cells.labelled, cells.rows
        )
    return _with_keys(tabulator, [each.key for each in found], names, columns)


def _with_keys(
    tabulator: Tabulator, keys: Sequence[Key], names: Sequence[str], columns: dict[str, Any]
) -> pa.Table:
    """A row for each term and key. A column of the user's never takes the name of one of these."""
    repeated = [*keys] * len(tabulator.terms)
    own = {"term": np.repeat(tabulator.terms, len(keys)), **columns}
    own["variable"] = [tabulator.variable.name] * len(repeated)
    cells = [pa.array([key[n] for key in repeated], pa.string()) for n in range(len(names))]
    if not names:
        return tidy(own)
    figures = tidy(own)
    table = with_columns(pa.table(cells, [*names]), dict(zip(own, figures.columns, strict=True)))
    return table.select([len(names), *range(len(names)), *range(len(names) + 1, table.num_columns)])


def _references(by: Sequence[str], factors: Sequence[Levels], given: Sequence[str]) -> Key:
    """Each column's reference value: one that is given, or else its commonest."""
    wanted, chosen = {label_key(name): name for name in given}, []
    for names, codes in factors:
        named = [name for name in names if label_key(name) in wanted]
        if len(named) > 1:
            raise ModaError(f"--reference names {listed(named)}. Give one value for each column.")
        chosen.append(named[0] if named else names[np.bincount(codes).argmax()])
    if unknown := wanted.keys() - {*map(label_key, chosen)}:
        raise ModaError(
            f"--reference names {listed(wanted[key] for key in unknown)}, which is no value of "
            f"{listed(by)}. Those are {listed(name for each in factors for name in each.names)}."
        )
    return tuple(chosen)


def _differences(
    found: Sequence[Found],
    names: Sequence[str],
    reference: Key,
    tabulator: Tabulator,
    question: Question,
) -> pa.Table:
    """Each group less the reference, in all periods together."""
    count = len(reference)
    cells = {f.key[:count]: f for f in found if f.cell.labelled and {*f.key[count:]} <= {ALL}}
    bases = {
        key: tuple(ALL if own == ALL else base for own, base in zip(key, reference, strict=True))
        for key in cells
    }
    bases = {key: base for key, base in bases.items() if base != key and base in cells}

    def interval(key: Key, term: int) -> Interval:
        return Interval(*(float(each[term]) for each in cells[key].cell[:3]))

    def correlations(key: Key, base: Key) -> np.ndarray:
        own, other = cells[key].errors, cells[base].errors
        return own.opposition(other) if own and other else np.zeros(len(tabulator.terms))

    opposed = {key: correlations(key, base) for key, base in bases.items()}
    gaps = [
        difference(interval(key, term), interval(base, term), opposed[key][term])
        for term in range(len(tabulator.terms))
        for key, base in bases.items()
    ]
    estimate, low, high = np.array([(each.estimate, *each.ends) for each in gaps]).reshape(-1, 3).T
    towards_zero = np.where(estimate > 0, estimate - low, high - estimate) / question.quantile
    columns = {
        "reference": pa.array(
            [" / ".join(v for v in base if v != ALL) for base in bases.values()]
            * len(tabulator.terms),
            pa.string(),
        ),
        "estimate": estimate,
        "std_error": (high - low) / 2 / question.quantile,
        "low": low,
        "high": high,
        "p": 2 * ndtr(-abs(estimate) / np.maximum(towards_zero, 1e-100)),
    }
    return _with_keys(tabulator, [*bases], names[:count], columns)


def _warnings(
    found: Sequence[Found], left_out: dict[str, int], periods: Periods | None
) -> Iterator[str]:
    if left_out:
        yield left_out_warning(left_out)
    if periods and (undated := int((periods.levels.codes == BLANK).sum())):
        yield f"{undated:,} rows have no date. They count in the totals, and in no period."
    in_all = [each for each in found if not periods or each.key[-1] == ALL]

    def named(groups: Sequence[Key]) -> str:
        return listed(
            dict.fromkeys(" / ".join(key[: len(key) - bool(periods)]) or ALL for key in groups), 5
        )

    if unlabelled := [each.key for each in in_all if not each.cell.labelled]:
        yield (
            f"No estimate for {named(unlabelled)}, where no row is labelled. `moda sample --by` "
            "gives every group its own labels."
        )
    if periods and (bare := [f.key for f in found if f.key[-1] != ALL and f.curve is None]):
        yield (
            f"No curve for {named(bare)}: a curve needs {FEWEST_LABELS} labels, in "
            f"{FEWEST_PERIODS} periods or more."
        )
