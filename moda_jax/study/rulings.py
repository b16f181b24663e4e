"""The rows on which coders disagree, and the rulings that settle them."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from moda_jax.arrow import pc, take_rows
from moda_jax.errors import ModaError, listed
from moda_jax.io.tables.columns import column_key, has_columns, numbers_of, text_of, texts_of
from moda_jax.io.tables.frames import Data
from moda_jax.io.tables.reading import read_table
from moda_jax.io.tables.writing import without_formula_guards
from moda_jax.study.coders import RULING
from moda_jax.study.labels import Labels
from moda_jax.study.matching import as_typed, is_damaged_copy
from moda_jax.study.plans import ROW
from moda_jax.study.scheme import check_labels

_VARIABLE, _TEXT = "variable", "text"


def disagreements(
    labels: Sequence[Labels], table: pa.Table, text_columns: Sequence[str]
) -> pa.Table | None:
    """A line for each row and column of labels on which coders differ, with any ruling so far."""
    lines: dict[tuple[int, str], list[str]] = {}
    for each in labels:
        assert each.coding is not None
        for draw in np.flatnonzero(each.is_disputed):
            cells = [*each.coding.typed[:, draw], each.coding.rulings[draw]]
            lines[int(each.draws.rows[draw]), each.variable.column] = cells
    if not lines:
        return None
    keys = sorted(lines)
    rows = np.array([row for row, _ in keys])
    *coders, rulings = zip(*map(lines.__getitem__, keys), strict=True)
    columns = {ROW: rows + 1, _TEXT: _texts(table, rows, text_columns)}
    columns[_VARIABLE] = [column for _, column in keys]
    columns |= {f"coder_{number}": cells for number, cells in enumerate(coders, 1)}
    return pa.table(columns | {RULING: rulings})


def with_rulings(
    labels: Sequence[Labels], source: Data, table: pa.Table, text_columns: Sequence[str]
) -> list[Labels]:
    """The labels, with each ruling in place of its row's majority or mean."""
    needed = [ROW, _TEXT, _VARIABLE, RULING]
    sheet = read_table(source, needed)
    if not has_columns(sheet, needed):
        raise ModaError(
            f"--rulings takes the disagreements.csv that `adapt` wrote, with the columns "
            f"{listed(needed)}. This has {listed(sheet.column_names)}."
        )
    sheet = sheet.filter(pc.not_equal(pc.utf8_trim_whitespace(text_of(sheet, RULING)), ""))
    if not len(sheet):
        raise ModaError(
            f"The file given as --rulings has no {RULING!r} yet. Fill it in, and save it."
        )
    texts, names, rulings = (without_formula_guards(text_of(sheet, name)) for name in needed[1:])
    rows = _rows_of(numbers_of(sheet, ROW), texts, table, text_columns)
    keys = np.array([column_key(name) for name in names.to_pylist()])
    if len({*zip(rows, keys, strict=True)}) < len(rows):
        raise ModaError("--rulings has two rulings for one row and variable. Keep one.")
    if unknown := {*keys.tolist()} - {column_key(each.variable.column) for each in labels}:
        raise ModaError(f"--rulings names the variables {listed(unknown)}, which are not measured.")
    for key in {*keys.tolist()}:
        variables = [each.variable for each in labels if column_key(each.variable.column) == key]
        check_labels(variables, rulings.filter(keys == key), "the variable")
    owns = (keys == column_key(each.variable.column) for each in labels)
    return [
        _ruled(each, rows[own], rulings.filter(own)) for each, own in zip(labels, owns, strict=True)
    ]


def _ruled(labels: Labels, rows: np.ndarray, rulings: pa.Array) -> Labels:
    draw_of = {row: draw for draw, row in enumerate(labels.draws.rows.tolist())}
    if missing := [row + 1 for row in rows.tolist() if row not in draw_of]:
        raise ModaError(
            f"--rulings has the {ROW} {missing[0]}, which is not among the labelled rows."
        )
    return labels.ruled(np.array([draw_of[row] for row in rows.tolist()], int), rulings)


def _rows_of(
    row_ids: np.ndarray, texts: pa.Array, table: pa.Table, text_columns: Sequence[str]
) -> np.ndarray:
    """The table's rows, once the texts beside the rulings show that they have not moved."""
    if ((row_ids >= 1) & (row_ids <= len(table)) & (row_ids % 1 == 0)).all():
        rows = row_ids.astype(int) - 1
        held = without_formula_guards(_texts(table, rows, text_columns))
        is_same = np.array(as_typed(texts).to_pylist(), object) == as_typed(held).to_pylist()
        if (is_same | is_damaged_copy(texts, held)).all():
            return rows
    raise ModaError(
        f"The texts in --rulings are not those of their {ROW} in the table. Give the table in the "
        "order that it had when the disagreements were written."
    )


def _texts(table: pa.Table, rows: np.ndarray, text_columns: Sequence[str]) -> pa.Array:
    if has_columns(table, text_columns):
        return texts_of(take_rows(table, rows), text_columns)
    return pa.array([""] * len(rows), pa.large_string())
