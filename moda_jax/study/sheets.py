"""Reading the sheets that coders have filled in, and checking that they are the random draw."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from moda_jax.errors import ModaError
from moda_jax.io.tables.columns import column_key, has_columns, text_of, without_columns
from moda_jax.io.tables.frames import Data
from moda_jax.io.tables.reading import read_table
from moda_jax.io.tables.writing import without_formula_guards
from moda_jax.shapes import Int
from moda_jax.stats.design import cluster_order, draw_order, random_numbers
from moda_jax.stats.rounds import Rounds
from moda_jax.study.coders import CODER, RULING, has_labels, lines_by_coder, typed_labels
from moda_jax.study.draws import Draws
from moda_jax.study.labels import Answers
from moda_jax.study.plans import (
    DRAW,
    NOTES,
    PLAN,
    PROBABILITY,
    ROW,
    Drawn,
    Plan,
    places_in,
    plan_of,
    the_only,
)
from moda_jax.study.round_records import RECORD, extended_apart, read_rounds
from moda_jax.study.rows import rows_by_id, rows_with_content


def read_sheet(
    source: Data, label_columns: Sequence[str], id_column: str | None = None
) -> pa.Table:
    return read_table(source, [ROW, DRAW, PLAN, *label_columns, id_column])


def answers_in(sheets: Sequence[pa.Table], drawn: Drawn, label_columns: Sequence[str]) -> Answers:
    """What each coder of each sheet typed. The row of a line that was deleted is blank."""
    by_coder, rulings = [], []
    for sheet in sheets:
        draws = places_in(sheet, DRAW, drawn.plan)
        coders = lines_by_coder(sheet, draws)
        # Lines that nobody has begun are no coder's.
        begun = {n: own for n, own in coders.items() if has_labels(sheet.take(own), label_columns)}
        for name, lines in (begun or coders).items():
            line_of_draw = np.full(len(drawn.draws), -1)
            line_of_draw[draws[lines]] = lines
            own = sheet.take(pa.array(line_of_draw, mask=line_of_draw < 0))
            (rulings if name == RULING and len(begun) > 1 else by_coder).append(own)
    cells, ruled = (
        {name: [typed_labels(each, name) for each in own] for name in label_columns}
        for own in (by_coder, rulings)
    )
    plan = str(replace(drawn.plan, checksum=None))
    return Answers(
        drawn.draws,
        cells,
        "skipped above the last label",
        plan,
        cluster_column=drawn.plan.cluster,
        rounds=drawn.rounds,
        rulings=ruled,
    )


def sample_in(
    sheets: Sequence[pa.Table],
    table: pa.Table,
    text_columns: Sequence[str],
    label_columns: Sequence[str],
    id_column: str | None = None,
) -> Drawn:
    """Find the sheets' rows in the table, and check that they are the plan's random draw."""
    plans = [plan_of(sheet) for sheet in sheets]
    plan = the_only(plans)
    if plan.rows != len(table):
        raise ModaError(
            f"The sample was drawn from {plan.rows:,} rows, but the table has {len(table):,}. "
            "Give the table that it was drawn from, or pass these labels as --train_labels."
        )
    places = [(places_in(each, DRAW, plan), places_in(each, ROW, plan)) for each in sheets]
    count = max(int(numbers.max()) for numbers, _ in places) + 1
    recorded, rows = np.full(count, -1), np.full(count, -1)
    for sheet, own_plan, (draws, row_ids) in zip(sheets, plans, places, strict=True):
        for lines in lines_by_coder(sheet, draws).values():
            lines = lines[np.argsort(draws[lines])]
            numbers, positions = draws[lines], row_ids[lines]
            if len(np.unique(positions)) < len(positions):
                raise _not_as_drawn()
            if ((recorded[numbers] >= 0) & (recorded[numbers] != positions)).any():
                raise extended_apart() if plan.is_targeted and len(sheets) > 1 else _not_as_drawn()
            copied = _copied_columns(sheet.take(lines), label_columns)
            if id_column:
                found = rows_by_id(copied, table, id_column, text_columns)
            else:
                content, checksum = without_columns(table, label_columns), own_plan.checksum
                found = rows_with_content(copied, content, positions, checksum, text_columns)
            recorded[numbers] = positions
            rows[numbers] = np.where(rows[numbers] < 0, found, rows[numbers])
    if not plan.is_targeted:
        return _drawn_at_random(plan, table, rows, recorded)
    rounds = rounds_in([each for each, own in zip(sheets, plans, strict=True) if own.is_targeted])
    return _drawn_in_rounds(plan, table, rows, recorded, rounds)


def rounds_in(sheets: Sequence[pa.Table]) -> Rounds:
    """Those that copies of a targeted sample record."""
    if not all(has_columns(each, [RECORD]) for each in sheets):
        raise ModaError(
            f"The sample is targeted, and has lost its column {RECORD!r}, which holds the rows' "
            "chances. Restore it."
        )
    cells = [cell for each in sheets for cell in text_of(each, RECORD).to_pylist()]
    draws, rows = (
        np.concatenate([places_in(each, name, plan_of(each)) for each in sheets])
        for name in (DRAW, ROW)
    )
    return read_rounds(cells, draws, rows)


def _drawn_in_rounds(
    plan: Plan,
    table: pa.Table,
    rows: Int[np.ndarray, " n"],
    recorded: Int[np.ndarray, " n"],
    rounds: Rounds,
) -> Drawn:
    """`rows` are where the `recorded` rows are now."""
    if len(rounds.of_row) < len(rows):
        raise extended_apart()
    strata, is_unmoved = plan.strata(table)[1], np.array_equal(rows, recorded)
    if len(np.unique(rows)) < len(rows):
        raise _not_as_drawn()
    if is_unmoved:
        numbers = random_numbers(strata, draw_order(strata, plan.seed))[rows]
        own = rounds.chances[np.arange(len(rows)), rounds.of_row]
        if not np.allclose(rounds.reaches * own, numbers, rtol=1e-3, atol=0):
            raise _not_as_drawn()
    return Drawn(plan, Draws.in_rounds(strata, rows, rounds), rounds, is_unmoved)


def _drawn_at_random(
    plan: Plan, table: pa.Table, rows: Int[np.ndarray, " n"], recorded: Int[np.ndarray, " n"]
) -> Drawn:
    """`rows` are where the `recorded` rows are now. Both are -1 for a line that was deleted."""
    count = len(rows)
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
    return Drawn(plan, draws, follows_seed=follows_seed)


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
    own = (ROW, DRAW, PROBABILITY, PLAN, NOTES, RECORD, CODER)
    rest = without_columns(sheet, [*own, *label_columns])
    renamed = {f"input_{name}": name for name in own}
    names = without_formula_guards(pa.array(rest.column_names, pa.string())).to_pylist()
    return rest.rename_columns([renamed.get(column_key(name), name) for name in names])
