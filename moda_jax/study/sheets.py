"""The file of rows to label, on its way to the coders and back."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from moda_jax.arrow import is_text, pc, take_rows
from moda_jax.errors import ModaError, listed
from moda_jax.io.tables.cells import as_text
from moda_jax.io.tables.columns import (
    column_key,
    find_column,
    has_columns,
    numbers_of,
    text_of,
    with_columns,
    without_columns,
)
from moda_jax.io.tables.frames import Data
from moda_jax.io.tables.reading import read_table
from moda_jax.io.tables.writing import without_formula_guards
from moda_jax.shapes import Int
from moda_jax.stats.design import cluster_order, draw_order
from moda_jax.study.covariates import ids_of
from moda_jax.study.draws import Draws
from moda_jax.study.labels import Answers
from moda_jax.study.names import grouped_by
from moda_jax.study.row_keys import ROW_KEY
from moda_jax.study.rows import rows_by_id, rows_with_content

ROW, DRAW, PROBABILITY, PLAN = "row_id", "draw_order", "inclusion_probability", "sample_plan"
NOTES = "notes"


@dataclass(frozen=True)
class Plan:
    """How a sample was drawn. It stands in every row of the sheet, so sorting is safe.

    Attributes:
        rows: The size of the table.
        by: The columns whose groups are the strata.
        checksum: The table's `checksum_of_texts`. It is no part of what makes two samples one.
        is_resorted: Whether the sample was extended after the table was sorted anew, so that its
            rows no longer follow from the seed.
        cluster: The column whose groups were drawn whole, if any.
    """

    seed: int
    rows: int
    by: tuple[str, ...] = ()
    checksum: str | None = field(default=None, compare=False)
    is_resorted: bool = False
    cluster: str | None = None

    def __str__(self) -> str:
        texts = f" (texts {self.checksum})" if self.checksum else ""
        by = f" by {' & '.join(self.by)}" if self.by else ""
        whole = f" (clusters {self.cluster})" if self.cluster else ""
        rows = f"{self.rows} {'re-sorted ' * self.is_resorted}rows"
        return f"seed {self.seed} of {rows}{texts}{whole}{by}"

    @staticmethod
    def parse(text: str) -> Plan | None:
        pattern = (
            r"seed (\d{1,10}) of (\d{1,12}) (re-sorted )?rows(?: \(texts (\w+)\))?"
            r"(?: \(clusters (.+?)\))?(?: by (.+))?"
        )
        if not (found := re.fullmatch(pattern, text.strip(), re.IGNORECASE | re.DOTALL)):
            return None
        seed, rows, resorted, checksum, cluster, by = found.groups()
        columns = tuple(by.split(" & ")) if by else ()
        checksum = checksum and checksum.lower()
        return Plan(int(seed), int(rows), columns, checksum, bool(resorted), cluster)

    def strata(self, table: pa.Table) -> tuple[list[str], Int[np.ndarray, " rows"]]:
        return grouped_by(table, self.by) if self.by else (["all"], np.zeros(len(table), int))

    def clusters(self, table: pa.Table) -> Int[np.ndarray, " rows"] | None:
        return ids_of(table, self.cluster, "cluster") if self.cluster else None


@dataclass(frozen=True)
class Returned:
    """Sheets that have come back, in draw order, with an empty row for one that was deleted.

    `follows_seed` says that the table is in the order in which the plan's seed gives these rows.
    """

    plan: Plan
    draws: Draws
    sheets: list[pa.Table]
    follows_seed: bool

    def answers(self, label_columns: Sequence[str]) -> Answers:
        cells = {name: [typed_labels(each, name) for each in self.sheets] for name in label_columns}
        plan = str(replace(self.plan, checksum=None))
        blanks, cluster = "skipped above the last label", self.plan.cluster
        return Answers(self.draws, cells, blanks, plan, cluster_column=cluster)


def typed_labels(sheet: pa.Table, column: str) -> pa.Array:
    return without_formula_guards(text_of(sheet, column, "label_column"))


def sample_table(
    shown: pa.Table,
    plan: Plan,
    draws: Draws,
    to_fill_in: Sequence[str],
    earlier: pa.Table | None,
    keys: Sequence[str] | None,
) -> pa.Table:
    """The drawn rows of the `shown` columns, and then those that coders fill in.

    What they have typed in an `earlier` sheet, whose rows are the first here, is copied.
    `keys` are the rows' `row_keys`.
    """
    drawn, typed = draws.rows, {}
    for name in to_fill_in:
        cells = typed_labels(earlier, name) if earlier and has_columns(earlier, [name]) else None
        cells = [] if cells is None else cells.to_pylist()
        typed[name] = pa.array(cells + [""] * (len(drawn) - len(cells)))
    before = {ROW: drawn + 1, DRAW: np.arange(len(drawn)) + 1}
    after = typed | {PROBABILITY: draws.probabilities, PLAN: [str(plan)] * len(drawn)}
    after |= {ROW_KEY: keys} if keys else {}
    joined = with_columns(take_rows(shown, drawn), before | after)
    own, first = shown.num_columns, len(before)
    joined = joined.select(
        [*range(own, own + first), *range(own), *range(own + first, joined.num_columns)]
    )
    return joined if earlier is None else _with_added_columns(joined, earlier)


def _with_added_columns(sample: pa.Table, sheet: pa.Table) -> pa.Table:
    """Copy the columns that coders added to the sample's first rows, each after its neighbour."""
    names = without_formula_guards(pa.array(sheet.column_names)).to_pylist()
    own = Counter(map(column_key, sample.column_names))
    position = 0
    for name, cells in zip(names, sheet.columns, strict=True):
        key = column_key(name)
        if own[key]:
            own[key] -= 1
            position = [*map(column_key, sample.column_names)].index(key) + 1
        elif key or pc.any(pc.not_equal(as_text(cells), "")).as_py():
            if is_text(cells):
                cells = without_formula_guards(cells)
            blank = pa.nulls(len(sample) - len(sheet), cells.type)
            sample = sample.add_column(position, name, pa.chunked_array([*cells.chunks, blank]))
            position += 1
    return sample


