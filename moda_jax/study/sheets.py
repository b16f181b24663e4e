"""The file of rows to label, on its way to the coders and back."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

from moda_jax.arrow import pc, take_rows
from moda_jax.errors import ModaError, listed
from moda_jax.io.tables.columns import (
    as_text,
    column_key,
    find_column,
    has_columns,
    numbers_of,
    text_of,
    texts_of,
    with_columns,
)
from moda_jax.io.tables.frames import Data
from moda_jax.io.tables.reading import read_table
from moda_jax.io.tables.writing import without_formula_guards
from moda_jax.shapes import Int
from moda_jax.stats.design import draw_order
from moda_jax.study.draws import Draws
from moda_jax.study.labels import Answers
from moda_jax.study.names import grouped_by

ROW, DRAW, PROBABILITY, PLAN = "row_id", "draw_order", "inclusion_probability", "sample_plan"

# Spreadsheets mangle some texts, such as those that look like dates. Wrong rows mangle most.
_MOST_CHANGED_TEXTS = 0.2


@dataclass(frozen=True)
class Plan:
    """All that is needed to draw a sample again. It stands in every row, so sorting is safe."""

    seed: int
    rows: int
    by: tuple[str, ...] = ()

    def __str__(self) -> str:
        by = f" by {' & '.join(self.by)}" if self.by else ""
        return f"seed {self.seed} of {self.rows} rows{by}"

    @staticmethod
    def parse(text: str) -> Plan | None:
        found = re.fullmatch(r"(?is)seed (\d{1,10}) of (\d{1,12}) rows(?: by (.+))?", text.strip())
        if not found:
            return None
        return Plan(int(found[1]), int(found[2]), tuple(found[3].split(" & ")) if found[3] else ())

    def strata(self, table: pa.Table) -> tuple[list[str], Int[np.ndarray, " rows"]]:
        return grouped_by(table, self.by) if self.by else (["all"], np.zeros(len(table), int))


@dataclass(frozen=True)
class Returned:
    """Sheets that have come back, in draw order, with an empty row for one that was deleted."""

    plan: Plan
    draws: Draws
    sheets: list[pa.Table]

    def answers(self, label_column: str) -> Answers:
        columns = (text_of(sheet, label_column, "label_column") for sheet in self.sheets)
        return Answers(self.draws, [*map(without_formula_guards, columns)], True, str(self.plan))


def sample_table(
    table: pa.Table, plan: Plan, draws: Draws, label_column: str, labels: Sequence[str]
) -> pa.Table:
    """The drawn rows. Labels that the table already holds are left out, so as to sway nobody."""
    drawn = draws.rows
    before = {ROW: drawn + 1, DRAW: np.arange(len(drawn)) + 1, label_column: pa.array(labels)}
    after = {PROBABILITY: draws.probabilities, PLAN: [str(plan)] * len(drawn)}
    if (position := find_column(table, label_column)) is not None:
        table = table.remove_column(position)
    joined = with_columns(take_rows(table, drawn), before | after)
    own, first = table.num_columns, len(before)
    return joined.select(
        [*range(own, own + first), *range(own), *range(own + first, joined.num_columns)]
    )


def with_added_columns(sample: pa.Table, sheet: pa.Table) -> pa.Table:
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
            if cells.type in (pa.string(), pa.large_string()):
                cells = without_formula_guards(cells)
            blank = pa.nulls(len(sample) - len(sheet), cells.type)
            sample = sample.add_column(position, name, pa.chunked_array([*cells.chunks, blank]))
            position += 1
    return sample


def read_samples(
    sources: Sequence[Data], table: pa.Table, text_columns: Sequence[str], label_column: str
) -> Returned:
    """Read one file per coder, and check that each was drawn from this table."""
    files = [Path(source).resolve() for source in sources if isinstance(source, str | Path)]
    if len(set(files)) < len(files):
        raise ModaError("--labels names a file twice. Give each coder's file once.")
    sheets = [read_table(source, [ROW, DRAW, PLAN, label_column]) for source in sources]
    plans = {plan for sheet in sheets for plan in _plans(sheet)}
    if len(plans) != 1:
        raise ModaError(
            f"The labels come from different samples: {listed(sorted(map(str, plans)))}. Give "
            "copies of one sample; `moda sample --extend` adds rows to it."
        )
    (plan,) = plans
    if plan.rows != len(table):
        raise ModaError(
            f"The sample was drawn from {plan.rows:,} rows, but the table has {len(table):,}. "
            "Give the table that it was drawn from, or pass these labels as --train_labels."
        )
    _, strata = plan.strata(table)
    order = draw_order(strata, plan.seed)
    draws = [_checked_draws(sheet, table, order, text_columns) for sheet in sheets]
    count = max(int(each.max()) for each in draws) + 1

    ordered = []
    for sheet, positions in zip(sheets, draws, strict=True):
        row_of_draw = np.full(count, -1)
        row_of_draw[positions] = np.arange(len(positions))
        ordered.append(sheet.take(pa.array(row_of_draw, mask=row_of_draw < 0)))
    return Returned(plan, Draws.stratified(strata, order[:count]), ordered)


def _plans(sheet: pa.Table) -> set[Plan]:
    if missing := [name for name in (ROW, DRAW, PLAN) if find_column(sheet, name) is None]:
        raise ModaError(
            f"This is not a file from `moda sample`: it lacks the columns {listed(missing)}, and "
            f"has {listed(sheet.column_names)}. Put a random sample's labels in the table's own "
            "label column, and pass any others as --train_labels."
        )
    plans = {
        plan for cell in text_of(sheet, PLAN).unique().to_pylist() if (plan := Plan.parse(cell))
    }
    if not plans:
        raise ModaError(f"The sample's {PLAN!r} column is empty or changed. Restore it.")
    return plans


def _checked_draws(
    sheet: pa.Table, table: pa.Table, order: np.ndarray, text_columns: Sequence[str]
) -> Int[np.ndarray, " n"]:
    """Each row's place in the draw."""
    draws, rows = numbers_of(sheet, DRAW) - 1, numbers_of(sheet, ROW) - 1
    if not np.isin(draws, np.arange(len(order))).all():
        raise ModaError(
            f"A row of the sample has no valid {DRAW!r}. Restore it, or delete the row."
        )
    draws = draws.astype(int)
    if len(np.unique(draws)) < len(draws):
        raise ModaError("A row is in the sample twice. Give each coder's labels a file of its own.")

    matches = np.array_equal(order[draws], rows)
    seen, due = (text_gists(each, text_columns) for each in (sheet, take_rows(table, order[draws])))
    if seen is not None and due is not None:
        # Saving in a legacy encoding loses all else.
        seen, due = (pc.replace_substring_regex(each, "[^a-z0-9]+", "") for each in (seen, due))
        matches &= pc.mean(pc.not_equal(seen, due)).as_py() <= _MOST_CHANGED_TEXTS
    if not matches:
        raise ModaError(
            "The sample's rows do not match the table's. Give the table in the order that it had "
            "when the sample was drawn, and sort the sample only with all its columns selected."
        )
    return draws


def is_sample(table: pa.Table) -> bool:
    return has_columns(table, (DRAW, PLAN))


def holds_labels(path: Path, label_column: str) -> bool:
    """Whether a file is a sample that somebody has started to label, or may have."""
    try:
        sheet = read_table(path, [DRAW, PLAN])
    except ModaError:
        return False
    if not is_sample(sheet):
        return False
    if find_column(sheet, label_column) is None:
        return True  # Its labels are under another name.
    return any(map(str.strip, text_of(sheet, label_column).to_pylist()))


def text_gists(table: pa.Table, text_columns: Sequence[str]) -> pa.Array | None:
    """Each text's letters and digits, which survive a spreadsheet; `None` if there are no texts."""
    if any(find_column(table, name) is None for name in text_columns):
        return None
    texts = pc.utf8_normalize(texts_of(table, text_columns), "NFKC")
    gists = pc.replace_substring_regex(pc.utf8_lower(texts), r"[^\pL\pN]+", "")
    # A text with neither, such as an emoji, stands for itself.
    return pc.if_else(pc.equal(gists, ""), texts, gists)
