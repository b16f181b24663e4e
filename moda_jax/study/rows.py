"""Finding the table's row that a label belongs to, by its content or by its id."""

from __future__ import annotations

import zlib
from collections import Counter
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from moda_jax.arrow import in_batches, pc, take_rows
from moda_jax.errors import ModaError, listed
from moda_jax.io.tables.cells import as_text
from moda_jax.io.tables.columns import column_key, has_columns, text_of, texts_of
from moda_jax.io.tables.writing import without_formula_guards
from moda_jax.shapes import Int
from moda_jax.study.matching import (
    FORMS_OF_TEXT,
    as_id,
    as_typed,
    is_damaged_copy,
    rows_equal_to,
    unguarded_texts,
)
from moda_jax.study.row_keys import ROW_KEY, cell_hashes, cells_in_key
from moda_jax.text.vocabulary import positions_in


def checksum_of_texts(table: pa.Table, columns: Sequence[str]) -> str:
    """A checksum of all the texts in their order, which says whether a table is as it was."""
    checksum = 0
    for batch in in_batches(table):
        texts = texts_of(batch, columns)
        lines = pa.LargeListArray.from_arrays([0, len(texts)], texts)
        joined = pc.binary_join(lines, pa.scalar("\0", texts.type))[0].as_buffer()
        checksum = zlib.crc32(b"\0", zlib.crc32(joined, checksum))
    return f"{checksum:08x}"


def rows_by_id(
    sheet: pa.Table, table: pa.Table, id_column: str, text_columns: Sequence[str]
) -> Int[np.ndarray, " n"]:
    """Join by id. Ids that were only row numbers go stale, which any texts beside them show."""
    if not has_columns(sheet, [id_column]):
        raise ModaError(
            f"The labels have no column {id_column!r}. Their columns are "
            f"{listed(sheet.column_names)}. Check --id_column."
        )
    rows = _rows_with_ids(without_formula_guards(text_of(sheet, id_column)), table, id_column)
    if has_columns(sheet, text_columns) and has_columns(table, text_columns):
        in_sheet, in_table = (
            unguarded_texts(sheet, text_columns),
            unguarded_texts(take_rows(table, rows), text_columns),
        )
        differing = in_sheet.filter(
            pc.and_not(pc.not_equal(in_sheet, in_table), is_damaged_copy(in_sheet, in_table))
        )
        elsewhere = rows_equal_to(differing, table, text_columns, [as_typed], "text_column")
        if wrong := [number for number, others in enumerate(elsewhere) if len(others)]:
            raise ModaError(
                f"The ids in {id_column!r} lead {len(wrong):,} labels away from the rows that have "
                f"their texts, such as {listed([differing[wrong[0]].as_py()])}. Check --id_column."
            )
    return rows


def _rows_with_ids(ids: pa.Array, table: pa.Table, id_column: str) -> Int[np.ndarray, " n"]:
    """The one row with each id. `7`, `007` and `7.0` are one id, unless the table has both."""
    found = rows_equal_to(ids, table, [id_column], [as_typed, as_id], "id_column")
    for count, problem in ((0, "is in no row"), (2, "is in several rows")):
        if wrong := [n for n, rows in enumerate(found) if min(len(rows), 2) == count]:
            raise ModaError(
                f"The id of {len(wrong):,} of the labels {problem} of the table's {id_column!r}: "
                f"{listed(ids.take(wrong).to_pylist(), 3)}. Check --id_column, and that no "
                "spreadsheet has rounded long ids."
            )
    return np.array([rows[0] for rows in found], int)


def _refuse_swapped_texts(in_sheet: pa.Array, in_table: pa.Array) -> None:
    """Refuse labels that stand beside the text of another labelled row than their own."""
    differs = pc.and_(pc.not_equal(in_sheet, in_table), pc.not_equal(in_sheet, ""))
    swapped = in_sheet.filter(pc.and_(differs, pc.is_in(in_sheet, in_table.filter(differs))))
    if len(swapped):
        raise ModaError(
            f"{len(swapped):,} labels stand beside the text of another row, such as "
            f"{listed(swapped[:1].to_pylist())}. Undo the last sort, and sort the sample only with "
            "all its columns selected."
        )


def rows_with_content(
    sheet: pa.Table,
    table: pa.Table,
    recorded: Int[np.ndarray, " n"],
    checksum: str | None,
    text_columns: Sequence[str],
) -> Int[np.ndarray, " n"]:
    """Where each row of a sample is in the table now, which may have been sorted since.

    Args:
        sheet: The sample's copies of the table's columns, and any that coders added.
        table: The table, without its label column.
        recorded: Where the rows were when they were drawn.
        checksum: The table's `checksum_of_texts` at that time, if the sample has one.
    """

    def is_unchanged() -> bool:
        named = [text_columns] * has_columns(table, text_columns)
        options = (*named, *([name] for name in columns_by_size(table)))
        return checksum is not None and any(
            checksum_of_texts(table, columns) == checksum for columns in options
        )

    # A sheet that coders stripped of its texts has only positions to go by.
    if (columns := _identifying_columns(sheet, table, text_columns)) is None:
        if checksum is None or is_unchanged():
            return recorded
        raise ModaError(
            "The table's texts or their order have changed, and the sample has no texts to find "
            "its rows by. Give the table as it was, or put the sample's text column back."
        )
    in_sheet, in_table = (
        unguarded_texts(sheet, columns[0]),
        unguarded_texts(take_rows(table, recorded), columns[1]),
    )
    # If a few texts fill the sample, another order of the table could show the same ones.
    texts_identify_rows = checksum is None or 2 * len(in_sheet.unique()) > len(in_sheet)
    if in_sheet.equals(in_table) and texts_identify_rows:
        return recorded
    # The table is as it was, so a spreadsheet or a coder has changed the sheet's texts.
    if is_unchanged():
        _refuse_swapped_texts(in_sheet, in_table)
        if texts_identify_rows:
            return recorded
        found = rows_equal_to(in_table, table, columns[1], [as_typed], "text_column")
        return _one_each(found, sheet, table, in_sheet, recorded, prefer_recorded=True)

    # The table has changed, or may have. If no sampled row has moved, damaged texts do no harm.
    found = rows_equal_to(in_sheet, table, columns[1], FORMS_OF_TEXT, "text_column")
    in_place = np.array([row in rows for row, rows in zip(recorded, found, strict=True)])
    if (
        texts_identify_rows
        and in_place.mean() >= 0.5
        and (in_place | is_damaged_copy(in_sheet, in_table)).all()
    ):
        return recorded
    if gone := [number for number, rows in enumerate(found) if not len(rows)]:
        raise _missing_rows_error(in_sheet.take(gone), recorded[gone])
    rows = _one_each(found, sheet, table, in_sheet, recorded)
    if checksum is None and np.isin(rows, recorded).all():
        _refuse_swapped_texts(in_sheet, in_table)
    return rows