def read_samples(
    sheets: Sequence[pa.Table],
    table: pa.Table,
    text_columns: Sequence[str],
    label_columns: Sequence[str],
    id_column: str | None = None,
) -> Returned:
    """Find each coder's rows in the table, and check that they are the plan's random draw."""
    plans = [plan_of(sheet) for sheet in sheets]
    plan = _the_only(plans)
    if plan.rows != len(table):
        raise ModaError(
            f"The sample was drawn from {plan.rows:,} rows, but the table has {len(table):,}. "
            "Give the table that it was drawn from, or pass these labels as --train_labels."
        )
    places = [_places_of(sheet, plan) for sheet in sheets]
    count = max(int(numbers.max()) for numbers, _ in places) + 1
    recorded, rows, ordered = np.full(count, -1), np.full(count, -1), []
    for sheet, own_plan, (numbers, positions) in zip(sheets, plans, places, strict=True):
        by_draw = np.argsort(numbers)
        sheet, numbers, positions = sheet.take(by_draw), numbers[by_draw], positions[by_draw]
        if ((recorded[numbers] >= 0) & (recorded[numbers] != positions)).any():
            raise _not_as_drawn()
        copied = _copied_columns(sheet, label_columns)
        if id_column:
            found = rows_by_id(copied, table, id_column, text_columns)
        else:
            content = without_columns(table, label_columns)
            found = rows_with_content(copied, content, positions, own_plan.checksum, text_columns)
        recorded[numbers], rows[numbers] = (
            positions,
            np.where(rows[numbers] < 0, found, rows[numbers]),
        )
        in_sheet = np.full(count, -1)
        in_sheet[numbers] = np.arange(len(numbers))
        ordered.append(sheet.take(pa.array(in_sheet, mask=in_sheet < 0)))

    (_, strata), clusters = plan.strata(table), plan.clusters(table)
    if clusters is None:
        order = draw_order(strata, plan.seed)[:count]
    else:
        order = cluster_order(strata, clusters, plan.seed)[:count]
    present = recorded >= 0
    is_unmoved = np.array_equal(rows, recorded)
    follows_seed = is_unmoved and np.array_equal(order[present], recorded[present])
    if follows_seed:
        rows = order
    elif (clusters is not None and (clusters[rows] != clusters[order])[present].any()) or (
        clusters is None
        and not plan.is_resorted
        and (is_unmoved or not plan.by)
        and (order != recorded)[present].any()
    ):
        raise _not_as_drawn()
    elif not present.all():
        raise ModaError(
            f"Rows were deleted from the sample ({DRAW} {np.argmin(present) + 1}), and the table "
            "has been sorted anew, so they cannot be found. Put them back, with no label."
        )
    elif len(np.unique(rows)) < count or not _has_planned_sizes(strata[rows], strata[order]):
        raise _not_as_drawn()
    draws = replace(Draws.stratified(strata, rows), clusters=clusters)
    return Returned(plan, draws, ordered, follows_seed)


