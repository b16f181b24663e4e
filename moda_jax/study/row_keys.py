"""Telling rows with one text apart, by a key that shows coders nothing of the other columns."""

from __future__ import annotations

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from moda_jax.arrow import in_batches, numbered, pc, take_rows
from moda_jax.io.tables.columns import column_key, texts_of
from moda_jax.shapes import Int, UInt64
from moda_jax.study.matching import as_id, unguarded_texts
from moda_jax.text.hashing import mixed, word_hashes

ROW_KEY = "row_key"
_MOST_COLUMNS, _DIGITS = 12, 6


def row_keys(
    table: pa.Table, rows: Int[np.ndarray, " n"], text_columns: Sequence[str], hidden: Sequence[str]
) -> list[str] | None:
    """For each row whose text the table repeats, a short hash of each of its `hidden` cells.

    It is `None` if no row needs any.
    """
    own, batches = texts_of(take_rows(table, rows), text_columns), in_batches(table)
    twins = np.flatnonzero(np.hstack([pc.is_in(texts_of(b, text_columns), own) for b in batches]))
    numbers = numbered(texts_of(take_rows(table, twins), text_columns))
    is_repeated = np.bincount(numbers)[numbers] > 1
    twins = twins[is_repeated]
    hashes = cell_hashes(take_rows(table, twins), hidden) if len(twins) else np.zeros((0, 0))
    hashes = hashes[:, (hashes != hashes[:1]).any(0)][:, :_MOST_COLUMNS]
    if not hashes.size:
        return None
    of_row = dict(zip(twins.tolist(), hashes, strict=True))
    # The letter keeps a spreadsheet from reading the key as a number.
    return [
        "k" + "".join(f"{each:0{_DIGITS}x}" for each in _shortened(of_row[row], row))
        if row in of_row
        else ""
        for row in rows.tolist()
    ]


def cells_in_key(
    key: str, row: int, hashes: UInt64[np.ndarray, "rows columns"]
) -> Int[np.ndarray, " rows"]:
    """How many of each candidate's cells are in the key of the row that was at this position."""
    parts = [int(each, 16) for each in re.findall(rf"[0-9a-f]{{{_DIGITS}}}", key.lower())]
    return np.isin(_shortened(hashes, row), parts).sum(1)


def cell_hashes(table: pa.Table, names: Sequence[str]) -> UInt64[np.ndarray, "rows columns"]:
    hashes = np.zeros((len(table), len(names)), np.uint64)
    for column, name in enumerate(names):
        cells = as_id(unguarded_texts(table, [name])).cast(pa.string())
        hashes[:, column] = word_hashes(pc.binary_join_element_wise(column_key(name), cells, "="))
    return hashes


def _shortened(hashes: UInt64[np.ndarray, "*cells"], row: int) -> Int[np.ndarray, "*cells"]:
    """Salted with the row, so that equal cells of two rows do not look alike."""
    return (mixed(hashes + np.uint64(row)) % np.uint64(16**_DIGITS)).astype(int)