def _identifying_columns(
    sheet: pa.Table, table: pa.Table, text_columns: Sequence[str]
) -> tuple[Sequence[str], Sequence[str]] | None:
    """The columns that hold the texts, in the sheet and in the table, whatever their names."""
    if has_columns(sheet, text_columns) and has_columns(table, text_columns):
        return text_columns, text_columns
    fallback = text_columns if has_columns(table, text_columns) else columns_by_size(table)[:1]
    pairs = [([n], [n] if has_columns(table, [n]) else fallback) for n in columns_by_size(sheet)]

    def evidence(pair: tuple[Sequence[str], Sequence[str]]) -> tuple[int, bool]:
        cells = unguarded_texts(sheet, pair[0]).unique()
        shared = cells.filter(pc.is_in(cells, unguarded_texts(table, pair[1])))
        return pc.sum(pc.binary_length(shared), min_count=0).as_py(), pair[0] == pair[1]

    rated = [(evidence(pair), pair) for pair in pairs if pair[1]]
    strength, best = max(rated, key=lambda each: each[0], default=((), None))
    return best if any(strength) else None


def _one_each(
    found: list[np.ndarray],
    sheet: pa.Table,
    table: pa.Table,
    in_sheet: pa.Array,
    recorded: np.ndarray,
    prefer_recorded: bool = False,
) -> Int[np.ndarray, " n"]:
    """Tell rows with one text apart by their other columns. Wholly equal rows are as one.

    With `prefer_recorded`, the recorded rows are kept unless another row fits some label better.
    """
    shared = [name for name in columns_by_size(table) if has_columns(sheet, [name])]
    involved = np.unique(np.concatenate([*{id(each): each for each in found}.values()]))
    rows_involved = take_rows(table, involved)
    typed, held = (np.zeros((len(each), len(shared)), int) for each in (sheet, involved))
    for column, name in enumerate(shared):  # Equal cells get equal numbers.
        own, theirs = (as_id(unguarded_texts(each, [name])) for each in (sheet, rows_involved))
        typed[:, column], held[:, column] = positions_in(own, own), positions_in(theirs, own)

    keys = text_of(sheet, ROW_KEY).to_pylist() if has_columns(sheet, [ROW_KEY]) else None
    hashes = cell_hashes(rows_involved, columns_by_size(table) if keys else [])

    best = []
    for number, candidates in enumerate(found):
        if len(candidates) > 1:
            places = np.searchsorted(involved, candidates)
            matches = (held[places] == typed[number]).sum(1)
            matches += cells_in_key(keys[number], recorded[number], hashes[places]) if keys else 0
            candidates = candidates[matches == matches.max()]
        best.append(candidates)
    if prefer_recorded and all(
        row in candidates for row, candidates in zip(recorded, best, strict=True)
    ):
        return recorded

    rows: dict[int, None] = {}
    for number, candidates in enumerate(best):
        twins = take_rows(table, candidates).columns if len(candidates) > 1 else ()
        if any(len(as_text(cells).unique()) > 1 for cells in twins):
            raise ModaError(
                f"The table is in another order than when the sample was drawn, and "
                f"{len(candidates):,} different rows have the text of the sample's row_id "
                f"{recorded[number] + 1}: {listed([in_sheet[number].as_py()])}. Name a column of "
                "ids with --id_column, or give the table as it was."
            )
        if (row := next((row for row in candidates if row not in rows), None)) is None:
            raise _missing_rows_error(in_sheet.take([number]), recorded[[number]])
        rows[row] = None
    return np.array([*rows])


def _missing_rows_error(texts: pa.Array, recorded: np.ndarray) -> ModaError:
    return ModaError(
        f"The table has no row for {len(texts):,} of the sample's texts, such as row_id "
        f"{recorded[0] + 1}: {listed([texts[0].as_py()])}. Give the table that the sample was "
        "drawn from. If the texts were edited, name a column of ids with --id_column."
    )


def columns_by_size(table: pa.Table) -> list[str]:
    """The names that name one column, with the column of the most bytes first."""
    counts = Counter(map(column_key, table.column_names))
    names = [name for name in table.column_names if counts[column_key(name)] == 1]
    return sorted(names, key=lambda name: -table[name].nbytes)