def _has_planned_sizes(drawn: Int[np.ndarray, " n"], planned: Int[np.ndarray, " n"]) -> bool:
    """Whether each stratum has as many drawn rows as the plan gives it, to within one."""
    size = max(drawn.max(), planned.max()) + 1
    return bool(abs(np.bincount(drawn, None, size) - np.bincount(planned, None, size)).max() <= 1)


def _not_as_drawn() -> ModaError:
    return ModaError(
        f"The sample's {ROW!r} and {DRAW!r} do not match the draw. Sort the sample only with all "
        "its columns selected, add no rows by hand, and keep the table's groups as they were."
    )


def _copied_columns(sheet: pa.Table, label_columns: Sequence[str]) -> pa.Table:
    """The sheet without Moda's own columns, and with the table's under their own names again."""
    own = (ROW, DRAW, PROBABILITY, PLAN, NOTES)
    rest = without_columns(sheet, [*own, *label_columns])
    renamed = {f"input_{name}": name for name in own}
    names = without_formula_guards(pa.array(rest.column_names, pa.string())).to_pylist()
    return rest.rename_columns([renamed.get(column_key(name), name) for name in names])


def _places_of(sheet: pa.Table, plan: Plan) -> tuple[Int[np.ndarray, " n"], Int[np.ndarray, " n"]]:
    """Each row's place in the draw, and the place that it had in the table, both from 0."""
    places = []
    for name in (DRAW, ROW):
        numbers = numbers_of(sheet, name) - 1
        if not ((numbers >= 0) & (numbers < plan.rows) & (numbers % 1 == 0)).all():
            raise ModaError(
                f"A row of the sample has no valid {name!r}. Restore it, or delete the row."
            )
        if len(np.unique(numbers)) < len(numbers):
            raise ModaError(
                "A row is in the sample twice. Give each coder's labels a file of its own."
            )
        places.append(numbers.astype(int))
    return places[0], places[1]


def _the_only(plans: Sequence[Plan]) -> Plan:
    if len({*plans}) > 1:
        raise ModaError(
            f"The labels come from different samples: {listed(sorted({*map(str, plans)}))}. Give "
            "copies of one sample; `moda sample --extend` adds rows to it."
        )
    return plans[0]


def plan_of(sheet: pa.Table) -> Plan:
    if missing := [name for name in (ROW, DRAW, PLAN) if find_column(sheet, name) is None]:
        raise ModaError(
            f"This is not a file from `moda sample`: it lacks the columns {listed(missing)}, and "
            f"has {listed(sheet.column_names)}. Join a random sample's labels to the table with "
            "--id_column, and pass any others as --train_labels."
        )
    if not (plans := [*filter(None, map(Plan.parse, text_of(sheet, PLAN).unique().to_pylist()))]):
        raise ModaError(f"The sample's {PLAN!r} column is empty or changed. Restore it.")
    return _the_only(plans)


def read_sheet(
    source: Data, label_columns: Sequence[str], id_column: str | None = None
) -> pa.Table:
    return read_table(source, [ROW, DRAW, PLAN, *label_columns, id_column])


def is_sample(table: pa.Table) -> bool:
    return has_columns(table, (DRAW, PLAN))
